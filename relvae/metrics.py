"""What a metric is, and the losses that every run measures. Each evaluation lists its own metrics."""

import re
from typing import NamedTuple

Metrics = dict[str, float]


class Floor(NamedTuple):
    """The score of a model that has learned nothing, and how it gets there."""

    score: float
    name: str = "chance"


class Metric(NamedTuple):
    """A built-in metric. `needs` is what a config must have for it, beside the metric's evaluation."""

    maximise: bool = True
    needs: str = ""


LOSSES = {
    "reconstruction": Metric(maximise=False),
    "kl": Metric(maximise=False),
    "relation_loss": Metric(maximise=False, needs="a context that is not empty"),
    "loss": Metric(maximise=False),
}

# Here, and not with their evaluations, so that a listing can read them without waiting for torch.
FLOORS = {
    **dict.fromkeys(("zero_shot_f1", "zero_shot_any_f1", "seen_f1"), Floor(2 / 3, 'always "equal"')),
    **dict.fromkeys(("zero_shot_accuracy", "zero_shot_auroc", "relation_accuracy"), Floor(1 / 2)),
    **dict.fromkeys(("rpm_accuracy", "rpm_wren_accuracy"), Floor(1 / 6)),
    "probe_r2": Floor(0.0, "the mean"),
}


def family(metric: str) -> str:
    """`probe_accuracy` of `probe_accuracy/site`."""
    return metric.partition("/")[0]


def floor(metric: str) -> Floor | None:
    return FLOORS.get(family(metric))


def on_split(split: str, metrics: Metrics) -> Metrics:
    return {f"{split}/{name}": value for name, value in metrics.items()}


def rise_of(reasoner: str) -> str:
    """The metric that says how much validation accuracy a reasoner gained in the second half of its training."""
    return f"rise/{reasoner}"


def metric_part(name: str) -> str:
    """A relation's or a factor's name as it ends a metric's, in the characters that MLflow takes."""
    return re.sub(r"(?:[^\w.-]|\.{2,})+", "_", name.replace(":", ".")).strip("._") or "_"


def is_per_unit(name: str) -> bool:
    """Whether a metric is about one latent unit. Unit 3 of one seed has nothing to do with unit 3 of another."""
    return re.search(r"\b(mi|mask/.+)/dim\d+$", name) is not None


def is_of_a_replica(name: str) -> bool:
    return re.match(r"replica\d+/", name) is not None


def is_headline(name: str) -> bool:
    """Whether a metric is a validation or test score of the whole model."""
    return name.startswith(("val/", "test/")) and not is_per_unit(name)
