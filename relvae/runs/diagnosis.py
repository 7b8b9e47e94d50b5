"""The signs that a finished run has learned nothing, and what to change."""

from relvae.config import RunConfig
from relvae.metrics import Metrics

AT_CHANCE = 0.68  # Saying 0.5 to every pair costs ln 2, which is 0.693.
COLLAPSED_KL = 0.05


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
