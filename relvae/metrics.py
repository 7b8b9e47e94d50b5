"""The built-in metrics, and what each is like. They stand apart from their evaluations, which need torch."""

import re
from enum import Enum, auto
from typing import NamedTuple

Metrics = dict[str, float]

# A model's health, which is measured whenever it is scored. Of several replicas, each is the worst one's.
INFORMATION = "health/information"  # How many nats the codes can carry past the posterior's noise.
LOSS_RATIO = "health/loss_ratio"  # The training loss over the untrained model's, or its reconstruction error's if more.

# Between a split and a `probe_` metric, as in `test/reference/probe_kappa`.
REFERENCE = "reference"  # The same probe on the VAE's inputs.
MAJORITY = "majority"  # Always the commonest class, or the mean.
LEAD, LEAD_MARGIN = "lead", "lead_margin"  # The score less the reference's, and half of that's 95% interval.


class Floor(NamedTuple):
    """The score of a model that has learned nothing, and how it gets there."""

    score: float
    name: str = "chance"


class ScoredOn(Enum):
    """Which of a split's images a metric is measured on."""

    ALL = auto()
    LABELLED = auto()
    HELD_OUT = auto()


class Metric(NamedTuple):
    """A built-in metric.

    Attributes:
        evaluation: The one that measures it. Every run measures the losses, which have none.
        floor: None where it depends on the data, or there is none.
        is_share: Whether it is a share of cases, such as an accuracy.
        needs: What a config must have for it, beside its evaluation.
    """

    evaluation: str | None
    maximise: bool = True
    floor: Floor | None = None
    is_share: bool = False
    scored_on: ScoredOn = ScoredOn.ALL
    needs: str = ""

    @property
    def is_loss(self) -> bool:
        return self.evaluation is None

    @property
    def is_zero_shot(self) -> bool:
        return self.scored_on is ScoredOn.HELD_OUT


_LABELS = "two or more classes with labels in each split"
_ZERO_SHOT = Metric(
    "transductive", floor=Floor(1 / 2), is_share=True, scored_on=ScoredOn.HELD_OUT, needs="`view_weight: 0`"
)
_ZERO_SHOT_F1 = _ZERO_SHOT._replace(floor=Floor(2 / 3, 'always "equal"'))
_RAVEN = Metric("inductive", floor=Floor(1 / 6), is_share=True, scored_on=ScoredOn.LABELLED)
_PROBE = Metric("latents", scored_on=ScoredOn.LABELLED, needs=f"{_LABELS}, and an order of them")
_LOSS = Metric(None, maximise=False)

METRICS = {
    "zero_shot_f1": _ZERO_SHOT_F1,
    "zero_shot_accuracy": _ZERO_SHOT,
    "zero_shot_auroc": _ZERO_SHOT,
    "zero_shot_any_f1": _ZERO_SHOT_F1,
    "seen_f1": _ZERO_SHOT_F1._replace(scored_on=ScoredOn.LABELLED),
    "rpm_accuracy": _RAVEN._replace(needs="'rows' among the reasoners"),
    "rpm_wren_accuracy": _RAVEN._replace(needs="'wren' among the reasoners"),
    "probe_accuracy": Metric("latents", is_share=True, scored_on=ScoredOn.LABELLED, needs=f"{_LABELS}, or that factor"),
    "probe_balanced_accuracy": _PROBE._replace(is_share=True, needs=_LABELS),
    "probe_kappa": _PROBE._replace(floor=Floor(0.0)),
    "probe_spearman": _PROBE._replace(floor=Floor(0.0)),
    "probe_mae": _PROBE._replace(maximise=False),
    "probe_r2": Metric("latents", floor=Floor(0.0, "the mean"), needs="that continuous factor"),
    "mig": Metric("latents", needs=f"{_LABELS}, or a factor"),
    "dci": Metric("latents", needs="two factors, or a factor and the label"),
    "sap": Metric("latents", needs="a factor"),
    "mi_total": Metric("latents", needs=_LABELS),
    "mi_joint": Metric("latents", needs=_LABELS),
    "active_units": Metric("latents"),
    "relation_accuracy": Metric(
        "relations",
        floor=Floor(1 / 2),
        is_share=True,
        needs="that relation in every context, with true and false pairs in val and in test",
    ),
    "reconstruction": _LOSS,
    "kl": _LOSS,
    "relation_loss": _LOSS._replace(needs="a context that is not empty"),
    "loss": _LOSS,
}
LOSSES = {name: metric for name, metric in METRICS.items() if metric.is_loss}


def family(metric: str) -> str:
    """A metric's name without what it is on: `probe_accuracy` for `probe_accuracy/site`."""
    return metric.partition("/")[0]


def built_in(name: str) -> Metric | None:
    """The metric of this name, which has no split. None for one of the user's own."""
    return METRICS.get(family(name))


def floor(name: str) -> Floor | None:
    metric = built_in(name)
    return metric.floor if metric else None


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
