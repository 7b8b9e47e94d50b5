"""The evaluations and their metrics, by name."""

import importlib
from collections.abc import Sequence

from relvae.config import RunConfig
from relvae.config.evaluation import EVALUATIONS
from relvae.data.datasets import Dataset
from relvae.evaluation.base import Evaluation
from relvae.evaluation.own import OwnEvaluation
from relvae.metrics import LEAD, LEAD_MARGIN, LOSSES, MAJORITY, METRICS, REFERENCE, built_in, family
from relvae.parsing.documents import FieldError
from relvae.prediction.guessing import are_grades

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
    for wanted in OBJECTIVES:
        # Classes may have numbers without being grades. An order that the config states is believed.
        if wanted == "probe_kappa" and not (len(config.classes) > 2 or are_grades(dataset)):
            continue
        for name in measured:
            if family(name) == wanted:
                return name
    return "reconstruction"


def in_order(metrics: list[str]) -> list[str]:
    """The metrics sorted: the user's own first, then the built-in ones in their usual order."""
    places = {name: place for place, name in enumerate(METRICS)}
    return sorted(metrics, key=lambda name: places.get(family(name), -1))


def measured(config: RunConfig, dataset: Dataset) -> list[str]:
    """Every metric that a run of this config will have, without its split. It tries the user's own evaluations."""
    names = [name for name in LOSSES if config.context or name != "relation_loss"]
    for path in config.evaluations:
        for name in evaluation(path).gives(config, dataset):
            if path not in BUILT_IN:
                _check_clash(path, name, names)
            names.append(name)
    return in_order(names)


def _check_clash(path: str, name: str, earlier: list[str]) -> None:
    for other in (*METRICS, "mi", "mask", REFERENCE, MAJORITY, LEAD, LEAD_MARGIN, *earlier):
        a, b = (family(name) if other not in earlier else name).lower(), other.lower()
        if a == b or any(a == b + suffix or b == a + suffix for suffix in SUFFIXES):
            whose = "another of your metrics" if other in earlier and not built_in(other) else "the built-in"
            raise FieldError(("evaluations",), f"'{name}' of {path} clashes with {whose} '{other}'. Rename it.")
