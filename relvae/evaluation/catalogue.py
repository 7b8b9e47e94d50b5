"""The evaluations and their metrics, by name."""

import importlib
from collections.abc import Sequence

from relvae.config import RunConfig
from relvae.config.evaluation import EVALUATIONS
from relvae.data.datasets import Dataset
from relvae.evaluation.base import Evaluation
from relvae.evaluation.own import OwnEvaluation
from relvae.metrics import (
    HIGH,
    LEAD,
    LEAD_MARGIN,
    LOSSES,
    LOW,
    MAJORITY,
    METRICS,
    PAIR_AUROC,
    REFERENCE,
    UNTAUGHT_ACCURACY,
    built_in,
    family,
)
from relvae.parsing.documents import FieldError
from relvae.prediction.grades import are_grades
from relvae.prediction.scores import probe_metrics

BUILT_IN: dict[str, Evaluation] = {
    name: importlib.import_module(f"relvae.evaluation.{name}").EVALUATION for name in EVALUATIONS
}
OBJECTIVES = (
    "zero_shot_f1",
    "probe_kappa",
    "probe_accuracy",
    "probe_spearman",
    "probe_r2",
    "relation_accuracy",
    "rpm_accuracy",
)
SUFFIXES = ("_std", "_ci95")  # Added to a metric's name for its spread over replicas, and over seeds.


def evaluation(name: str) -> Evaluation:
    return BUILT_IN.get(name) or OwnEvaluation(name)


def default_objective(measured: Sequence[str], config: RunConfig, dataset: Dataset) -> str:
    """Of the metrics that a sweep's runs will have, the one that says most about their use."""
    if dataset.has_transfer_sets and PAIR_AUROC in measured:
        return PAIR_AUROC
    if UNTAUGHT_ACCURACY in measured:
        return UNTAUGHT_ACCURACY
    for name in ("probe_average_precision", "probe_mae"):  # Those of tags, and of a measurement.
        if name in measured and not dataset.classes:
            return name
    has_stated_grades = dataset.is_order_stated and len(dataset.classes) > 2
    for wanted in OBJECTIVES:
        # Classes may have numbers without being grades. An order that the config states is believed.
        if wanted == "probe_kappa" and not (has_stated_grades or are_grades(dataset)):
            continue
        for name in measured:
            if family(name) == wanted and (name == wanted or wanted != "probe_spearman"):
                return name
    return "reconstruction"


def in_order(metrics: list[str]) -> list[str]:
    """The metrics sorted: the user's own first, then the built-in ones in their usual order."""
    places = {name: place for place, name in enumerate(METRICS)}
    return sorted(metrics, key=lambda name: places.get(family(name), -1))


def measured(config: RunConfig, dataset: Dataset) -> list[str]:
    """Every metric that a run of this config will have, without its split. It tries the user's own evaluations."""
    if dataset.is_cross_validated and not dataset.folds:
        return []
    names = [name for name in LOSSES if config.context or name != "relation_loss"]
    for path in config.evaluations:
        for name in _gives(path, config, dataset):
            if path not in BUILT_IN:
                _check_clash(path, name, names)
            names.append(name)
    return in_order(names)


def _gives(path: str, config: RunConfig, dataset: Dataset) -> list[str]:
    """An evaluation's validation metrics. With folds, the predictor's are pooled, and any other needs one fold."""
    judge = evaluation(path)
    if not (dataset.is_cross_validated and judge.needs_folds(dataset)):
        return judge.gives(config, dataset)
    if path not in BUILT_IN:
        return judge.gives(config, dataset.folds[0])
    of_folds = {name for fold in dataset.folds if judge.supports(config, fold) for name in judge.gives(config, fold)}
    return [name for name in judge.gives(config, dataset) if name in of_folds or name in probe_metrics(dataset)]


def _are_confusable(a: str, b: str) -> bool:
    """Whether two metrics' names are the same, or would be with a suffix that relvae adds."""
    shorter, longer = sorted((a, b), key=len)
    return any(longer == shorter + suffix for suffix in ("", *SUFFIXES))


def _check_clash(path: str, name: str, earlier: list[str]) -> None:
    for other in (*METRICS, "mi", "mask", REFERENCE, MAJORITY, LEAD, LEAD_MARGIN, LOW, HIGH, *earlier):
        compared = name if other in earlier else family(name)
        if _are_confusable(compared.lower(), other.lower()):
            whose = "another of your metrics" if other in earlier and not built_in(other) else "the built-in"
            raise FieldError(("evaluations",), f"'{name}' of {path} clashes with {whose} '{other}'. Rename it.")
