"""The probe of a tag: a regression on 0 and 1, whose score is turned into odds."""

import numpy as np
from scipy.special import expit

from relvae.prediction.linear import Evaluated, Linear, descend

ODDS_PENALTY = 0.05
USUAL_SLOPE = 4.0  # That of the odds' logarithm, where a score of 0.5 means even odds.


def logits_of_score(score: Linear, left_out: np.ndarray, truth: np.ndarray) -> Linear:
    """Logits for lacking and for having the tag, by Platt's scaling of the training images' leave-one-out scores."""
    share = truth.mean()
    design = np.column_stack([left_out - share, np.ones(len(truth))])
    prior = np.array([USUAL_SLOPE, np.log(share / (1 - share))])

    def loss(parameters: np.ndarray) -> Evaluated:
        logits = design @ parameters
        pull = ODDS_PENALTY * (parameters - prior)
        error = (np.logaddexp(0, logits) - truth * logits).sum()
        return error + pull @ (parameters - prior) / 2, (expit(logits) - truth) @ design + pull

    slope, offset = descend(loss, prior, [1.0, None])
    odds = Linear(slope * score.weight, slope * (score.bias - share) + offset)
    return Linear(odds.weight * [0, 1], odds.bias * [0, 1])
