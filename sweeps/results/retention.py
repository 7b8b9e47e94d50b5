"""Bounds a sweep's disk use: optimiser state for live trials only, and weights for each cell's best."""

import math

from relvae.runs.folders import CHECKPOINT, PREDICTOR, WEIGHTS
from sweeps.record.journal import Record
from sweeps.record.storage import Storage, is_unfinished, trial_folder
from sweeps.record.trial import Key, Role, Trial
from sweeps.results.standings import standing
from sweeps.spec.cells import Cell

WEIGHT_FILES = (WEIGHTS, PREDICTOR)


def displaced(record: Record) -> set[Key]:
    """The finished runs that do not keep their weights."""
    spec = record.manifest.spec
    keys = set()
    for cell in record.manifest.cells:
        result = standing(record, cell)
        spared = {finalist.trial.number for finalist in result.finalists}
        if spec.keep_first:
            spared.add(0)  # Each further rival widens the noise, so a first trial that is beaten may lead again.
        losers = [trial for trial in result.ranked[spec.keep_best :] if trial.number not in spared]
        losers += record.of(cell, Role.FINAL) + result.superseded
        keys |= {trial.key for trial in losers if trial.finished}
    return keys


def bar_for_keeping(record: Record, cell: Cell, trial: Trial) -> float | None:
    """The score that a run must reach to keep its weights, whatever later runs score. None if any may do.

    Trials with the same values count once, as they do in a final.
    """
    spec = record.manifest.spec
    objective = spec.objective
    if trial.role is Role.FINAL:
        return objective.merit(math.inf)
    if trial.role is Role.CONFIRMATION or trial.number == 0:  # With `keep_first`, the first can win from behind.
        return None
    finished = [other for other in record.of(cell) if other.finished]
    finished.sort(key=lambda other: objective.merit(other.metrics[objective.val]), reverse=True)
    points = set()
    for other in finished:
        points.add(repr(cell.point(other.config)))
        if len(points) == spec.keep_best:
            return other.metrics[objective.val]
    return None


class Janitor:
    """Deletes the checkpoints and the weights that the record no longer needs."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.storage = Storage.of(record)
        self._tidied: dict[Key, bool] = {}  # Whether each run was a loser when it was last tidied.

    def tidy(self) -> None:
        losers = displaced(self.record)
        for key, trial in list(self.record.trials.items()):
            is_loser = key in losers
            if not trial.settled or self._tidied.get(key) == is_loser:
                continue
            folder = trial_folder(self.record, trial)
            keeps_weights = trial.finished and not is_loser
            for name in self.storage.names(folder):
                is_spare_weights = name in WEIGHT_FILES and not keeps_weights
                if name == CHECKPOINT or is_unfinished(name) or is_spare_weights:
                    self.storage.delete(f"{folder}/{name}")
            self._tidied[key] = is_loser
