"""Bounds a sweep's disk use: optimiser state for live trials only, and weights for each cell's best."""

from relvae.runs.folders import CHECKPOINT, PREDICTOR, WEIGHTS
from sweeps.record.journal import Record
from sweeps.record.storage import PARTIAL, Storage, trial_folder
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
        self.record, self.storage = record, Storage.of(record)
        self._tidied: dict[Key, bool] = {}

    def tidy(self) -> None:
        losers = displaced(self.record)
        for key, trial in list(self.record.trials.items()):
            if trial.settled and self._tidied.get(key) != (key in losers):
                folder, keeps_weights = trial_folder(self.record, trial), trial.finished and key not in losers
                for name in self.storage.names(folder):
                    if name == CHECKPOINT or name.endswith(PARTIAL) or (name in WEIGHT_FILES and not keeps_weights):
                        self.storage.delete(f"{folder}/{name}")
                self._tidied[key] = key in losers
