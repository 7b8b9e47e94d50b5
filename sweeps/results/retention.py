"""Bounds a sweep's disk use: optimiser state for live trials only, and weights for each cell's best."""

from relvae.runs.folders import CHECKPOINT, PREDICTOR, WEIGHTS
from sweeps.record.journal import Record
from sweeps.record.storage import Storage, is_unfinished, trial_folder
from sweeps.record.trial import Key, Role
from sweeps.results.standings import standing

WEIGHT_FILES = (WEIGHTS, PREDICTOR)


def displaced(record: Record) -> set[Key]:
    """The finished runs that do not keep their weights."""
    keys = set()
    for cell in record.manifest.cells:
        result = standing(record, cell)
        finalists = {finalist.trial.key for finalist in result.finalists}
        losers = [trial for trial in result.ranked[record.manifest.spec.keep_best :] if trial.key not in finalists]
        losers += record.of(cell, Role.FINAL) + result.superseded
        keys |= {trial.key for trial in losers if trial.finished}
    return keys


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
