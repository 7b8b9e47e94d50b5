"""A winner's score, corrected for its having been chosen as the best of many.

The choice is made again on each resample of the validation images, and the trial that it picks is scored on the images
that the resample left out. This is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018).
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from sweeps.record.journal import Record
from sweeps.record.trial import Trial
from sweeps.results.intervals import over_images
from sweeps.results.standings import Standing, standings
from sweeps.spec.objective import Objective


class Corrected(NamedTuple):
    """What to expect of a winner on new images, with the ends of its 95% interval. It was chosen from `trials`."""

    score: float
    low: float
    high: float
    trials: int

    def __str__(self) -> str:
        return f"{self.score:.3f}, with a 95% interval of {self.low:.3f} to {self.high:.3f}"


def corrected(record: Record, result: Standing) -> Corrected | None:
    """That of a cell's winner. None unless the objective is a predictor's score.

    The champion was also chosen from the other cells that are scored alike.
    """
    if result.winner is None or result.winner.resamples is None:
        return None
    ranking = standings(record)
    cells = [result]
    champion = ranking.champion
    if champion and champion.cell.name == result.cell.name:
        cells = ranking.groups[ranking.group_of(champion)]
    rivals = [trial for cell in cells for trial in cell.trials if trial.finished]
    return among(record.manifest.spec.objective, result.winner, rivals)


def among(objective: Objective, winner: Trial, trials: Sequence[Trial]) -> Corrected | None:
    assert winner.resamples
    count = len(winner.resamples[0])
    resamples = [trial.resamples for trial in trials if trial.resamples and len(trial.resamples[0]) == count]
    own_score = winner.metrics[objective.val]
    own_interval = over_images(winner.metrics, objective.val)
    if len(resamples) < 2 or count < 2:
        return Corrected(own_score, *own_interval, trials=1) if own_interval else None

    scores = []
    for number in range(count):
        _, out_of_bag = max(resamples, key=lambda scored: objective.merit(scored[0][number]))
        scores.append(out_of_bag[number])
    low, *_, high = statistics.quantiles(scores, n=40, method="inclusive")
    # Resampling finds no spread in images without a mistake, and a correction never raises a score.
    score = min(statistics.fmean(scores), own_score, key=objective.merit)
    if own_interval:
        low = min(low, own_interval.low)
    return Corrected(score, low, max(high, score), len(resamples))
