"""Winners, their confirmed scores, and ties. Every choice here reads `val/` metrics alone."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.cells import Cell
from sweeps.record import Record, Trial


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half-width of its 95% interval, which one value does not have."""

    mean: float
    margin: float | None

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + ("" if self.margin is None else f" ± {self.margin:.3f}")


def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def estimate(values: Sequence[float]) -> Estimate:
    if len(values) < 2:
        return Estimate(values[0], None)
    error = statistics.stdev(values) / len(values) ** 0.5
    return Estimate(statistics.fmean(values), _t_quantile(len(values) - 1) * error)


def difference(a: Sequence[float], b: Sequence[float]) -> Estimate:
    """mean(a) − mean(b), with Welch's interval."""
    gap = statistics.fmean(a) - statistics.fmean(b)
    if min(len(a), len(b)) < 2:
        return Estimate(gap, None)
    first, second = statistics.variance(a) / len(a), statistics.variance(b) / len(b)
    if first + second == 0:
        return Estimate(gap, 0.0)
    freedom = (first + second) ** 2 / (first**2 / (len(a) - 1) + second**2 / (len(b) - 1))
    return Estimate(gap, _t_quantile(freedom) * (first + second) ** 0.5)


def ranked(record: Record, cell: Cell) -> list[Trial]:
    """The cell's finished search trials, best first. The earlier one wins a tie."""
    spec = record.manifest.spec
    finished = [trial for trial in record.of(cell) if trial.state == "finished"]
    return sorted(finished, key=lambda trial: trial.metrics[spec.objective], reverse=spec.metric.maximise)


@dataclass(frozen=True)
class Result:
    """Where a cell stands. `confirmations` are the finished retrainings of its present winner."""

    cell: Cell
    winner: Trial | None
    confirmations: list[Trial]
    searched: bool
    complete: bool

    def values(self, metric: str) -> list[float]:
        return [trial.metrics[metric] for trial in self.confirmations if metric in trial.metrics]

    def confirmed(self, metric: str) -> Estimate | None:
        return estimate(values) if (values := self.values(metric)) else None


def result(record: Record, cell: Cell) -> Result:
    spec, trials = record.manifest.spec, record.of(cell)
    winner = next(iter(ranked(record, cell)), None)
    searched = len(trials) >= cell.budget(spec) and all(trial.settled for trial in trials)
    own = [trial for trial in record.of(cell, confirming=True) if winner and trial.confirms == winner.number]
    seeds = {trial.config["seed"] for trial in own if trial.settled}
    complete = searched and (not winner or len(seeds) >= spec.confirm_seeds) and all(t.settled for t in own)
    return Result(cell, winner, [trial for trial in own if trial.state == "finished"], searched, complete)


@dataclass(frozen=True)
class Standings:
    """Cells with a winner, best first, then those without.

    Search scores are biased upward and confirmed ones are not, so the two are never mixed: `confirmed`
    says which kind ordered the cells.
    """

    results: list[Result]
    confirmed: bool
    tied: list[Result]

    @property
    def champion(self) -> Result | None:
        return self.results[0] if self.results[0].winner else None

    @property
    def complete(self) -> bool:
        return all(result.complete for result in self.results)


def standings(record: Record) -> Standings:
    spec = record.manifest.spec
    results = [result(record, cell) for cell in record.manifest.cells]
    decided = [result for result in results if result.winner]
    confirmed = any(r.confirmations for r in decided) and all(r.complete for r in decided)

    def merit(result: Result) -> float:
        assert result.winner
        values = result.values(spec.objective) if confirmed else [result.winner.metrics[spec.objective]]
        return statistics.fmean(values) * (1 if spec.metric.maximise else -1) if values else -float("inf")

    decided.sort(key=merit, reverse=True)
    tied = []
    for other in decided[1:] if confirmed else ():
        if other.confirmations:
            gap = difference(decided[0].values(spec.objective), other.values(spec.objective))
            if gap.margin is None or abs(gap.mean) <= gap.margin:
                tied.append(other)
    return Standings(decided + [result for result in results if not result.winner], confirmed, tied)
