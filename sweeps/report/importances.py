"""How much of the scores' spread each searched field explains, where the trials can tell.

Final scores mislead, since only the good trials have one. So all trials are compared at their first rung.
"""

from typing import NamedTuple

import numpy as np

from sweeps.record.journal import Record
from sweeps.spec.cells import Cell

TRIALS_A_FIELD, FEWEST_TRIALS, MOST_TRIALS = 6, 16, 400
LEAST_EXPLAINED = 0.5
NOTICEABLE = 0.1
TREES = 40


class Importances(NamedTuple):
    """`shares` is what is no longer explained without each field, and None if that is within the noise."""

    step: int
    trials: int
    shares: dict[str, float | None]


def importances(record: Record, cell: Cell) -> Importances | None:
    from scipy.stats import rankdata

    objective = record.manifest.spec.objective.val
    step = next(iter(cell.rungs(record.manifest.spec)), cell.most_steps)
    trials = [trial for trial in record.of(cell) if step in trial.curve(objective)][:MOST_TRIALS]
    if len(cell.search) < 2 or len(trials) < max(FEWEST_TRIALS, TRIALS_A_FIELD * len(cell.search)):
        return None
    scores = np.array([trial.history[step][objective] for trial in trials])
    # Ranks, so that a log scale needs no care.
    values = np.stack([rankdata(_sortable([trial.config[field] for trial in trials])) for field in cell.search], axis=1)
    if scores.std() == 0 or (explained := _explained(values, scores)) < LEAST_EXPLAINED:
        return None
    lost = [explained - max(0, _explained(np.delete(values, k, axis=1), scores)) for k in range(len(cell.search))]
    shares = {field: share if share >= NOTICEABLE else None for field, share in zip(cell.search, lost, strict=True)}
    return Importances(step, len(trials), shares) if any(shares.values()) else None


def _sortable(values: list[object]) -> list[object]:
    if all(isinstance(value, int | float) for value in values):
        return values
    names = sorted(set(map(repr, values)))
    return [names.index(repr(value)) for value in values]


def _explained(values: np.ndarray, scores: np.ndarray) -> float:
    """R² of a forest, on the trials that each tree did not see."""
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(TREES, bootstrap=True, oob_score=True, random_state=0)
    return float(forest.fit(values, scores).oob_score_)
