"""What training on photographs costs against the last release, and what judged pairs add to grades."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas
from scipy.stats import spearmanr

import relvae
from benchmarks.label_budgets import DRAWS, features
from benchmarks.photo_sets import LEAVES, photographs, saved, with_labels
from benchmarks.release import released_code
from benchmarks.timing import Row, cost_of

LABELS = 100
GRADES = 150
PAIRS = 300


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
