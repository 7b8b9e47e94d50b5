"""The signs that a model is dead, has learned nothing or was judged too soon, and what to change."""

from enum import Enum, auto

from relvae.config.evaluation import REASONERS
from relvae.metrics import INFORMATION, LOSS_RATIO, Metrics, rise_of

AT_CHANCE = 0.68  # Saying 0.5 to every pair costs ln 2, which is 0.693.
LEAST_NATS = 0.05  # Codes that carry less cannot tell even two kinds of image apart.
MOST_NATS = 10_000  # No code of a sound model is this far from the prior.
MOST_LOSS_RATIO = 1.5
STILL_RISING = 0.03  # Twice the steps then add about as much again.


class Breakdown(Enum):
    """What makes a model unfit."""

    LOSS_BLEW_UP = auto()
    KL_BLEW_UP = auto()
    COLLAPSED = auto()


def breakdown(metrics: Metrics) -> Breakdown | None:
    """Why a model is of no use whatever it scores. None if it is fit.

    `metrics` are those of one step at which the model was scored.
    """
    kl = metrics.get("val/kl", 1.0)
    if metrics.get(LOSS_RATIO, 0.0) > MOST_LOSS_RATIO:
        return Breakdown.LOSS_BLEW_UP
    if kl > MOST_NATS:
        return Breakdown.KL_BLEW_UP
    if min(kl, metrics.get(INFORMATION, kl)) < LEAST_NATS:
        return Breakdown.COLLAPSED
    return None


def unfitness(metrics: Metrics) -> str | None:
    """A model's `breakdown` in words, with what to change. None if it is fit."""
    match breakdown(metrics):
        case Breakdown.LOSS_BLEW_UP:
            ratio = metrics[LOSS_RATIO]
            return f"its loss blew up to {ratio:.3g} times that of the untrained model. Lower learning_rate."
        case Breakdown.KL_BLEW_UP:
            return f"its KL term blew up to {metrics['val/kl']:.3g}. Lower learning_rate, or raise beta."
        case Breakdown.COLLAPSED:
            return "its latents collapsed: all images get nearly one code. Lower beta or learning_rate."
    return None


def signs_of_failure(metrics: Metrics) -> list[str]:
    """The warnings for a finished run. An unfit model gets that one alone, since all else follows from it."""
    reason = unfitness(metrics)
    if reason:
        return [f"the model is unfit for use: {reason}"]
    loss = metrics.get("train/relation_loss", 0)
    if loss > AT_CHANCE:
        return [f"the relations stayed at chance (train/relation_loss is {loss:.3f}). Raise lambda or steps."]
    return []


def still_rising(metrics: Metrics) -> list[str]:
    """A warning for each reasoner that had not levelled off."""
    rises = {reasoner: metrics.get(rise_of(reasoner), 0) for reasoner in REASONERS}
    return [
        f"the reasoner {reasoner} was still rising at the end: the second half of its training added {rise:.3f}. "
        f"Its accuracy understates the codes, so raise {reasoner}_steps before you compare by it."
        for reasoner, rise in rises.items()
        if rise > STILL_RISING
    ]
