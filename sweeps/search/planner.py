"""What to run next: an interrupted trial, a new point from the cell's sampler, or a confirmation."""

import json
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import optuna

from relvae.config import RunConfig
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import Standing, standing
from sweeps.spec.cells import Cell
from sweeps.spec.spec import Range, Spec


def startup_trials(budget: int) -> int:
    """TPE's own 10 random trials would be a small cell's whole budget."""
    return min(10, max(3, budget // 3))


def sampler(spec: Spec, cell: Cell, number: int) -> optuna.samplers.BaseSampler:
    """Seeded by cell and trial: one seed for all would repeat its points in each cell and at each resume."""
    cell_seed = zlib.crc32(f"{cell.config.seed}/{cell.name}".encode())
    seed = zlib.crc32(str(number).encode(), cell_seed)
    random = optuna.samplers.RandomSampler(seed)
    if spec.sampler == "qmc":
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return optuna.samplers.QMCSampler(
                scramble=True, seed=cell_seed, independent_sampler=random, warn_independent_sampling=False
            )
    if spec.sampler == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=startup_trials(spec.trials))
    return random


def _suggest(trial: optuna.Trial, field: str, bounds: Range) -> Any:
    if bounds.choices:
        # Optuna stores only scalars, so a list such as a context goes as its JSON.
        labels = [json.dumps(choice) if isinstance(choice, list) else choice for choice in bounds.choices]
        return bounds.choices[labels.index(trial.suggest_categorical(field, labels))]
    if isinstance(bounds.low, int):
        return trial.suggest_int(field, bounds.low, bounds.high, log=bounds.log)
    return trial.suggest_float(field, bounds.low, bounds.high, log=bounds.log)


def suggest_params(trial: optuna.Trial, cell: Cell) -> dict[str, Any]:
    return {field: _suggest(trial, field, bounds) for field, bounds in cell.search.items()}


class Planner:
    """`confirming` turns a winner's config into its confirmation's, seed aside."""

    def __init__(self, record: Record, confirming: Callable[[RunConfig], RunConfig]) -> None:
        self.record, self.spec, self.confirming = record, record.manifest.spec, confirming
        self.waiting = deque(trial for trial in record.trials.values() if not trial.settled)
        self._live: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._freed: deque[str] = deque()
        self._open = {cell.name: cell for cell in record.manifest.cells}
        # A failure may have been the machine's, so each launch gives such a seed one more try.
        self._retried = {
            key for key, trial in record.trials.items() if key.role is Role.CONFIRMATION and trial.state is State.FAILED
        }

    def has_work(self) -> bool:
        return bool(self.waiting) or any(
            len(self.record.of(cell)) < cell.budget(self.spec)
            or standing(self.record, cell).missing_seeds(self._retried)
            for cell in self._open.values()
        )

    def next(self) -> Trial | None:
        trial = self.record.resume(self.waiting.popleft()) if self.waiting else self._new()
        if trial:
            self._live[trial.cell] += 1
        return trial

    def release(self, trial: Trial) -> None:
        """The trial has left its slot."""
        self._live[trial.cell] -= 1
        if not trial.settled:
            self.waiting.append(self.record.interrupt(trial))
        elif trial.state is State.FAILED:
            self._failures[trial.cell] += 1
        else:
            self._freed.append(trial.cell)

    def _new(self) -> Trial | None:
        # A worker stays with its cell, whose graph it has compiled, and whose sampler has heard its result.
        familiar = self._freed.popleft() if self._freed else None
        for name in sorted(self._open, key=lambda name: (name != familiar, self._live[name] + self._failures[name])):
            cell = self._open[name]
            if len(self.record.of(cell)) < cell.budget(self.spec):
                return self._search(cell)
            if (result := standing(self.record, cell)).searched:
                if seeds := result.missing_seeds(self._retried):
                    return self._confirm(result, seeds[0])
                del self._open[name]
        return None

    def _search(self, cell: Cell) -> Trial:
        def sample(trial: optuna.Trial) -> dict[str, Any]:
            return cell.config.replace(suggest_params(trial, cell)).plain()

        self.record.study(cell.name).sampler = sampler(self.spec, cell, len(self.record.of(cell)))
        return self.record.add(cell, sample)

    def _confirm(self, result: Standing, seed: int) -> Trial:
        winner = result.ranked[0]
        config = self.confirming(RunConfig.parse(winner.config)).replace({"seed": seed})
        return self.record.add(result.cell, lambda _: config.plain(), confirms=winner.number)
