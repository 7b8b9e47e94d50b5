"""What pruning costs. `--measure` trains trials to the end; without it, ASHA is replayed over their scores."""

import argparse
import csv
import random
import statistics
from collections import defaultdict
from pathlib import Path

import optuna
import torch

import search_spaces
from relvae.config import read_document
from relvae.data.loading import load_dataset
from relvae.runs.run import Run
from sweeps.record.distributions import distributions, to_point
from sweeps.search.pruning import Rungs
from sweeps.spec.cells import parse_spec
from sweeps.spec.spec import Asha

SCORES = Path(__file__).with_name("rung_scores.csv")
OBJECTIVES = ("val/zero_shot_f1", "val/rpm_accuracy")
CELLS = ("Eq+Gr/dc", "Eq+Gr+Su/dc-shared")
STEPS = (1500, 3000, 6000, 12000)
SETTINGS = ((1500, 2), (1500, 4), (3000, 2), (3000, 4), (6000, 2))
TRIALS, ORDERS = 10, 500


def measure() -> None:
    """Random points of the transductive preset, scored for both objectives at every step a rung could be."""
    spec, cells = parse_spec(read_document(search_spaces.presets()["transductive"]), "pruning")
    dataset = load_dataset(cells[0].config)
    with SCORES.open("w", buffering=1) as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["cell", "trial", "beta", "lambda", "latent_size", "step", *OBJECTIVES])
        for seed, cell in enumerate(cell for cell in cells if cell.name in CELLS):
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
            for number in range(TRIALS):
                params = to_point(cell, study.ask(distributions(cell)).params)
                run = Run(cell.config.replace(params), dataset, torch.device("cpu"), sharers=cell.sharers(spec))
                for step in STEPS:
                    run.train(step)
                    run.evaluate(["zero_shot_f1", "rpm_accuracy"])
                    scores = [f"{run.history[step][name]:.4f}" for name in OBJECTIVES]
                    rows.writerow([cell.name, number, *(f"{v:.4g}" for v in params.values()), step, *scores])


def replay(curves: list[dict[int, float]], asha: Asha) -> tuple[float, float]:
    """The share of steps saved and the objective lost, with the trials arriving in this order."""
    end = STEPS[-1]
    rungs = Rungs(asha.rungs(end), asha.reduction_factor, maximise=True)
    stops = [
        next((step for step in rungs.steps if rungs.prunes(number, step, curve[step])), end)
        for number, curve in enumerate(curves)
    ]
    kept = max(curve[end] for curve, stop in zip(curves, stops, strict=True) if stop == end)
    return 1 - statistics.fmean(stops) / end, max(curve[end] for curve in curves) - kept


def table() -> str:
    lines = ["| objective | grace_steps | reduction_factor | steps saved | objective lost, mean | 95th percentile |"]
    lines.append("|---|---|---|---|---|---|")
    for objective in OBJECTIVES:
        cells: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for row in csv.DictReader(SCORES.read_text().splitlines()):
            cells[row["cell"]][row["trial"]][int(row["step"])] = float(row[objective])
        for grace, factor in SETTINGS:
            order, asha = random.Random(0), Asha(grace_steps=grace, reduction_factor=factor)
            results = [
                replay(order.sample(list(trials.values()), len(trials)), asha)
                for trials in cells.values()
                for _ in range(ORDERS)
            ]
            saved, lost = zip(*results, strict=True)
            lines.append(
                f"| `{objective}` | {grace} | {factor} | {statistics.fmean(saved):.0%} "
                f"| {statistics.fmean(lost):.3f} | {statistics.quantiles(lost, n=20)[-1]:.3f} |"
            )
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", action="store_true", help="train again: about 25 minutes on one core")
    if parser.parse_args().measure:
        measure()
    print(table())
