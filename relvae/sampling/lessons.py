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
from relvae.prediction.guessing import guesses
from relvae.prediction.layers import early_weight
from relvae.relations import Relation
from relvae.sampling.batch import Triples
from relvae.sampling.sources import sources
from relvae.sampling.triples import allowed_pairs, draw_triples

PLENTIFUL = 0.5  # If this share of the images has a value, a random batch has enough of them.


class Lesson(ABC):
    """A source of training triples for some relations of the context, in one split.

    Attributes:
        columns: Those relations' positions in the context.
        is_scarce: Whether a random batch would have too few of its images. It then has reserved places in each.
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
        self.columns = columns
        self.relations = relations
        self.values = values
        self.levels = levels
        self.withheld = withheld
        self.known = (~values.isnan()).nonzero()[:, 0]
        self.is_scarce = 0 < len(self.known) < PLENTIFUL * len(values)
        self._allowed: Tensor | None = None

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        """Images that have a value, as runs of a random order, so that no batch has one twice."""
        count = len(self.known)
        device = self.known.device
        order = self.known[send(torch.randperm(count, generator=random), device)]
        starts = send(torch.randint(count, (steps, 1), generator=random), device)
        positions = starts + torch.arange(min(places, count), device=device)
        return order[positions % count]

    def draw_triples(self, indices: Tensor, reserved: range, count: int, random: torch.Generator) -> Triples:
        values = self.values[indices]
        if self.levels:
            levels = self.levels
            labels = values
        else:  # An order on a continuous factor needs only each value's rank within its batch.
            levels = indices.shape[1]
            labels = (values[:, :, None] > values[:, None]).sum(dim=2)
        if self._allowed is None:
            allowed = allowed_pairs(self.relations, levels, self.withheld)
            self._allowed = torch.nn.functional.pad(allowed, [0, 1, 0, 1]).to(indices.device)  # A level for unknown.
        labels = labels.where(~values.isnan(), levels).long()
        return draw_triples(labels, self._allowed, count, random)


class FromPairs(Lesson):
    """A judged relation. Its places in a batch hold a false pair and a true one in turn."""

    is_scarce = True

    def __init__(self, column: int, false: Tensor, true: Tensor) -> None:
        """Take the false and the true pairs, as indices (pairs, 2). Outside training, either may be empty."""
        self.columns = [column]
        self.sides = (false, true)

    def draw_images(self, steps: int, places: int, random: torch.Generator) -> Tensor:
        drawn = []
        for side in self.sides:
            pairs = side if len(side) else side.new_zeros(1, 2)
            chosen = torch.randint(len(pairs), (steps, places // 4), generator=random)
            drawn.append(pairs[send(chosen, side.device)])
        return torch.cat(drawn, dim=2).flatten(1)

    def draw_triples(self, indices: Tensor, reserved: range, count: int, random: torch.Generator) -> Triples:
        pairs = torch.arange(reserved.start, reserved.stop, device=indices.device).view(-1, 2).t()
        side_weights = torch.tensor([1.0 if len(side) else 0.0 for side in self.sides])
        weights = side_weights.repeat(len(reserved) // 4)
        weights = send(weights / weights.sum().clamp(min=1), indices.device)
        truth = (torch.arange(len(weights), device=indices.device) % 2).float()
        every_step = (len(indices), -1, -1)
        return Triples(pairs.expand(every_step), truth[:, None].expand(every_step), weights[:, None].expand(every_step))


def _with_guesses(config: RunConfig, dataset: Dataset, factor: Factor | None) -> np.ndarray:
    """The training images' values. Only labels and tags are guessed."""
    guessed = guesses(dataset, early_weight(config, dataset))
    if factor is None:
        return np.where(guessed.labels >= 0, guessed.labels, np.nan)
    return guessed.tags[factor.name].round() if factor.name in guessed.tags else dataset.splits["train"].values(factor)


def lessons(config: RunConfig, dataset: Dataset, name: str, device: torch.device) -> list[Lesson]:
    """One lesson for each judged relation, and one for the label and for each factor that relations are on."""
    split = dataset.splits[name]
    first = dataset.first_index(name)
    taught: list[Lesson] = []
    by_factor: dict[Factor | None, dict[int, Relation]] = {}
    for column, source in enumerate(sources(config, dataset)):
        if source.pairs:
            pairs = split.pairs[source.pairs]
            indices = np.stack([pairs.a, pairs.b], axis=1) - first
            is_within_split = (indices >= 0).all(axis=1)
            false = on_device(indices[is_within_split & ~pairs.true], device)
            true = on_device(indices[is_within_split & pairs.true], device)
            taught.append(FromPairs(column, false, true))
        if source.has_values:
            by_factor.setdefault(source.factor, {})[column] = source.relation
    for factor, relations in by_factor.items():
        levels = len(factor.levels if factor else dataset.classes)
        withheld = [] if factor else dataset.withheld(config)
        is_guessed = config.guess_labels and name == "train"
        values = on_device(_with_guesses(config, dataset, factor) if is_guessed else split.values(factor), device)
        taught.append(FromValues(list(relations), list(relations.values()), values, levels, withheld))
    return taught
