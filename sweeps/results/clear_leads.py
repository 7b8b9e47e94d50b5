"""Whether one trial is ahead of another by more than the noise, by their scores on the same resamples of the images.

Only a predictor's scores have resamples. For any other score, each lead counts, and no trial is hopeless.
"""

import operator
from collections.abc import Sequence

from sweeps.record.trial import Trial
from sweeps.spec.objective import Objective

FALSE_ALARMS = 0.05  # The chance that luck lets any one of a trial's rivals count as better.


def _share_ahead(objective: Objective, trial: Trial, other: Trial) -> float:
    """The share of the resamples on which `trial` has the better score."""
    if not (trial.resamples and other.resamples):
        return 0.0
    own = map(objective.merit, trial.resamples[0])
    theirs = map(objective.merit, other.resamples[0])
    return sum(map(operator.gt, own, theirs)) / len(trial.resamples[0])


def is_unbeaten(objective: Objective, first: Trial, others: Sequence[Trial]) -> bool:
    """Whether no other trial is clearly ahead. The more there are, the clearer a lead must be, as by Bonferroni."""
    if not (first.finished and first.resamples):
        return False
    rivals = [trial for trial in others if trial is not first]
    return all(_share_ahead(objective, rival, first) < 1 - FALSE_ALARMS / len(rivals) for rival in rivals)


def is_hopeless(objective: Objective, trial: Trial, first: Trial) -> bool:
    """Whether a trial is behind the first on every resample."""
    return first.finished and _share_ahead(objective, first, trial) == 1
