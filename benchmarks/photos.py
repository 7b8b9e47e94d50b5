"""What the preset `photos` costs on real photographs, and what judged pairs add to grades."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from scipy.stats import spearmanr

import relvae
from benchmarks.label_budgets import BACKBONE, DRAWS, features
from benchmarks.photo_sets import LEAVES, photographs, saved, with_labels
from benchmarks.release import released_code
from benchmarks.timing import Row

LABELS = 100
GRADES = 150
PAIRS = 300
PLAIN_LOOP = """
import sys, pandas, timm, torch
from PIL import Image
from sklearn.linear_model import Ridge
table = pandas.read_csv(sys.argv[1])
model = timm.create_model(sys.argv[2], pretrained=True, num_classes=0, img_size=224).eval()
settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224), "crop_mode": "squash"}
transform, features = timm.data.create_transform(**settings), []
with torch.inference_mode():
    for start in range(0, len(table), 32):
        images = [transform(Image.open(file).convert("RGB")) for file in table.file[start : start + 32]]
        features.append(model(torch.stack(images)))
features, known = torch.cat(features).numpy(), table.label.notna()
Ridge().fit(features[known], table.label[known]).predict(features)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def judged_pairs(table: pandas.DataFrame, draw: int) -> pandas.DataFrame:
    """Random pairs of the images, judged by their grades."""
    random = np.random.default_rng([draw, 1])
    left, right = (table.iloc[side] for side in random.permutation(len(table))[: 2 * PAIRS].reshape(2, -1))
    gaps = left.label.to_numpy(int) - right.label.to_numpy(int)
    winners = np.select([gaps > 0, gaps < 0], ["left", "right"], "tie")
    return pandas.DataFrame({"left": left.file.to_numpy(), "right": right.file.to_numpy(), "winner": winners})


def grades_and_pairs() -> Iterator[Row]:
    test, others = photographs(LEAVES)

    def correlation(grades: int, has_pairs: bool, draw: int) -> float:
        with saved(with_labels(others, grades, draw)) as table:
            judged_pairs(others, draw).to_csv(table.with_name("pairs.csv"), index=False)
            model = relvae.train(table, set={"pairs": "pairs.csv"} if has_pairs else {}, progress=False)
        return float(spearmanr(model.predict(features(LEAVES)[0]).score, test.label.astype(int)).statistic)

    for grades, has_pairs in ((GRADES, False), (0, True), (GRADES, True)):
        mean = np.mean([correlation(grades, has_pairs, draw) for draw in range(DRAWS)])
        yield Row(f"{grades} grades and {PAIRS * has_pairs} pairs: Spearman", "0.80", f"{mean:.3f}", "")


def cost_of(*arguments: object, cache: Path, code: Path | None = None) -> Cost:
    """Of Python with these arguments, in the folder of some other `code`."""
    began = time.monotonic()
    environment = os.environ | {"RELVAE_CACHE": str(cache)}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=code, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def cost() -> Iterator[Row]:
    if "RELVAE_PHOTOS" not in os.environ:
        yield Row("`photos`: time and memory", "", "not measured", f"set RELVAE_PHOTOS to a folder with {LEAVES}")
        return
    _, whole = photographs(LEAVES)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def train(table: pandas.DataFrame, key: str, cache: str) -> Cost:
            table.to_csv(path := scratch / f"{key}.csv", index=False)
            return cost_of("-m", "sweeps", "train", path, "--out", scratch / key, cache=scratch / cache)

        tenth = train(whole[: len(whole) // 10], "tenth", "other-cache")
        cold, warm = (train(with_labels(whole, LABELS, draw), f"draw{draw}", "cache") for draw in (0, 1))
        plain = cost_of("-c", PLAIN_LOOP, scratch / "draw0.csv", BACKBONE, cache=scratch)
        search = cost_of(
            "-m", "sweeps", "sweep", scratch / "draw1.csv", "--root", scratch / "root", cache=scratch / "cache"
        )
    detail = (
        f"{cold.seconds:.0f} s against {plain.seconds:.0f} s; of CPU time {cold.cpu_seconds / plain.cpu_seconds:.2f}×"
    )
    yield Row(
        "`photos` from a cold cache, over a plain timm loop", "≤ 1.3×", f"{cold.seconds / plain.seconds:.2f}×", detail
    )
    yield Row("`photos` with new labels", "< 30 s", f"{warm.seconds:.0f} s", f"{warm.cpu_seconds:.0f} s of CPU time")
    yield Row("`photos-search` with new labels", "< 300 s", f"{search.seconds:.0f} s", "")
    detail = f"{cold.peak_bytes / 1e6:.0f} MB against {tenth.peak_bytes / 1e6:.0f} MB"
    yield Row(
        "Peak memory with ten times the photographs", "≤ 2×", f"{cold.peak_bytes / tenth.peak_bytes:.2f}×", detail
    )


def against_the_release() -> Iterator[Row]:
    """`train` with 100 labels, and with each side's features in its cache. The first run of each fills that."""
    _, others = photographs("clothing")
    caches = Path(os.environ.get("RELVAE_CACHE") or tempfile.gettempdir())
    with released_code() as release, saved(with_labels(others, LABELS, 0)) as table:
        seconds = []
        for name, code, cache in (("then", release, caches / "release"), ("now", None, caches)):
            commands = (("-m", "sweeps", "train", table, "--out", table.with_name(f"{name}{run}")) for run in range(3))
            seconds.append(min(cost_of(*command, cache=cache, code=code).cpu_seconds for command in commands))
    then, now = seconds
    detail = f"{now:.0f} s against {then:.0f}"
    yield Row("`train` with folds, CPU time over the release's", "≤ 2.5×", f"{now / then:.2f}×", detail)
