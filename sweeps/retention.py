"""Bounds a sweep's disk use: optimiser state for live trials only, weights for each cell's best."""

from relvae.folders import CHECKPOINT, WEIGHTS
from sweeps.record import Key, Record
from sweeps.selection import ranked
from sweeps.storage import Storage, trial_folder


def displaced(record: Record) -> set[Key]:
    """The finished trials that do not keep their weights. One that is displaced stays so."""
    keys = set()
    for cell in record.manifest.cells:
        confirmations = [trial for trial in record.of(cell, confirming=True) if trial.state == "finished"]
        best = ranked(record, cell)
        keys |= {trial.key for trial in best[record.manifest.spec.keep_best :]}
        keys |= {trial.key for trial in confirmations if trial.confirms != best[0].number}
    return keys


class Janitor:
    def __init__(self, record: Record) -> None:
        self.record, self.storage = record, Storage.of(record)
        self._tidied: dict[Key, bool] = {}

    def tidy(self) -> None:
        losers = displaced(self.record)
        for key, trial in list(self.record.trials.items()):
            if trial.settled and self._tidied.get(key) != (key in losers):
                folder = trial_folder(self.record, trial)
                for name in self.storage.names(folder):
                    if name == CHECKPOINT or name.endswith(".partial") or (name == WEIGHTS and key in losers):
                        self.storage.delete(f"{folder}/{name}")
                self._tidied[key] = key in losers
