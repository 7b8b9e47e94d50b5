"""The four sets of photographs on which the manual's figures rest, and draws of a few of their labels.

RELVAE_PHOTOS names a folder that holds them, as docs/photographs.md describes it.
"""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas
from sklearn.metrics import accuracy_score, cohen_kappa_score

LEAVES = "coffee-leaves"
METRICS = {"clothing": "accuracy", LEAVES: "kappa", "groceries": "accuracy", "sign-digits": "accuracy"}


def photographs(name: str) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """A set's test images and all its others, each with `file` and `label`. The signs' are a random third."""
    folder = Path(os.environ["RELVAE_PHOTOS"], name).resolve()
    if (folder / "labels.csv").exists():
        table = pandas.read_csv(folder / "labels.csv")
        table["file"] = [str(folder / file) for file in table.file]
        is_test = (table.split == "test").to_numpy()
    else:
        files = sorted(folder.glob("images/*/*"))
        table = pandas.DataFrame({"file": map(str, files), "label": [file.parent.name for file in files]})
        is_test = np.random.default_rng(0).permutation(len(table)) < len(table) // 3
    table = table[["file", "label"]].astype(str)
    return table[is_test], table[~is_test]


def with_labels(table: pandas.DataFrame, count: int, draw: int) -> pandas.DataFrame:
    """The table with only `count` of its labels, drawn uniformly."""
    return table.assign(label=table.label.where(np.random.default_rng(draw).permutation(len(table)) < count))


def score(name: str, answers: np.ndarray, truth: np.ndarray) -> float:
    if METRICS[name] == "kappa":
        return float(cohen_kappa_score(answers.astype(int), truth.astype(int), weights="quadratic"))
    return float(accuracy_score(truth.astype(str), answers.astype(str)))


@contextmanager
def saved(table: pandas.DataFrame) -> Iterator[Path]:
    """The table as a file. Meanwhile, relvae's notes on rare classes are not shown."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        table.to_csv(f"{scratch}/labels.csv", index=False)
        yield Path(scratch, "labels.csv")
