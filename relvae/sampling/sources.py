"""What teaches each relation of a context: the label, a factor, judged pairs, or both pairs and values."""

from typing import NamedTuple

import numpy as np
import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Factor
from relvae.errors import InputError, suggest
from relvae.parsing.documents import FieldError
from relvae.relations import MEANINGFUL, PREDICATES, FactorKind, Relation
from relvae.sampling.triples import allowed_pairs, truth_table


class Supervision(NamedTuple):
    """A relation of the context, with what teaches it in a dataset.

    Attributes:
        pairs: Its name among the judged pairs, if they teach it.
        has_values: Whether the images' values teach it: those of `factor`, or without one their labels.
    """

    relation: Relation
    pairs: str | None
    has_values: bool
    factor: Factor | None


def sources(config: RunConfig, dataset: Dataset) -> list[Supervision]:
    """The source of each relation of the context. Raises a `FieldError` if the training images cannot teach one."""
    withheld = dataset.withheld(config)
    resolved = []
    for relation in config.relations:
        pairs = dataset.judged(str(relation))
        problem_with_values = why_values_cannot_teach(relation, dataset, withheld)
        problem = _why_pairs_cannot_teach(relation, pairs, dataset) if pairs else problem_with_values
        if problem:
            raise FieldError(("context",), problem)
        has_values = not pairs or (config.labels_join_pairs and not problem_with_values)
        resolved.append(Supervision(relation, pairs, has_values, factor_of(relation, dataset)))
    return resolved


def factor_of(relation: Relation, dataset: Dataset) -> Factor | None:
    """The factor that a relation is on. None for one on the classes."""
    if relation.factor:
        return dataset.factor(relation.factor)
    return dataset.measurement


def _why_pairs_cannot_teach(relation: Relation, name: str, dataset: Dataset) -> str | None:
    true = dataset.splits["train"].pairs[name].true
    if not true.any():
        return f"{relation} has no true pair of two training images. Judge more pairs."
    if true.all():
        fix = "Add rows with `true` no or, if it is an order, name it Gr."
        return f"{relation} has no false pair of two training images. {fix}"
    return None


def why_values_cannot_teach(
    relation: Relation, dataset: Dataset, withheld: list[int], split: str = "train"
) -> str | None:
    """Why the split's labels or factor values give no true and false pairs of a relation. None if they do."""
    images = dataset.splits[split]
    factor = factor_of(relation, dataset)
    if not relation.has_rule:
        return f"'{relation}' is unknown: {suggest(relation, [*images.pairs, *PREDICATES])}"
    is_on_factor = relation.factor or factor
    problem = _why_not_on_factor(relation, factor) if is_on_factor else _why_not_on_label(relation, dataset)
    if problem:
        return problem
    values = images.values(factor)
    values = values[~np.isnan(values)]
    if factor and not factor.levels:
        if len(np.unique(values)) < 2:
            return f"{relation} needs two training images with different values, and {len(values)} have any."
        return None
    levels = len(factor.levels if factor else dataset.classes)
    sizes = torch.tensor(np.bincount(values.astype(int), minlength=levels))
    pair_counts = sizes[:, None] * sizes - sizes.diag()  # No image is paired with itself.
    allowed = allowed_pairs([relation], levels, [] if factor else withheld)[0]
    has_false, has_true = (allowed & (pair_counts > 0)).flatten(1).any(1)
    if not (has_false and has_true):
        return f"{relation} needs both true and false pairs among the {len(values)} training labels."
    return None


def _why_not_on_factor(relation: Relation, factor: Factor | None) -> str | None:
    if factor is None:
        return f"{relation} is on '{relation.factor}', which is not among the factors. Add it to `factors`."
    if relation.predicate in MEANINGFUL[factor.kind]:
        return None
    if factor.kind in (FactorKind.TAG, FactorKind.MEASUREMENT):
        return f"{relation} has no meaning on the {factor.kind} {factor.name}. Use Gr or Ls."
    if factor.kind.is_continuous:
        return (
            f"{relation} has no meaning: {factor.name} is continuous, so no value equals or follows another. "
            f"Use Gr or Ls or, if its values are steps, write {factor.name}=ordered in `factors`."
        )
    return (
        f"{relation} has no meaning: {factor.name} has categories, which have no order. Use Eq, or give the order "
        f"in `factors`, lowest first: {factor.name}={'<'.join(map(str, factor.levels[:10]))}"
    )


def _why_not_on_label(relation: Relation, dataset: Dataset) -> str | None:
    classes = len(dataset.classes)
    if not classes:
        return f"{relation} is taught from labels, and no image has one. Set `label`, or give `pairs`."
    if relation.predicate != "Eq" and not dataset.ordered:
        return f"class order decides {relation}, {missing_order(dataset)} If they have none, use context: [Eq]."
    try:
        table = truth_table(relation, classes)
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"{relation} must work on two label tensors, but: {error!r}"
    if table.shape != (classes, classes) or table.dtype != torch.bool:
        return f"{relation} must return a boolean tensor shaped like its arguments."
    return None


def missing_order(dataset: Dataset) -> str:
    """The end of a sentence that says what needs an order of the classes."""
    names = ", ".join(map(str, dataset.classes))
    return f"and these names are not all numbers. State it, lowest first: classes: [{names}]."
