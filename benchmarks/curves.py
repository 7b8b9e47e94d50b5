"""Records the learning curves on which `benchmarks.search` replays searches. It needs neither Ray nor MLflow."""

import argparse
import csv
import itertools
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from relvae.config import RunConfig
from relvae.engine.hardware import choose_device
from relvae.ingest.loading import load_dataset
from relvae.runs.run import Run

CURVES = Path(__file__).with_name("curves.csv")
METRIC = "zero_shot_f1"
BASE = {"steps": 1200, "learning_rate": 3e-3, "relation_learning_rate": 3e-2, "evaluations": ["transductive"]}
GRID = {"beta": np.geomspace(0.1, 3.2, 7).round(3).tolist(), "lambda": np.geomspace(3, 300, 7).round(2).tolist()}
STEPS = (300, 600, 1200)
SEEDS = 6

# Our advice on searching was chosen on the first tables, and is judged on the others.
TUNING = {
    "Eq+Gr+Su/dc": {"decoder": "dc"},
    "Eq+Gr+Su/ntn": {"decoder": "ntn"},
}
UNSEEN = {
    "Eq+Gr/dc-shared": {"context": ["Eq", "Gr"], "decoder": "dc-shared"},
    "Eq+Su/ntn": {"context": ["Eq", "Su"], "decoder": "ntn"},
    "Eq/dc/held_out=0+4+9": {"context": ["Eq"], "decoder": "dc", "held_out": [0, 4, 9]},
    "Eq+Gr/ntn/held_out=1+3+8": {"context": ["Eq", "Gr"], "decoder": "ntn", "held_out": [1, 3, 8]},
}
# With an end of the number line held out, a run can be low for long and then rise. Only pruning is judged on it.
SET_C = {"Eq+Gr+Su/dc-shared/held_out=7+8+9": {"decoder": "dc-shared", "held_out": [7, 8, 9]}}
TABLES: dict[str, dict[str, Any]] = {**TUNING, **UNSEEN, **SET_C}


def _rows(table: str, beta: float, lambda_: float, device: str) -> list[list[Any]]:
    fields = {"beta": beta, "lambda": lambda_, "replicas": SEEDS, "compile": "always"}
    config = RunConfig.parse(BASE | TABLES[table] | fields)
    run = Run(config, load_dataset(config), choose_device(device))
    for step in STEPS:
        run.train(step)
        run.evaluate([METRIC])
    rows = []
    for seed in range(SEEDS):
        scores = [run.history[step][f"replica{seed}/val/{METRIC}"] for step in STEPS]
        rows.append([table, beta, lambda_, seed, *(f"{score:.4f}" for score in scores)])
    return rows


def record(device: str, jobs: int) -> None:
    points = itertools.product(TABLES, *GRID.values())
    work = joblib.Parallel(jobs, return_as="generator")(joblib.delayed(_rows)(*point, device) for point in points)
    with CURVES.open("w", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["table", *GRID, "seed", *STEPS])
        for rows in work:
            writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    record(**vars(parser.parse_args()))
