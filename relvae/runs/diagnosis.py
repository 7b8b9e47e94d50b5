"""The signs that a finished run has learned nothing or was judged too soon, and what to change."""

from relvae.config import RunConfig
from relvae.config.evaluation import REASONERS
from relvae.metrics import Metrics, rise_of

AT_CHANCE = 0.68  # Saying 0.5 to every pair costs ln 2, which is 0.693.
COLLAPSED_KL = 0.05
STILL_RISING = 0.03  # Twice the steps then add about as much again.


def diagnose(config: RunConfig, metrics: Metrics) -> list[str]:
    found = []
    start = "" if config.standardise else ", or for photographs start from the preset `photos`"
    if (loss := metrics.get("train/relation_loss", 0)) > AT_CHANCE:
        found.append(
            f"the relations stayed at chance (train/relation_loss is {loss:.3f}). Raise lambda or steps, "
            f"set initial_log_variance to -6{start}."
        )
    if metrics.get("val/active_units") == 0 or metrics.get("val/kl", 1) < COLLAPSED_KL:
        found.append(f"the latents collapsed: all images get nearly one code. Lower beta or learning_rate{start}.")
    return found


def still_rising(metrics: Metrics) -> list[str]:
    """A warning for each reasoner that had not levelled off."""
    return [
        f"the reasoner {reasoner} was still rising at the end: the second half of its training added {rise:.3f}. "
        f"Its accuracy understates the codes, so raise {reasoner}_steps before you compare by it."
        for reasoner in REASONERS
        if (rise := metrics.get(rise_of(reasoner), 0)) > STILL_RISING
    ]
