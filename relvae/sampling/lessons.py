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
from relvae.prediction.guessing import guess_labels
from relvae.relations import Relation
from relvae.sampling.batch import Triples
from relvae.sampling.sources import sources
from relvae.sampling.triples import allowed_pairs, draw_triples

PLENTIFUL = 0.5  # If this share of the images has a value, a random batch has enough of them.

_guesses: dict[object, np.ndarray] = {}


class Lesson(ABC):
    """Some relations of the context, at `columns` of it, with what teaches them in one split.

    If `is_scarce`, a random batch would have too few of its images, so it is given places of its own in each.
    """

    columns: list[int]
    is_scarce: bool

    @abstractmethod
    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        """The images for its reserved places, as indices (steps, about `places`)."""

    @abstractmethod
    def draw_triples(self, indices: Tensor, reserved: range, count: int, random: torch.Generator) -> Triples:
        """About `count` triples for each batch of `indices`, in which `reserved` are its places."""


class FromValues(Lesson):
    """Relations on the label or on one factor, between any two images of a batch that have a value."""

    def __init__(
        self, columns: list[int], relations: Sequence[Relation], values: Tensor, levels: int, withheld: Sequence[int]
    ) -> None:
        """Take each image's value, or NaN. For a continuous factor, `levels` is 0."""
        self.columns, self.relations, self.values, self.levels = columns, relations, values, levels
        self.withheld, self.known = withheld, (~values.isnan()).nonzero()[:, 0]
        self.is_scarce = 0 < len(self.known) < PLENTIFUL * len(values)
        self._allowed: Tensor | None = None

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        """Images that have a value, as runs of a random order, so that no batch has one twice."""
        count, device = len(self.known), self.known.device
        order = self.known[send(torch.randperm(count, generator=random), device)]
        starts = send(torch.randint(count, (steps, 1), generator=random), device)
        return order[(starts + torch.arange(min(places, count), device=device)) % count]

    def draw_triples(self, indices: Tensor, reserved: range, count: int, random: torch.Generator) -> Triples:
        values, levels = self.values[indices], self.levels or indices.shape[1]
        # An order needs only ranks, and a batch has few of those.
        labels = values if self.levels else (values[:, :, None] > values[:, None]).sum(dim=2)
        if self._allowed is None:
            allowed = allowed_pairs(self.relations, levels, self.withheld)
            self._allowed = torch.nn.functional.pad(allowed, [0, 1, 0, 1]).to(indices.device)  # A level for unknown.
        return draw_triples(labels.where(~values.isnan(), levels).long(), self._allowed, count, random)


class FromPairs(Lesson):
    """A judged relation. Its places in a batch hold a false pair and a true one in turn."""

    is_scarce = True

    def __init__(self, column: int, false: Tensor, true: Tensor) -> None:
        """Take the false and the true pairs, as indices (pairs, 2). Outside training, either may be empty."""
        self.columns, self.sides = [column], (false, true)

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        drawn = []
        for side in self.sides:
            pairs = side if len(side) else side.new_zeros(1, 2)
            drawn.append(pairs[send(torch.randint(len(pairs), (steps, places // 4), generator=random), side.device)])
        return torch.cat(drawn, dim=2).flatten(1)

    def draw_triples(self, indices: Tensor, reserved: range, count: int, random: torch.Generator) -> Triples:
        pairs = torch.arange(reserved.start, reserved.stop, device=indices.device).view(-1, 2).t()
        weights = torch.tensor([min(1.0, len(side)) for side in self.sides]).repeat(len(reserved) // 4)
        weights = send(weights / weights.sum().clamp(min=1), indices.device)
        truth = (torch.arange(len(weights), device=indices.device) % 2).float()
        return Triples(*(part.expand(len(indices), -1, -1) for part in (pairs, truth[:, None], weights[:, None])))


def _guessed_labels(dataset: Dataset) -> np.ndarray:
    """The training labels with a guess for each unlabelled image, and NaN without one. A worker's trials share them."""
    key, train = (dataset.hash, dataset.ordered), dataset.splits["train"]
    if key not in _guesses:
        _guesses.clear()
        labels = guess_labels(train.inputs.values, train.labels, dataset.ordered)
        _guesses[key] = np.where(labels >= 0, labels, np.nan)
    return _guesses[key]


def lessons(config: RunConfig, dataset: Dataset, name: str, device: torch.device) -> list[Lesson]:
    """One lesson for each judged relation, and one for the label and for each factor that relations are on."""
    split, first = dataset.splits[name], dataset.first_index(name)
    taught: list[Lesson] = []
    by_factor: dict[Factor | None, dict[int, Relation]] = {}
    for column, source in enumerate(sources(config, dataset)):
        if source.pairs:
            pairs = split.pairs[source.pairs]
            indices = np.stack([pairs.a, pairs.b], axis=1) - first
            sides = (indices[(indices >= 0).all(axis=1) & (pairs.true == truth)] for truth in (False, True))
            taught.append(FromPairs(column, *(on_device(side, device) for side in sides)))
        if source.has_values:
            by_factor.setdefault(source.factor, {})[column] = source.relation
    for factor, relations in by_factor.items():
        levels, withheld = (len(factor.levels), []) if factor else (len(dataset.classes), dataset.withheld(config))
        is_guessed = config.guess_labels and name == "train" and factor is None
        values = on_device(_guessed_labels(dataset) if is_guessed else split.values(factor), device)
        taught.append(FromValues(list(relations), list(relations.values()), values, levels, withheld))
    return taught
