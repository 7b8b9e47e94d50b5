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
from sweeps.search.estimate import final_runs
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import SHARE_NOT_PRUNED, parse_spec

BUDGETS = (6, 14, 28)  # In whole runs' steps, the final's included.
REPLAYS = 120
# An objective of one's own has no trivial score to prune at, which leaves the search of the first release.
PLAIN = {"objective": "val/score", "direction": "maximise", "finalists": 1}
SEARCHES: dict[str, Callable[[int], dict[str, Any]]] = {
    "random": lambda _: PLAIN | {"sampler": "random"},
    "plain": lambda _: PLAIN,
    "ours": lambda budget: {"objective": METRIC, "finalists": 1 + budget // 12},
}
WITH_ONE_SEED = ("random", "plain")  # These searches give all their trials the same seed.
# Trials, and a third of them as patience. That share was chosen on the tuning tables.
PATIENCES = {24: 8, 48: 16, 60: 20}
PATIENCE_REPLAYS = 60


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
    """The place in the grid that is nearest to a trial's values, on a log scale."""
    place = []
    for field, values in GRID.items():
        distances = np.abs(np.log(np.array(values) / trial.config[field]))
        place.append(int(distances.argmin()))
    return tuple(place)


def replay(
    table: np.ndarray, fields: dict[str, Any], seed: int, budget: int | None = None, one_seed: bool = False
) -> tuple[float, float]:
    """The winner's regret, and the whole runs' worth of steps spent. No trial starts that might not fit `budget`."""
    search: dict[str, Any] = {
        field: {"low": values[0], "high": values[-1], "log": True} for field, values in GRID.items()
    }
    if one_seed:
        search["seed"] = [seed]
    data = {"base": BASE | {"seed": seed}, "search": search} | fields
    spec, (cell,) = parse_spec(Document("replay", data), "replay")
    with tempfile.TemporaryDirectory() as folder, log_level("optuna", logging.ERROR):
        record = Record(Path(folder), Manifest(id="replay", spec=spec, cells=[cell], data_hashes={}, include=[]))
        driver = Dispatcher(record, Planner(record), SweepProgress(), _OneSlot(), gpu=False)
        while True:
            if budget:  # The sampler's own spec keeps `trials`, which sets how many are random.
                fits = _spent(record) + 1 + final_runs(spec, cell) <= budget and not record.of(cell, Role.FINAL)
                open_ended = spec.model_copy(update={"trials": record.spent(cell) + fits})
                record.manifest = record.manifest.model_copy(update={"spec": open_ended})
            if not driver.next_job("slot"):
                break
            _run(driver, table)
    result = standing(record, cell)
    assert result.complete
    means = table[:, :, :, -1].mean(axis=2)
    return means.max() - means[_nearest(result.ranked[0])], _spent(record)


def _spent(record: Record) -> float:
    return sum(trial.step for trial in record.trials.values()) / STEPS[-1]


def _run(driver: Dispatcher, table: np.ndarray) -> None:
    """Report the running trial from the table. The seeds of its final fall on two other recorded ones."""
    trial = driver.live["slot"]
    for step, score in zip(STEPS, table[_nearest(trial)][trial.config["seed"] % SEEDS], strict=True):
        # The table has four decimals, and the trivial score is 2/3 exactly.
        row = {driver.spec.objective.val: 2 / 3 if score == 0.6667 else float(score)}
        update = Update(step, {step: row}, outcome=State.FINISHED if step == STEPS[-1] else None)
        if not driver.on_message("slot", Message("node", update)):
            return


def _replays(count: int, fields: dict[str, Any], **options: Any) -> tuple[list[float], float]:
    """Each replay's regret, averaged over the unseen tables, and the mean of the runs spent."""
    tables = [table for name, table in read_tables().items() if name in UNSEEN]
    regrets = []
    spent = []
    for number in range(count):
        results = [replay(table, fields, number + 6000 * index, **options) for index, table in enumerate(tables)]
        regrets.append(statistics.fmean(regret for regret, _ in results))
        spent += [runs for _, runs in results]
    return regrets, statistics.fmean(spent)


def _within_budget(name: str, budget: int) -> tuple[list[float], float]:
    fields = {"trials": round(budget / SHARE_NOT_PRUNED)} | SEARCHES[name](budget)
    return _replays(REPLAYS, fields, budget=budget, one_seed=name in WITH_ONE_SEED)


def _described(regrets: list[float], runs: float) -> str:
    mean = estimate(regrets)
    return f"{mean.mean:.4f} ± {mean.margin:.4f} in {runs:.1f} runs"


def defaults() -> Iterator[Row]:
    """What the default search finds, against simpler ones with the same steps."""
    for budget in BUDGETS:
        jobs = (joblib.delayed(_within_budget)(name, budget) for name in SEARCHES)
        found = dict(zip(SEARCHES, joblib.Parallel(-1)(jobs), strict=True))
        ours, _ = found["ours"]
        plain, _ = found["plain"]
        change = estimate(list(100 * np.subtract(ours, plain) / statistics.fmean(plain)))
        yield Row(
            f"regret at {budget} runs, against the plain search",
            "no more" if budget == BUDGETS[0] else "-33%",
            f"{change.mean:+.0f}% ± {change.margin:.0f}",
            "; ".join(f"{name} {_described(*result)}" for name, result in found.items()),
        )


def patience() -> Iterator[Row]:
    """What `patience` saves and costs, against the same searches run to their end."""
    for trials, waited in PATIENCES.items():
        fields = {"objective": METRIC, "trials": trials}
        whole, whole_runs = _replays(PATIENCE_REPLAYS, fields)
        ended, ended_runs = _replays(PATIENCE_REPLAYS, fields | {"patience": waited})
        added = estimate(list(np.subtract(ended, whole)))
        yield Row(
            f"patience {waited} in {trials} trials: steps and regret",
            "-33%, +0.003",
            f"{ended_runs / whole_runs - 1:+.0%}, {added.mean:+.4f} ± {added.margin:.4f}",
            f"without {_described(whole, whole_runs)}; with {_described(ended, ended_runs)}",
        )


def regret() -> Iterator[Row]:
    yield from defaults()
    yield from patience()
