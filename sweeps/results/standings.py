"""Where each cell stands, and the order of the cells. Every choice here reads `val/` metrics alone."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass

from sweeps.record.journal import Record
from sweeps.record.trial import Key, Role, Trial
from sweeps.results.intervals import Estimate, difference, estimate
from sweeps.spec.cells import Cell

FIRST_FRESH_SEED = 1000


@dataclass(frozen=True)
class Standing:
    """Where a cell stands.

    Attributes:
        trials: Its search trials, in order.
        ranked: Those that finished, best first. The earlier one wins a tie.
        searched: Whether its whole budget of trials has ended.
        seeds: Those on which its present winner is to be confirmed.
        retrainings: The confirmation runs of that winner, in any state. Only these count.
        superseded: The confirmation runs of earlier winners.
    """

    cell: Cell
    trials: list[Trial]
    ranked: list[Trial]
    searched: bool
    seeds: range
    retrainings: list[Trial]
    superseded: list[Trial]

    @property
    def winner(self) -> Trial | None:
        return self.ranked[0] if self.ranked else None

    @property
    def confirmations(self) -> list[Trial]:
        return [trial for trial in self.retrainings if trial.finished]

    @property
    def complete(self) -> bool:
        return self.searched and not self.missing_seeds() and all(trial.settled for trial in self.retrainings)

    def missing_seeds(self, ignoring: Collection[Key] = ()) -> list[int]:
        started = {trial.config["seed"] for trial in self.retrainings if trial.key not in ignoring}
        return [seed for seed in self.seeds if seed not in started]

    def values(self, metric: str) -> list[float]:
        return [trial.metrics[metric] for trial in self.confirmations if metric in trial.metrics]

    def confirmed(self, metric: str) -> Estimate | None:
        return estimate(values) if (values := self.values(metric)) else None


def standing(record: Record, cell: Cell) -> Standing:
    spec, trials = record.manifest.spec, record.of(cell)
    objective = spec.objective
    finished = [trial for trial in trials if trial.finished]
    ranked = sorted(finished, key=lambda trial: objective.merit(trial.metrics[objective.val]), reverse=True)
    searched = len(trials) >= cell.budget(spec) and all(trial.settled for trial in trials)
    if not ranked:
        return Standing(cell, trials, ranked, searched, range(0), [], [])
    winner, retrainings = ranked[0], record.of(cell, Role.CONFIRMATION)
    first = winner.config["seed"] + FIRST_FRESH_SEED
    return Standing(
        cell,
        trials,
        ranked,
        searched,
        seeds=range(first, first + spec.confirm_seeds),
        retrainings=[trial for trial in retrainings if trial.confirms == winner.number],
        superseded=[trial for trial in retrainings if trial.confirms != winner.number],
    )


@dataclass(frozen=True)
class Standings:
    """Cells with a winner, best first, then those without.

    Search scores are biased upward and confirmed ones are not, so the two are never mixed: `confirmed`
    says which kind ordered the cells.
    """

    results: list[Standing]
    confirmed: bool
    tied: list[Standing]

    @property
    def champion(self) -> Standing | None:
        return self.results[0] if self.results[0].winner else None

    @property
    def complete(self) -> bool:
        return all(result.complete for result in self.results)


def standings(record: Record) -> Standings:
    objective = record.manifest.spec.objective
    results = [standing(record, cell) for cell in record.manifest.cells]
    decided = [result for result in results if result.winner]
    confirmed = any(r.confirmations for r in decided) and all(r.complete for r in decided)

    def merit(result: Standing) -> float:
        values = result.values(objective.val) if confirmed else [result.ranked[0].metrics[objective.val]]
        return objective.merit(statistics.fmean(values)) if values else -math.inf

    def ties(other: Standing) -> bool:
        gap = difference(decided[0].values(objective.val), other.values(objective.val))
        return gap.margin is None or abs(gap.mean) <= gap.margin

    decided.sort(key=merit, reverse=True)
    tied = [other for other in decided[1:] if confirmed and other.confirmations and ties(other)]
    return Standings(decided + [result for result in results if not result.winner], confirmed, tied)
