"""The metrics that a search can optimise."""

from typing import NamedTuple


class Metric(NamedTuple):
    maximise: bool
    evaluation: str | None
    floor: float | None = None


METRICS = {
    "zero_shot_f1": Metric(True, "transductive", floor=2 / 3),
    "zero_shot_accuracy": Metric(True, "transductive", floor=0.5),
    "zero_shot_auroc": Metric(True, "transductive", floor=0.5),
    "seen_f1": Metric(True, "transductive", floor=2 / 3),
    "rpm_accuracy": Metric(True, "inductive", floor=1 / 6),
    "rpm_wren_accuracy": Metric(True, "inductive", floor=1 / 6),
    "probe_accuracy": Metric(True, "latents"),
    "mig": Metric(True, "latents"),
    "mi_total": Metric(True, "latents"),
    "active_units": Metric(True, "latents"),
    "reconstruction": Metric(False, None),
    "kl": Metric(False, None),
    "relation_loss": Metric(False, None),
    "loss": Metric(False, None),
}
REASONER_METRICS = {"rows": "rpm_accuracy", "wren": "rpm_wren_accuracy"}
