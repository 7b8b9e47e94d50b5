"""Whether a search for zero-shot F1 should prune by F1 or by AUROC: random searches, replayed on short runs."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.engine.hardware import choose_device
from relvae.errors import Diverged
from relvae.ingest.loading import load_dataset
from relvae.runs.diagnosis import unfitness
from relvae.runs.run import Run
from sweeps.search.pruning import Rungs

CURVES = Path(__file__).with_name("rungs.csv")
STEPS = (150, 300, 600)
RUNS = 40
TRIALS = 18
REPLAYS = 300
METRICS = ("zero_shot_f1", "zero_shot_auroc")
BASE = {"steps": STEPS[-1], "compile": "never", "evaluations": ["transductive"]}
RANGES = {"beta": (0.1, 4), "lambda": (5, 1000), "learning_rate": (1e-3, 0.03)}
TABLES: dict[str, dict[str, Any]] = {
    "Eq/dc": {"context": ["Eq"]},
    "Eq/dc/held_out=0+4+9": {"context": ["Eq"], "held_out": [0, 4, 9]},
    "Eq+Gr+Su/dc": {},
    "Eq+Gr+Su/ntn": {"decoder": "ntn"},
}


def _curve(config: RunConfig) -> Iterator[float]:
    """Both metrics at each step. They are NaN where the model is unfit or has diverged."""
    run = Run(config, load_dataset(config), choose_device("cpu"))
    for step in STEPS:
        try:
            run.train(step)
            row = run.evaluate(METRICS)
        except Diverged:
            row = {}
        is_fit = row and not unfitness(row)
        for name in METRICS:
            yield row[f"val/{name}"] if is_fit else np.nan


def record() -> None:
    random = np.random.default_rng(1)
    with CURVES.open("w", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["table", *(f"{name}@{step}" for step in STEPS for name in METRICS)])
        for seed in range(RUNS):
            for table, fields in TABLES.items():
                point = {field: float(np.exp(random.uniform(*np.log(ends)))) for field, ends in RANGES.items()}
                config = RunConfig.parse(BASE | fields | point | {"seed": seed})
                writer.writerow([table, *(f"{score:.4f}" for score in _curve(config))])


def replay(curves: np.ndarray, metric: int) -> tuple[float, float]:
    """How far the winner's F1 is under that of an unpruned search, and the share of steps taken."""
    rungs = Rungs(list(STEPS[:-1]), reduction_factor=2, maximise=True)
    best = 0.0
    steps = 0
    for number, curve in enumerate(curves):
        for step, score in zip(STEPS, curve[:, metric], strict=True):
            is_dead = np.isnan(score) or (metric == 0 and score == 0.6667)
            if step == STEPS[-1]:
                best = max(best, np.nan_to_num(curve[-1, 0]))
            elif (is_dead or rungs.prunes(number, step, score)) and best:
                break
        steps += step
    return np.nanmax(curves[:, -1, 0]) - best, steps / STEPS[-1] / len(curves)


def guides() -> Iterator[Row]:
    tables = defaultdict(list)
    random = np.random.default_rng(0)
    for name, *scores in list(csv.reader(CURVES.read_text().splitlines()))[1:]:
        tables[name].append(np.array(scores, float).reshape(len(STEPS), len(METRICS)))
    for name, curves in tables.items():
        searches = [random.permutation(curves)[:TRIALS] for _ in range(REPLAYS)]
        lost_by_f1, steps_by_f1 = np.mean([replay(search, 0) for search in searches], axis=0)
        lost_by_auroc, steps_by_auroc = np.mean([replay(search, 1) for search in searches], axis=0)
        detail = f"by F1 {lost_by_f1:.4f}; {steps_by_auroc:.0%} of the steps are taken, and by F1 {steps_by_f1:.0%}"
        yield Row(f"F1 lost to pruning by AUROC, on {name}", "", f"{lost_by_auroc:.4f}", detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="train the runs again first")
    if parser.parse_args().record:
        record()
    print(*guides(), sep="\n")
