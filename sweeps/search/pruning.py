"""Ray's ASHA, with separate rungs for each cell."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler


class Rungs:
    """One cell's rungs. They keep every score whatever was decided, so any order of replay restores them."""

    def __init__(self, steps: list[int], reduction_factor: int, maximise: bool) -> None:
        self.steps = steps
        self._asha: Any = ASHAScheduler(
            time_attr="step",
            metric="score",
            mode="max" if maximise else "min",
            grace_period=steps[0],
            max_t=steps[-1] + 1,
            reduction_factor=reduction_factor,
            stop_last_trials=False,
        )

    def prunes(self, number: int, step: int, score: float) -> bool:
        if step not in self.steps:
            return False
        trial = SimpleNamespace(trial_id=number)  # All that ASHA reads of a Tune trial.
        self._asha.on_trial_add(None, trial)
        return bool(self._asha.on_trial_result(None, trial, {"step": step, "score": score}) == TrialScheduler.STOP)
