"""Replays searches through our own planner on the recorded curves, and gives the regret of their winners."""

import csv
import logging
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmarks.curves import BASE, CURVES, GRID, METRIC, SEEDS, STEPS, UNSEEN
from benchmarks.timing import Row
from relvae.parsing.documents import Document
from relvae.process import log_level
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.record.messages import Message, State, Update
from sweeps.record.trial import Role, Trial
from sweeps.results.intervals import estimate
from sweeps.results.standings import standing
from sweeps.search.blame import Fleet, Health
from sweeps.search.dispatch import Dispatcher
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.search.timetable import final_runs
from sweeps.spec.cells import SHARE_NOT_PRUNED, parse_spec

BUDGETS = (6, 14, 28)  # In whole runs' steps, the final's included.
REPLAYS = 120
# An objective of one's own has no trivial score to prune at, which leaves the search of the first release.
PLAIN = {"objective": "val/score", "direction": "maximise", "seed_per_trial": False, "finalists": 1}
SEARCHES: dict[str, Callable[[int], dict[str, Any]]] = {
    "random": lambda _: PLAIN | {"sampler": "random"},
    "plain": lambda _: PLAIN,
    "ours": lambda budget: {"objective": METRIC, "seed_per_trial": True, "finalists": 1 + budget // 12},
}


class _OneSlot(Fleet):
    def capacity(self) -> int:
        return 1

    def health(self, node: str) -> Health:
        return Health.SOUND

    def check(self, node: str, fault: str | None = None) -> None:
        pass

    def progressed(self, node: str) -> None:
        pass


def read_tables() -> dict[str, np.ndarray]:
    """Scores by beta, lambda, seed and step."""
    rows = defaultdict(list)
    for name, *values in list(csv.reader(CURVES.read_text().splitlines()))[1:]:
        rows[name].append([float(value) for value in values])
    shape = (*map(len, GRID.values()), -1, len(STEPS))
    return {name: np.array(sorted(own))[:, 3:].reshape(shape) for name, own in rows.items()}


def _nearest(trial: Trial) -> tuple[int, ...]:
    return tuple(int(np.abs(np.log(np.array(GRID[field]) / trial.config[field])).argmin()) for field in GRID)


def replay(table: np.ndarray, fields: dict[str, Any], budget: int, seed: int) -> tuple[tuple[int, ...], float]:
    """The winner's place in the grid, and the whole runs' worth of steps spent. No trial starts that might not fit."""
    search = {field: {"low": values[0], "high": values[-1], "log": True} for field, values in GRID.items()}
    data = {"base": BASE | {"seed": seed}, "search": search, "trials": round(budget / SHARE_NOT_PRUNED)} | fields
    spec, (cell,) = parse_spec(Document("replay", data), "replay")
    with tempfile.TemporaryDirectory() as folder, log_level("optuna", logging.ERROR):
        # The sampler's spec keeps `trials`, which sets how many are random. The budget is in steps.
        record = Record(Path(folder), Manifest(id="replay", spec=spec, cells=[cell], data_hashes={}, include=[]))
        driver = Dispatcher(record, Planner(record), SweepProgress(), _OneSlot(), gpu=False)
        while True:
            fits = _spent(record) + 1 + final_runs(spec, cell) <= budget and not record.of(cell, Role.FINAL)
            open_ended = spec.model_copy(update={"trials": record.spent(cell) + fits})
            record.manifest = record.manifest.model_copy(update={"spec": open_ended})
            if not driver.next_job("slot"):
                return _nearest(standing(record, cell).ranked[0]), _spent(record)
            _run(driver, table)


def _spent(record: Record) -> float:
    return sum(trial.step for trial in record.trials.values()) / STEPS[-1]


def _run(driver: Dispatcher, table: np.ndarray) -> None:
    """A finalist's two further seeds fall on two other recorded ones than its own."""
    trial = driver.live["slot"]
    for step, score in zip(STEPS, table[_nearest(trial)][trial.config["seed"] % SEEDS], strict=True):
        # The table has four decimals, and the trivial score is 2/3 exactly.
        row = {driver.spec.objective.val: 2 / 3 if score == 0.6667 else float(score)}
        update = Update(step, {step: row}, outcome=State.FINISHED if step == STEPS[-1] else None)
        if not driver.on_message("slot", Message("node", update)):
            return


def _regrets(tables: list[np.ndarray], name: str, budget: int) -> tuple[list[float], float]:
    """Each replay's, averaged over the tables, and the mean of the runs spent."""
    regrets, spent = [], []
    for number in range(REPLAYS):
        own = []
        for index, table in enumerate(tables):
            means = table[:, :, :, -1].mean(axis=2)
            winner, runs = replay(table, SEARCHES[name](budget), budget, seed=number + 6000 * index)
            own.append(means.max() - means[winner])
            spent.append(runs)
        regrets.append(statistics.fmean(own))
    return regrets, statistics.fmean(spent)


def regret() -> Iterator[Row]:
    tables = [table for name, table in read_tables().items() if name in UNSEEN]
    for budget in BUDGETS:
        jobs = (joblib.delayed(_regrets)(tables, name, budget) for name in SEARCHES)
        found = dict(zip(SEARCHES, joblib.Parallel(-1)(jobs), strict=True))
        ours, plain = found["ours"][0], found["plain"][0]
        change = estimate([100 * (a - b) / statistics.fmean(plain) for a, b in zip(ours, plain, strict=True)])
        detail = "; ".join(
            f"{name} {estimate(own).mean:.4f} ± {estimate(own).margin:.4f} in {runs:.1f} runs"
            for name, (own, runs) in found.items()
        )
        target = "no more" if budget == BUDGETS[0] else "-33%"
        yield Row(
            f"regret at {budget} runs, against the plain search",
            target,
            f"{change.mean:+.0f}% ± {change.margin:.0f}",
            detail,
        )
