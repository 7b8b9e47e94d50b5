"""The built-in metrics, and what each is like. They stand apart from their evaluations, which need torch."""

import re
from enum import Enum, auto
from typing import NamedTuple

Metrics = dict[str, float]

# A model's health, which is measured whenever it is scored. Of several replicas, each is the worst one's.
INFORMATION = "health/information"  # How many nats the codes can carry past the posterior's noise.
LOSS_RATIO = "health/loss_ratio"  # The training loss over the untrained model's, or its reconstruction error's if more.

# Between a split and a metric, as in `test/reference/probe_kappa`.
REFERENCE = "reference"  # The strongest simple method on the VAE's inputs: a plain probe, or their distance.
MAJORITY = "majority"  # Always the commonest class, or the mean.
# The score less the reference's, and half of that's 95% interval.
LEAD = "lead"
LEAD_MARGIN = "lead_margin"
LOW = "low"  # The ends of a score's own 95% interval over the images.
HIGH = "high"

PAIR_AUROC = "transfer/pair_auroc"
ONE_SHOT_ACCURACY = "transfer/one_shot_accuracy"
NEIGHBOUR_ACCURACY = "transfer/neighbour_accuracy"
TRANSFER_METRICS = (PAIR_AUROC, ONE_SHOT_ACCURACY, NEIGHBOUR_ACCURACY)
SYMMETRY = "consistency/symmetry"
TRANSITIVITY = "consistency/transitivity"
JOINT_CONSISTENCY = "consistency/joint"
UNTAUGHT_ACCURACY = "relation_accuracy/untaught"  # The mean over a source's relations that the context lacks.
IMAGES = "images"  # Before the counts of other data's images.

EARLY_WEIGHT = "chosen/early_weight"  # That of the model that is handed over, if the labels chose it.


class Floor(NamedTuple):
    """The score of a model that has learned nothing, and how it gets there."""

    score: float
    name: str = "chance"


class ScoredOn(Enum):
    """Which of a split's images a metric is measured on."""

    ALL = auto()
    LABELLED = auto()
    HELD_OUT = auto()
    TRANSFER = auto()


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
_PROBE = Metric("latents", scored_on=ScoredOn.LABELLED, needs=f"{_LABELS}, and an order of them, or a measurement")
_TRANSFER = Metric("transfer", is_share=True, scored_on=ScoredOn.TRANSFER)
_LOSS = Metric(None, maximise=False)

METRICS = {
    PAIR_AUROC: _TRANSFER._replace(floor=Floor(1 / 2)),
    ONE_SHOT_ACCURACY: _TRANSFER,
    NEIGHBOUR_ACCURACY: _TRANSFER,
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
    "probe_average_precision": Metric("latents", needs="`tags`, with that tag in each split"),
    "probe_f1": Metric("latents", needs="`tags`, with that tag in each split"),
    "probe_r2": Metric("latents", floor=Floor(0.0, "the mean"), needs="a measurement, or that continuous factor"),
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
    SYMMETRY: Metric("consistency", needs="that built-in relation in every context"),
    TRANSITIVITY: Metric("consistency", needs="that relation in every context, which is Eq, Gr or Ls"),
    JOINT_CONSISTENCY: Metric("consistency", needs="two built-in relations on the label or on one factor"),
    "reconstruction": _LOSS,
    "kl": _LOSS,
    "relation_loss": _LOSS._replace(needs="a context that is not empty"),
    "loss": _LOSS,
}
LOSSES = {name: metric for name, metric in METRICS.items() if metric.is_loss}


def family(metric: str) -> str:
    """A metric's name without what it is on: `probe_accuracy` for `probe_accuracy/site`."""
    parts = metric.split("/")
    first_two = "/".join(parts[:2])
    return first_two if first_two in METRICS else parts[0]


def is_about_distances(name: str) -> bool:
    """Whether a metric's reference is the distance of the raw features, and not a probe on them."""
    metric = built_in(name)
    return metric is not None and metric.evaluation in ("transfer", "transductive")


def built_in(name: str) -> Metric | None:
    """The metric of this name, which has no split. None for one of the user's own."""
    return METRICS.get(family(name))


def floor(name: str) -> Floor | None:
    metric = built_in(name)
    return metric.floor if metric else None


def wilson(share: float, count: float, z: float) -> tuple[float, float]:
    """The centre and the half-width of Wilson's interval, for a share of `count` independent cases."""
    divisor = 1 + z**2 / count
    variance = share * (1 - share) / count + (z / count) ** 2 / 4
    centre = (share + z**2 / (2 * count)) / divisor
    return centre, float(z * variance**0.5 / divisor)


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
