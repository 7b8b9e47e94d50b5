"""The preset `photos` on real photographs: what it learns from few labels, and what that costs.

RELVAE_PHOTOS names a folder with the sets of `SETS`, as docs/photographs.md describes them.
"""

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
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, cohen_kappa_score
from sklearn.preprocessing import normalize

import relvae
from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.data.loading import load_dataset

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
LAST_LAYER = 768  # Of its features, the class token and the mean of the patches.
LEAVES = "coffee-leaves"
SETS = {
    LEAVES: ("labels.csv", "probe_kappa", "0.78"),
    "clothing": ("labels.csv", "probe_accuracy", "0.84"),
    "sign-digits": ("images", "probe_accuracy", ""),
}
DRAWS, LABELS, GRADES, PAIRS = 5, 100, 150, 300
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
features, known = torch.cat(features).numpy(), (table.split == "train") & table.label.notna()
Ridge().fit(features[known], table.label[known]).predict(features)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def labelled(name: str) -> pandas.DataFrame:
    """A set as a table with `file`, `label` and `split`. A folder is split as relvae splits it."""
    path = Path(os.environ["RELVAE_PHOTOS"], name, SETS[name][0]).resolve()
    if path.is_file():
        table = pandas.read_csv(path)[["file", "label", "split"]]
    else:
        dataset = load_dataset(RunConfig(dataset=str(path), image_size=8))
        rows = [
            (file, dataset.classes[label], key)
            for key, split in dataset.splits.items()
            for file, label in zip(split.names, split.labels, strict=True)
        ]
        table = pandas.DataFrame(rows, columns=["file", "label", "split"])
    folder = path.parent if path.is_file() else path
    return table.assign(file=[str(folder / file) for file in table.file], label=table.label.astype(str))


def with_labels(table: pandas.DataFrame, count: int, draw: int) -> pandas.DataFrame:
    """The table with only `count` of its training labels, drawn uniformly."""
    hidden = np.random.default_rng(draw).permutation(np.flatnonzero(table.split == "train"))[count:]
    return table.assign(label=table.label.mask(table.index.isin(hidden)))


def judged_pairs(table: pandas.DataFrame, draw: int) -> pandas.DataFrame:
    """Random pairs of training images, judged by their grades."""
    train, random = table[table.split == "train"], np.random.default_rng([draw, 1])
    left, right = (train.iloc[side] for side in random.permutation(len(train))[: 2 * PAIRS].reshape(2, -1))
    gaps = left.label.to_numpy(int) - right.label.to_numpy(int)
    winners = np.select([gaps > 0, gaps < 0], ["left", "right"], "tie")
    return pandas.DataFrame({"left": left.file.to_numpy(), "right": right.file.to_numpy(), "winner": winners})


def trained(table: pandas.DataFrame, pairs: pandas.DataFrame | None = None) -> "relvae.TrainedModel":
    with tempfile.TemporaryDirectory() as scratch:
        fields = {"dataset": f"{scratch}/labels.csv"}
        table.to_csv(fields["dataset"], index=False)
        if pairs is not None:
            pairs.to_csv(fields.setdefault("pairs", f"{scratch}/pairs.csv"), index=False)
        return relvae.train("photos", set=fields, out=f"{scratch}/run", progress=False)


def usual_probe(table: pandas.DataFrame, features: np.ndarray, are_grades: bool) -> float:
    """The test score of what one would write without relvae. Its strength is chosen on the validation images."""
    train, val, test = ((table.split == name).to_numpy() for name in ("train", "val", "test"))
    rows = normalize(features[:, :LAST_LAYER] - features[train, :LAST_LAYER].mean(axis=0))
    known, labels = train & table.label.notna().to_numpy(), pandas.factorize(table.label, sort=True)[0]

    def graded(strength: float) -> np.ndarray:
        scores = Ridge(strength).fit(rows[known], labels[known]).predict(rows)
        return np.digitize(scores, np.quantile(scores[val], np.bincount(labels[val]).cumsum()[:-1] / val.sum()))

    def classified(strength: float) -> np.ndarray:
        return LogisticRegression(C=1 / strength, max_iter=500).fit(rows[known], labels[known]).predict(rows)

    def score(said: np.ndarray, images: np.ndarray) -> float:
        if are_grades:
            return cohen_kappa_score(labels[images], said[images], weights="quadratic")
        return accuracy_score(labels[images], said[images])

    answers = map(graded if are_grades else classified, (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3))
    return score(max(answers, key=lambda said: score(said, val)), test)


def few_labels_on(name: str) -> Iterator[Row]:
    from relvae.backbones.extraction import extract
    from relvae.reading.files import FileImages

    whole, (_, metric, least), results = labelled(name), SETS[name], []
    for draw in range(DRAWS):
        model = trained(table := with_labels(whole, LABELS, draw))
        features = extract(model.intake.backbone, FileImages(list(table.file)), np.arange(len(table)), model.scale)
        usual = usual_probe(table, features.features, name == LEAVES)
        confidence = model.predict(features.features[table.split == "test"]).confidence.mean()
        scores = (model.metrics[f"test/{key}"] for key in (metric, f"reference/{metric}", "probe_accuracy"))
        results.append((*scores, usual, confidence))
    ours, reference, accuracy, usual, confidence = np.mean(results, axis=0)
    yield Row(
        f"{name}, {LABELS} labels: test {metric}",
        f"{least and least + ', and '}at most 0.01 behind the reference",
        f"{ours:.3f}",
        f"reference {reference:.3f}; usual probe {usual:.3f}; draws {' '.join(f'{one[0]:.3f}' for one in results)}",
    )
    detail = f"{confidence:.3f} and {accuracy:.3f}; widest of a draw {max(abs(one[4] - one[2]) for one in results):.3f}"
    yield Row(f"{name}: mean confidence less accuracy", "within 0.05", f"{confidence - accuracy:+.3f}", detail)


def grades_and_pairs() -> Iterator[Row]:
    whole, results = labelled(LEAVES), []
    for draw in range(DRAWS):
        grades, none, pairs = with_labels(whole, GRADES, draw), with_labels(whole, 0, draw), judged_pairs(whole, draw)
        models = (trained(grades), trained(grades, pairs), trained(none, pairs))
        results.append([model.metrics["test/probe_spearman"] for model in models])
    of_grades, of_both, of_pairs = np.mean(results, axis=0)
    yield Row(f"{GRADES} grades and {PAIRS} pairs: Spearman", "over the grades'", f"{of_both:.3f}", f"{of_grades:.3f}")
    yield Row(f"{PAIRS} pairs alone: Spearman", "0.80", f"{of_pairs:.3f}", "")


def quality() -> Iterator[Row]:
    for name in SETS:
        yield from few_labels_on(name)
    yield from grades_and_pairs()


def cost_of(*arguments: object, cache: Path) -> Cost:
    """Of Python with these arguments."""
    began, environment = time.monotonic(), os.environ | {"RELVAE_CACHE": str(cache)}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def cost() -> Iterator[Row]:
    if "RELVAE_PHOTOS" not in os.environ:
        yield Row("`photos`: time and memory", "", "not measured", f"set RELVAE_PHOTOS to a folder with {LEAVES}")
        return
    whole = labelled(LEAVES)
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
