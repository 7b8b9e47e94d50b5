"""The defaults that depend on the data. A stored config holds the values that they came to."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, kind_of
from relvae.evaluation import catalogue
from relvae.extensions import is_import_path
from relvae.relations import MEANINGFUL, FactorKind, Relation
from relvae.runs.checks import check_context
from relvae.sampling.sources import factor_of, why_values_cannot_teach

# The reconstruction error is summed over an image's values. λ keeps up with those that it has beyond an MNIST digit's.
LAMBDA_A_VALUE = 0.5
MNIST_VALUES = 784
# Features are good already, so a linear model that is trained briefly, and mostly by its relations, does best on them.
FOR_FEATURES = {
    "architecture": "linear",
    "latent_size": 32,
    "initial_log_variance": -6,
    "decoder": "distance",
    "steps": 300,
    "learning_rate": 2e-3,
    "triples_per_image": 16,
}
LAMBDA_A_FEATURE = 40
LEAST_AGREEMENT = 0.7  # Of the judged pairs whose images both have a label. Unrelated ones agree on half.


def fitting(config: RunConfig, dataset: Dataset, given: Collection[str]) -> dict[str, Any]:
    """Values for those of the fields that follow the data and are not among the `given` ones."""
    fitted = of_the_split(config, dataset)

    def settle(field: str, value: Any) -> None:
        nonlocal config
        if field not in given:
            fitted[field] = value
            config = config.replace({field: value})

    values = math.prod(dataset.shape)
    on_features = kind_of(dataset.shape) is Features
    if on_features:
        for field, value in (FOR_FEATURES | {"lambda": LAMBDA_A_FEATURE * values}).items():
            settle(field, value)
    else:
        settle("lambda", config.lambda_ + LAMBDA_A_VALUE * max(0, values - MNIST_VALUES))
    settle("centre", on_features or _needs_centring(config, dataset))
    # The usual held-out classes are the built-in datasets', and views would show them to Eq all the same.
    settle("held_out", config.held_out if dataset.is_built_in and not config.has_views else ())
    usual_context = ("Eq", "Gr") if on_features else config.context
    settle("context", _context(config.source_relations or usual_context, dataset))
    # A held-out class's images would be guessed to be of others, and so reach Eq.
    settle("guess_labels", on_features and not (config.held_out or config.selection_held_out))
    settle("labels_join_pairs", _labels_agree_with_pairs(config, dataset))
    if "evaluations" not in given:
        check_context(config, dataset)
        settle("evaluations", [name for name, each in catalogue.BUILT_IN.items() if each.is_default(config, dataset)])
    return fitted


def of_the_split(config: RunConfig, dataset: Dataset) -> dict[str, Any]:
    """The fields that the config left open, and that were settled when its data was split."""
    return config.left_open(dataset.prepared.facts.request) if dataset.prepared else {}


def _needs_centring(config: RunConfig, dataset: Dataset) -> bool:
    """Whether what the images share outweighs how they differ. Where it does not, as on MNIST, centring only costs."""
    if is_import_path(config.architecture):  # The user's own network takes values in 0 to 1.
        return False
    mean, variance = dataset.splits["train"].inputs.moments
    return bool(mean.square().sum() > variance.sum())


def _context(usual: Sequence[str], dataset: Dataset) -> list[str]:
    """The relations that every fold can teach: the usual ones, one on each tag, and those of the pairs.

    If there is nothing else to learn, each factor has one too.
    """
    has_labels = dataset.classes or dataset.measurement or dataset.splits["train"].pairs
    tags = dataset.factors_of(FactorKind.TAG)
    factors = tags if tags or has_labels else dataset.factors
    taught = [*usual, *(str(Relation(MEANINGFUL[factor.kind][0], factor.name)) for factor in factors)]
    for data in (dataset, *dataset.all_folds):
        taught = [name for name in taught if not why_values_cannot_teach(Relation.parse(name), data, [])]
    return [*taught, *dataset.splits["train"].pairs]


def _labels_agree_with_pairs(config: RunConfig, dataset: Dataset) -> bool:
    """False if the training images show that the pairs were judged by something else than the labels."""
    train = dataset.splits["train"]
    agreements = []
    for relation in config.relations:
        if (name := dataset.judged(str(relation))) and not why_values_cannot_teach(relation, dataset, []):
            pairs = train.pairs[name]
            values = train.values(factor_of(relation, dataset))
            a = values[pairs.a]
            b = values[pairs.b]
            are_known = ~np.isnan(a + b)
            are_level = (a == b) & relation.is_order
            telling = are_known & ~are_level & ~pairs.tie
            agreements += (relation.holds(a, b) == pairs.true)[telling].tolist()
    return not agreements or float(np.mean(agreements)) >= LEAST_AGREEMENT
