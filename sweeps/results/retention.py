"""Bounds a sweep's disk use: optimiser state for live trials only, weights and figures for each cell's best."""

import math

from relvae.runs.folders import CHECKPOINT, PREDICTOR, WEIGHTS
from sweeps.record.journal import Record
from sweeps.record.storage import PARTIAL, Storage, trial_folder
from sweeps.record.trial import Key, Role, Trial
from sweeps.results.standings import standing
from sweeps.spec.cells import Cell

WEIGHT_FILES = (WEIGHTS, PREDICTOR)
ANY_SCORE, NO_SCORE = (-math.inf, math.inf), (math.inf, -math.inf)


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


def scores_worth_drawing(record: Record, cell: Cell, trial: Trial) -> tuple[float, float]:
    """The least and the most with which a run gets figures: a trial that will be kept, and a winner's first seed."""
    spec, result = record.manifest.spec, standing(record, cell)
    if trial.role is not Role.SEARCH:
        is_first = trial.role is Role.CONFIRMATION and trial.config["seed"] == result.seeds.start
        return ANY_SCORE if is_first else NO_SCORE
    kept = max(spec.keep_best, spec.finalists)
    scores = sorted((other.metrics[spec.objective.val] for other in result.ranked), key=spec.objective.merit)
    if len(scores) < kept:
        return ANY_SCORE
    return (scores[-kept], math.inf) if spec.objective.maximise else (-math.inf, scores[-kept])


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
