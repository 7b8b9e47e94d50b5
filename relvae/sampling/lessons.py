"""How each relation of a context is taught: from the label, from a factor, or from judged pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Factor
from relvae.engine.hardware import on_device
from relvae.engine.randomness import send
from relvae.errors import InputError, suggest
from relvae.extensions import is_import_path
from relvae.relations import MEANINGFUL, PREDICATES, FactorKind, split_relation
from relvae.sampling.triples import allowed_pairs, draw_triples, truth_table

PLENTIFUL = 0.5  # If this share of the images has a value, a random batch has enough of them.


def factor_of(relation: str, dataset: Dataset) -> Factor | None:
    """None for a relation on the label."""
    _, name = split_relation(relation)
    return dataset.factor(name) if name else None


def check_relation(relation: str, config: RunConfig, dataset: Dataset) -> None:
    """Raises an `InputError` unless the training images can teach it."""
    train, (predicate, on) = dataset.splits["train"], split_relation(relation)
    if judged := dataset.judged(relation):
        for truth in (True, False):
            if not (train.pairs[judged].true == truth).any():
                fix = "Judge more pairs" if truth else "Add rows with `true` no or, if it is an order, name it Gr"
                raise InputError(f"{relation} has no {str(truth).lower()} pair of two training images. {fix}.")
        return
    if predicate not in PREDICATES and not is_import_path(predicate):
        raise InputError(f"'{relation}' is unknown: {suggest(relation, [*train.pairs, *PREDICATES])}")
    if on is None:
        _check_label(relation, dataset)
    elif (factor := dataset.factor(on)) is None:
        raise InputError(f"{relation} is on '{on}', which is not among the factors. Add it to `factors`.")
    elif predicate not in MEANINGFUL[factor.kind]:
        raise InputError(f"{relation} has no meaning: {_why_not(factor)}")
    factor = factor_of(relation, dataset)
    if factor is None or factor.levels:
        values = train.values(factor)
        levels = len(factor.levels if factor else dataset.classes)
        sizes = torch.tensor(np.bincount(values[~np.isnan(values)].astype(int), minlength=levels))
        exist = sizes[:, None] * sizes - sizes.diag() > 0
        allowed = allowed_pairs([predicate], levels, [] if factor else dataset.withheld(config))[0]
        if not (allowed & exist).flatten(1).any(1).all():
            raise InputError(
                f"{relation} needs both true and false pairs among the {int(sizes.sum())} training labels."
            )
    elif len(np.unique(values := train.values(factor)[~np.isnan(train.values(factor))])) < 2:
        raise InputError(f"{relation} needs two training images with different values, and {len(values)} have any.")


def _why_not(factor: Factor) -> str:
    if factor.kind is FactorKind.CONTINUOUS:
        return (
            f"{factor.name} is continuous, so no value equals or follows another. Use Gr or Ls or, if its values "
            f"are steps, write {factor.name}=ordered in `factors`."
        )
    return (
        f"{factor.name} has categories, which have no order. Use Eq, or give the order in `factors`, lowest first: "
        f"{factor.name}={'<'.join(map(str, factor.levels[:10]))}"
    )


def _check_label(relation: str, dataset: Dataset) -> None:
    classes = len(dataset.classes)
    if not classes:
        raise InputError(f"{relation} is taught from labels, and no image has one. Set `label`, or give `pairs`.")
    if relation != "Eq":
        check_order(dataset, f"class order decides {relation}", "If they have none, use context: [Eq]")
    try:
        table = truth_table(relation, classes)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{relation} must work on two label tensors, but: {error!r}") from error
    if table.shape != (classes, classes) or table.dtype != torch.bool:
        raise InputError(f"{relation} must return a boolean tensor shaped like its arguments.")


def check_order(dataset: Dataset, why: str, otherwise: str) -> None:
    if not dataset.ordered:
        raise InputError(
            f"{why}, and these names are not all numbers. State it, lowest first: "
            f"classes: [{', '.join(map(str, dataset.classes))}]. {otherwise}."
        )


class Lesson(ABC):
    """Some relations of the context, at `columns` of it, with what teaches them in one split.

    If `is_scarce`, a random batch would have too few of its images, so it is given places of its own in each.
    """

    columns: list[int]
    is_scarce: bool

    @abstractmethod
    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        """Indices (steps, about `places`)."""

    @abstractmethod
    def draw_triples(self, indices: Tensor, own: range, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """About `count` for each batch of `indices`, as `triples.draw_triples` gives them. `own` are its places."""


class FromValues(Lesson):
    """Relations on the label or on one factor, between any two images of a batch that have a value."""

    def __init__(
        self, columns: list[int], predicates: Sequence[str], values: Tensor, levels: int, withheld: Sequence[int]
    ) -> None:
        """A continuous factor has no `levels`."""
        self.columns, self.predicates, self.values, self.levels = columns, predicates, values, levels
        self.withheld, self.known = withheld, (~values.isnan()).nonzero()[:, 0]
        self.is_scarce = 0 < len(self.known) < PLENTIFUL * len(values)
        self._allowed: Tensor | None = None

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        """Runs of a random order, so that no batch has one twice."""
        count, device = len(self.known), self.known.device
        order = self.known[send(torch.randperm(count, generator=random), device)]
        starts = send(torch.randint(count, (steps, 1), generator=random), device)
        return order[(starts + torch.arange(min(places, count), device=device)) % count]

    def draw_triples(self, indices: Tensor, own: range, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        values, levels = self.values[indices], self.levels or indices.shape[1]
        # An order needs only ranks, and a batch has few of those.
        labels = values if self.levels else (values[:, :, None] > values[:, None]).sum(dim=2)
        if self._allowed is None:
            allowed = allowed_pairs(self.predicates, levels, self.withheld)
            self._allowed = torch.nn.functional.pad(allowed, [0, 1, 0, 1]).to(indices.device)  # A level for unknown.
        return draw_triples(labels.where(~values.isnan(), levels).long(), self._allowed, count, random)


class FromPairs(Lesson):
    """A judged relation. Its places in a batch hold a false pair and a true one in turn."""

    is_scarce = True

    def __init__(self, column: int, false: Tensor, true: Tensor) -> None:
        """`false` and `true` are indices (pairs, 2). Outside training, either may be empty."""
        self.columns, self.sides = [column], (false, true)

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        drawn = []
        for side in self.sides:
            pairs = side if len(side) else side.new_zeros(1, 2)
            drawn.append(pairs[send(torch.randint(len(pairs), (steps, places // 4), generator=random), side.device)])
        return torch.cat(drawn, dim=2).flatten(1)

    def draw_triples(self, indices: Tensor, own: range, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        pairs = torch.arange(own.start, own.stop, device=indices.device).view(-1, 2).t()
        weights = torch.tensor([min(1.0, len(side)) for side in self.sides]).repeat(len(own) // 4)
        weights = send(weights / weights.sum().clamp(min=1), indices.device)
        return pairs.expand(len(indices), -1, -1), weights[:, None].expand(len(indices), -1, -1)


def lessons(config: RunConfig, dataset: Dataset, name: str, device: torch.device) -> list[Lesson]:
    split, first = dataset.splits[name], dataset.first_index(name)
    found: list[Lesson] = []
    by_factor: dict[Factor | None, list[int]] = {}
    for column, relation in enumerate(config.context):
        if judged := dataset.judged(relation):
            pairs = split.pairs[judged]
            indices = np.stack([pairs.a, pairs.b], axis=1) - first
            sides = (indices[(indices >= 0).all(axis=1) & (pairs.true == truth)] for truth in (False, True))
            found.append(FromPairs(column, *(on_device(side, device) for side in sides)))
        else:
            by_factor.setdefault(factor_of(relation, dataset), []).append(column)
    for factor, columns in by_factor.items():
        predicates = [split_relation(config.context[column])[0] for column in columns]
        levels, withheld = (len(factor.levels), []) if factor else (len(dataset.classes), dataset.withheld(config))
        found.append(FromValues(columns, predicates, on_device(split.values(factor), device), levels, withheld))
    return found
