"""Draws the batches of a split, a block of steps at a time."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.hardware import on_device
from relvae.engine.randomness import send, stream
from relvae.sampling.batch import Batch, Triples, Views
from relvae.sampling.lessons import lessons
from relvae.sampling.triples import block_steps
from relvae.sampling.warps import draw_warps

RESERVED_SHARE = 0.5  # Of a batch, for the images that scarce labels, factors and pairs need.
FEWEST_PLACES = 4


class Batches:
    """The batches of one split, as a function of the seed and the block's number.

    A batch starts with the places that are reserved for scarce lessons. The rest go through all images in turn.
    `stored` has the split's inputs on the device, padded if they are shifted. Only training shifts them. A fold's
    has those of all folds, so that they share one gradient graph, but its batches point only at its own.
    """

    def __init__(self, config: RunConfig, dataset: Dataset, split: str, device: torch.device) -> None:
        self.config = config
        self.split = split
        self.device = device
        self.shape = dataset.shape
        self.shift = config.shift if split == "train" else 0
        inputs = dataset.splits[split].inputs
        values = inputs.values
        labels = dataset.splits[split].labels
        if self.shift:
            margins = [(0, 0), (0, 0), (self.shift, self.shift), (self.shift, self.shift)]
            values = np.pad(values, margins)
        self.stored = on_device(values, device)
        self._count = len(inputs)
        self._rows = None if inputs.selection is None else on_device(inputs.selection, device)
        self.size = min(config.batch_size, self._count)
        self.steps = block_steps(self.size)
        self.lessons = lessons(config, dataset, split, device)
        if config.has_views:
            is_withheld = np.isin(labels, dataset.withheld(config))
            self._shown_labels = on_device(np.where(is_withheld, -1, labels), device)
        self._last_epochs: dict[int, tuple[int, Tensor]] = {}

    @property
    def reserves_places(self) -> bool:
        return any(lesson.is_scarce for lesson in self.lessons)

    def draw(self, seed: int, block: int) -> Batch:
        random = stream(seed, self.split, "block", block)
        reserved, places = self._reserved(random)
        free_places = max(1, self.size - sum(map(len, places)))
        others = self.in_turn(seed, block, free_places)
        indices = torch.cat([*reserved, others], dim=1)
        steps, size = indices.shape
        noise = torch.randn(steps, size, self.config.latent_size, generator=random)
        corners = torch.randint(2 * self.shift + 1, (steps, 2, size), generator=random)
        return Batch(
            indices if self._rows is None else self._rows[indices],
            send(noise, self.device),
            self._triples(indices, places, random) if self.lessons else None,
            self._views(indices, seed, block) if self.config.has_views else None,
            send(corners, self.device) if self.shift else None,
        )

    @cached_property
    def fixed(self) -> Batch:
        """A block for measuring the losses, which is the same at every step and for every seed."""
        return self.draw(-1, 0)

    def in_turn(self, seed: int, block: int, size: int) -> Tensor:
        """A block's indices, which go through all images. An epoch drops its short last batch, so none repeats."""
        per_epoch = self._count // size
        first, offset = divmod(block * self.steps, per_epoch)
        last = first + (offset + self.steps - 1) // per_epoch
        parts = []
        for epoch in range(first, last + 1):
            batches = self._order(seed, epoch)[: per_epoch * size].view(per_epoch, size)
            start = offset if epoch == first else 0
            parts.append(batches[start : start + self.steps])
        return send(torch.cat(parts)[: self.steps], self.device)

    def _order(self, seed: int, epoch: int) -> Tensor:
        """An epoch's permutation. It is kept, since one of a large dataset serves many blocks."""
        if seed not in self._last_epochs or self._last_epochs[seed][0] != epoch:
            random = stream(seed, self.split, "epoch", epoch)
            self._last_epochs[seed] = epoch, torch.randperm(self._count, generator=random)
        return self._last_epochs[seed][1]

    def _reserved(self, random: torch.Generator) -> tuple[list[Tensor], list[range]]:
        """The images of the scarce lessons, and every lesson's places in the batch."""
        scarce = sum(lesson.is_scarce for lesson in self.lessons)
        images = []
        places = []
        start = 0
        for lesson in self.lessons:
            end = start
            if lesson.is_scarce:
                share = max(FEWEST_PLACES, int(RESERVED_SHARE * self.size) // scarce)
                images.append(lesson.draw_images(self.steps, share, random))
                end += images[-1].shape[1]
            places.append(range(start, end))
            start = end
        return images, places

    def _triples(self, indices: Tensor, places: list[range], random: torch.Generator) -> Triples:
        """All lessons' triples. Each relation has the same weight in all, which its lessons share."""
        columns = [column for lesson in self.lessons for column in lesson.columns]
        relations = len(self.config.context)
        drawn = []
        for lesson, reserved in zip(self.lessons, places, strict=True):
            share = len(lesson.columns) / relations
            wanted = share * self.config.triples_per_image * self.size
            count = 2 * max(1, round(wanted / 2))  # As many true triples as false ones.
            triples = lesson.draw_triples(indices, reserved, count, random)
            weights = triples.weights.new_zeros(*triples.weights.shape[:2], relations)
            for place, column in enumerate(lesson.columns):
                weights[..., column] = share / columns.count(column) * triples.weights[..., place]
            drawn.append(triples._replace(weights=weights))
        pairs, truth, all_weights = zip(*drawn, strict=True)
        return Triples(torch.cat(pairs, dim=2), torch.cat(truth, dim=1), torch.cat(all_weights, dim=1))

    def _views(self, indices: Tensor, seed: int, block: int) -> Views:
        random = stream(seed, self.split, "warps", block)
        steps, size = indices.shape
        warps = draw_warps(self.config, steps, size, self.shape[2] / self.shape[1], random)
        return Views(send(warps, self.device), self._shown_labels[indices])
