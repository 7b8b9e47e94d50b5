"""Suggested labels and pairs against as many random ones, and what a suggestion from many images costs.

    python -m benchmarks.suggestions classes clothing/labels.csv
    python -m benchmarks.suggestions grades coffee-leaves/labels.csv
    python -m benchmarks.suggestions pairs coffee-leaves/labels.csv
    python -m benchmarks.suggestions scale

Each table is fully labelled. Its training labels are hidden, and then answer the questions. `photos` is trained on the
answers and scored on the test images.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from scipy import stats

import relvae
from benchmarks.timing import Row
from relvae.config.files import parse_config
from relvae.data.loading import load_dataset
from relvae.progress import Printed
from relvae.runs.request import read_request

LABEL_ROUNDS, LABELS_A_ROUND = 4, 25
PAIR_ROUNDS, PAIRS_A_ROUND = 3, 100
GIVEN_SPLIT = {"split": "part"}
MEASURED = """
import time
from sweeps.cli import app
app(standalone_mode=False)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) * 1024
print(time.process_time(), peak)
"""


class Answers(NamedTuple):
    """Each image's features, its true label and its split."""

    features: np.ndarray
    labels: np.ndarray
    parts: np.ndarray

    def knowing(self, rows: list[int]) -> dict[str, object]:
        """The data with the training labels of these rows alone."""
        is_known = (self.parts != "train") | np.isin(np.arange(len(self.labels)), rows)
        labels = np.where(is_known, self.labels, None)
        return {"features": self.features, "labels": labels, "table": {"part": self.parts}, "progress": False}


def read_answers(table: Path) -> Answers:
    dataset = load_dataset(parse_config(read_request(table, (), is_config=True)), progress=Printed())
    splits = dataset.splits.values()
    labels = np.array(dataset.classes, dtype=object)[np.concatenate([split.labels for split in splits])]
    parts = np.repeat(list(dataset.splits), [len(split.labels) for split in splits])
    return Answers(np.concatenate([split.images for split in splits]), labels, parts)


def with_labels(answers: Answers, seed: int, suggested: bool, metric: str) -> float:
    rows: list[int] = []
    if suggested:
        for _ in range(LABEL_ROUNDS):
            asked = relvae.suggest(GIVEN_SPLIT, count=LABELS_A_ROUND, seed=seed, **answers.knowing(rows))
            rows += asked.file.astype(int).tolist()
    else:
        training = np.flatnonzero(answers.parts == "train")
        rows = np.random.default_rng(seed).choice(training, LABEL_ROUNDS * LABELS_A_ROUND, replace=False).tolist()
    return relvae.train(GIVEN_SPLIT | {"seed": seed}, **answers.knowing(rows)).metrics[metric]


def with_pairs(answers: Answers, seed: int, suggested: bool, metric: str) -> float:
    random, training, tables = np.random.default_rng(seed), np.flatnonzero(answers.parts == "train"), []
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(PAIR_ROUNDS):
            if suggested:
                config = GIVEN_SPLIT | {"pairs": tables}
                asked = relvae.suggest(config, count=PAIRS_A_ROUND, pairs=True, seed=seed, **answers.knowing([]))
                left, right = asked.left.astype(int), asked.right.astype(int)
            else:
                left, right = np.array([random.choice(training, 2, replace=False) for _ in range(PAIRS_A_ROUND)]).T
            winners = np.array(["tie", "left", "right"])[
                np.sign(answers.labels[left] - answers.labels[right]).astype(int)
            ]
            tables.append(Path(scratch, f"{number}.csv"))
            pandas.DataFrame({"left": left, "right": right, "winner": winners}).to_csv(tables[-1], index=False)
        return relvae.train(GIVEN_SPLIT | {"pairs": tables, "seed": seed}, **answers.knowing([])).metrics[metric]


KINDS = {
    "classes": (with_labels, "test/probe_accuracy", "4 rounds of 25 labels", "+0.04"),
    "grades": (with_labels, "test/probe_kappa", "4 rounds of 25 grades", "no worse"),
    "pairs": (with_pairs, "test/probe_spearman", "3 rounds of 100 pairs", "no worse"),
}


def gain(kind: str, answers: Answers, draws: int) -> Row:
    """The mean gain over random questions, with its 95% interval over the draws."""
    score, metric, what, target = KINDS[kind]
    with warnings.catch_warnings(action="ignore"):
        scores = np.array([[score(answers, seed, asked, metric) for asked in (True, False)] for seed in range(draws)])
    gains = scores[:, 0] - scores[:, 1]
    margin = stats.t.ppf(0.975, draws - 1) * stats.sem(gains)
    detail = f"{metric} {scores[:, 0].mean():.3f} against {scores[:, 1].mean():.3f}, {draws} draws"
    return Row(f"{what}, suggested against random", target, f"{gains.mean():+.3f} ± {margin:.3f}", detail)


def scale(count: int = 100_000, width: int = 1920) -> Row:
    """The whole command in a process of its own, on features as wide as the default backbone's."""
    random = np.random.default_rng(0)
    kinds = random.integers(10, size=count)
    features = random.standard_normal((count, width), np.float32)
    features[np.arange(count), kinds] += 5
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            data := Path(scratch, "data.npz"), features=features, labels=np.where(np.arange(count) < 500, kinds, np.nan)
        )
        del features
        fields = ["--set", f"features={data}", "--set", "backbone=null", "--out", Path(scratch, "next.csv")]
        began = time.monotonic()
        said = subprocess.check_output([sys.executable, "-c", MEASURED, "suggest", data, *fields], text=True)
        seconds, (cpu_seconds, peak) = time.monotonic() - began, map(float, said.split()[-2:])
    detail = f"{cpu_seconds:.0f} CPU seconds, {peak / 1e9:.2f} GB at the peak"
    return Row(f"suggesting from {count:,} × {width:,} features", "60 s, 2 GB", f"{seconds:.0f} s", detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=[*KINDS, "scale"])
    parser.add_argument("table", type=Path, nargs="?")
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.kind == "scale":
        print(scale())
    elif arguments.table is None:
        parser.error(f"{arguments.kind} needs a table")
    else:
        print(gain(arguments.kind, read_answers(arguments.table), arguments.draws))
