"""How much a backbone's early layers weigh beside its pooled output. By default the training labels choose."""

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.prediction.grades import is_graded
from relvae.prediction.kinds import Probe
from relvae.prediction.ridge import Ridge
from relvae.prediction.scaling import scaling_of
from relvae.prediction.targets import Target, targets_of

PENALTIES = (0.03, 0.3)
MAX_ROWS = 400
# The pooled output tells what an image shows. The early layers keep the colours and textures that grades rest on,
# but also the scene, which does not carry over to new photographs of a class.
PRIOR_OF_CLASSES = {0.0: 0.6, 0.25: 0.3, 0.5: 0.08, 1.0: 0.02}
PRIOR_OF_GRADES = {0.0: 0.1, 0.25: 0.2, 0.5: 0.35, 1.0: 0.35}
PRIOR_OF_NUMBERS = {0.0: 0.2, 0.25: 0.2, 0.5: 0.2, 1.0: 0.2, 4.0: 0.2}  # A measurement may be of colour alone.


def early_weight(config: RunConfig, dataset: Dataset) -> float | None:
    """The config's, or else the one that the training images choose. None if the inputs have no early layers."""
    if config.early_weight is None or dataset.pooled_width is None:
        return chosen_weight(dataset)
    return config.early_weight


def chosen_weight(dataset: Dataset) -> float | None:
    return None if dataset.pooled_width is None else dataset.remembered("early weight", lambda: _choose(dataset))


@threadpool_limits.wrap(limits=1)
def _choose(dataset: Dataset) -> float:
    """The posterior mean of the weight, given how well a ridge predicts each training label from all the others.

    Few labels tell the weights apart only roughly, and the one that happens to be best is worse than such a mean.
    """
    targets = targets_of(dataset)
    if not targets:
        return 0.0
    prior = _prior(dataset, targets[0])
    log_posterior = np.log(list(prior.values()))
    for target in targets:
        errors = np.array([_squared_errors(dataset, target, weight) for weight in prior])
        log_posterior -= errors.shape[1] / 2 * np.log(errors.mean(axis=1) + 1e-9)
    return round(float(softmax(log_posterior) @ list(prior)), 2)


def _prior(dataset: Dataset, target: Target) -> dict[float, float]:
    if target.classes is None and len(target.train.values):
        return PRIOR_OF_NUMBERS
    return PRIOR_OF_CLASSES if _has_classes(dataset, target) else PRIOR_OF_GRADES


def _has_classes(dataset: Dataset, target: Target) -> bool:
    return target.classes is not None and target.kind.probe is not Probe.PRESENCE and not is_graded(dataset, target)


def _squared_errors(dataset: Dataset, target: Target, weight: float) -> np.ndarray:
    """Each row's leave-one-out error: of the target's values if it has enough, and else of its judged pairs."""
    inputs = dataset.splits["train"].inputs
    scaling = scaling_of(dataset, weight)
    known = target.train
    pairs = known.comparisons
    if len(known.images) >= len(pairs.a):
        rows = scaling.rows(inputs, known.images[:MAX_ROWS])
        values = known.values[:MAX_ROWS]
        truth = values[:, None]
        if _has_classes(dataset, target):
            truth = (truth == np.unique(values)).astype(float)
        differences = 0
    else:
        rows = scaling.rows(inputs, pairs.a[:MAX_ROWS]) - scaling.rows(inputs, pairs.b[:MAX_ROWS])
        truth = pairs.sign[:MAX_ROWS, None] * 1.0
        differences = len(rows)
    residuals = [Ridge(rows, penalty, differences).left_out(truth) - truth for penalty in PENALTIES]
    return min((np.square(of_rows).sum(axis=1) for of_rows in residuals), key=np.sum)
