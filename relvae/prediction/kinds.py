"""The kinds of thing that a predictor gives. For each, this is the one place of its probe, metrics and columns."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relvae.prediction import measures
from relvae.prediction.measures import Measure
from relvae.relations import NO_TAG, FactorKind

if TYPE_CHECKING:
    import pandas


class OutputKind(StrEnum):
    LABEL = "label"
    SCORE = "score"
    FACTOR = "factor"
    TAG = "tag"
    VALUE = "value"  # A measurement's, and the ends of its interval.
    LOW = "low"
    HIGH = "high"
    UNFAMILIAR = "unfamiliar"


class Output(NamedTuple):
    """One thing that is predicted: a probability for each of its `levels` or, without any, a number."""

    kind: OutputKind
    name: str
    levels: tuple[Any, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels) or 1


Predictions = dict[Output, np.ndarray]  # Probabilities (N, levels), or numbers (N,).


class Probe(Enum):
    CLASSES = auto()  # A classifier.
    LEVELS = auto()  # A regression that is cut into grades if the levels lie on a line, and else a classifier.
    PRESENCE = auto()  # A regression that is turned into odds.
    NUMBER = auto()  # A regression.


class Kind(NamedTuple):
    """How a label or a factor is predicted and scored.

    Attributes:
        metrics: By name. Those of a factor or a tag get its name added.
        has_mean: Whether each metric is also given as a mean over all targets of this kind.
        codes_share: The codes' weight in a cross-validated predictor on features, which have the rest. Tags and
            numbers rest on fine differences, of which few codes keep too little to deserve half.
    """

    output: OutputKind
    probe: Probe
    metrics: Mapping[str, Measure]
    has_mean: bool = False
    codes_share: float = 0.5


_ACCURACY = {"probe_accuracy": measures.accuracy}
_ERRORS = {"probe_mae": measures.mean_error, "probe_spearman": measures.spearman}
_R2 = {"probe_r2": measures.r_squared}
_OF_TAGS = {"probe_average_precision": measures.average_precision, "probe_f1": measures.f1}

CLASSES = Kind(OutputKind.LABEL, Probe.CLASSES, _ACCURACY | {"probe_balanced_accuracy": measures.balanced_accuracy})
GRADES = Kind(
    OutputKind.LABEL, Probe.LEVELS, {**CLASSES.metrics, "probe_kappa": measures.kappa, "probe_mae": measures.mean_error}
)
ORDER = Kind(OutputKind.SCORE, Probe.NUMBER, {"probe_spearman": measures.spearman})
OF_FACTORS = {
    FactorKind.CATEGORIES: Kind(OutputKind.FACTOR, Probe.CLASSES, _ACCURACY),
    FactorKind.ORDERED: Kind(OutputKind.FACTOR, Probe.LEVELS, _ACCURACY),
    FactorKind.CONTINUOUS: Kind(OutputKind.FACTOR, Probe.NUMBER, _R2 | _ERRORS, codes_share=0.15),
    FactorKind.TAG: Kind(OutputKind.TAG, Probe.PRESENCE, _OF_TAGS, has_mean=True, codes_share=0.15),
    FactorKind.MEASUREMENT: Kind(OutputKind.VALUE, Probe.NUMBER, _ERRORS | _R2, codes_share=0.15),
}
OF_PROBABILITIES = (measures.average_precision,)  # The other measures take the likeliest level.

Columns = dict[str, Any]


def _likeliest(output: Output, values: np.ndarray) -> Any:
    return [output.levels[place] for place in values.argmax(axis=1)] if output.levels else values


def _label_columns(predictions: Predictions) -> Columns:
    ((output, values),) = predictions.items()
    probabilities = {f"p_{level}": values[:, place] for place, level in enumerate(output.levels)}
    return {"label": _likeliest(output, values), "confidence": values.max(axis=1)} | probabilities


def _tag_columns(predictions: Predictions) -> Columns:
    names = np.array([output.name for output in predictions])
    probabilities = np.stack([values[:, 1] for values in predictions.values()], axis=1)
    lists = [";".join(names[row > 0.5]) or NO_TAG for row in probabilities]
    return {"tags": lists} | {f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)}


def _factor_columns(predictions: Predictions) -> Columns:
    return {output.name: _likeliest(output, values) for output, values in predictions.items()}


def _one_column(predictions: Predictions) -> Columns:
    return {str(output.kind): values for output, values in predictions.items()}


COLUMNS: dict[OutputKind, Callable[[Predictions], Columns]] = {
    OutputKind.LABEL: _label_columns,
    OutputKind.TAG: _tag_columns,
    OutputKind.FACTOR: _factor_columns,
}


def as_table(predictions: Predictions, files: Sequence[Any] | np.ndarray | None = None) -> "pandas.DataFrame":
    """The columns of `relvae predict`."""
    import pandas

    columns: Columns = {} if files is None else {"file": list(files)}
    for kind in dict.fromkeys(output.kind for output in predictions):
        of_kind = {output: values for output, values in predictions.items() if output.kind is kind}
        for name, values in COLUMNS.get(kind, _one_column)(of_kind).items():
            while name in columns:  # A factor may be called `score`, and a tag as a class is.
                name = f"{kind}_{name}"
            columns[name] = values
    return pandas.DataFrame(columns)


def exported_name(output: Output) -> str:
    """Its name among the outputs of an exported file."""
    if output.kind in (OutputKind.FACTOR, OutputKind.TAG):
        return f"{output.kind}_{output.name}"
    return "probabilities" if output.kind is OutputKind.LABEL else str(output.kind)
