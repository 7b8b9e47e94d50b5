"""What each training step is given: image indices, shifts, noise and triples."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.hardware import on_device
from relvae.engine.randomness import send, stream
from relvae.sampling.lessons import lessons
from relvae.sampling.triples import block_steps
from relvae.sampling.warps import draw_warps

RESERVED_SHARE = 0.5  # Of a batch, for the images that scarce labels, factors and pairs need.
FEWEST_PLACES = 4


class Batches:
    """The batches of one split, with their noise and triples, as a function of the seed and the block.

    A batch starts with the places that are reserved for scarce lessons. The rest go through all images in turn.
    """

    def __init__(self, config: RunConfig, dataset: Dataset, split: str, device: torch.device) -> None:
        self.config, self.split, self.device, self.shape = config, split, device, dataset.shape
        self.shift = config.shift if split == "train" else 0
        self.images = on_device(dataset.splits[split].images, device)
        if self.shift:
            mode = "replicate" if config.shift_fill == "edge" else "constant"
            self.images = nn.functional.pad(self.images, [self.shift] * 4, mode)
        self.size = min(config.batch_size, len(self.images))
        self.lessons = lessons(config, dataset, split, device)
        if config.has_views:
            labels = dataset.splits[split].labels
            self.shown_labels = on_device(np.where(np.isin(labels, dataset.withheld(config)), -1, labels), device)

    def indices(self, seed: int, block: int, size: int) -> Tensor:
        """Each epoch is a new permutation without its last, short batch: none of these batches has an image twice."""
        per_epoch, steps = len(self.images) // size, block_steps(self.size)
        first, offset = divmod(block * steps, per_epoch)
        epochs = []
        for epoch in range(first, first + (offset + steps - 1) // per_epoch + 1):
            random = stream(seed, self.split, "epoch", epoch)
            order = torch.randperm(len(self.images), generator=random)
            epochs.append(order[: per_epoch * size].view(per_epoch, size))
        return send(torch.cat(epochs)[offset : offset + steps], self.device)

    def draw(self, seed: int, block: int) -> list[Tensor]:
        random = stream(seed, self.split, "block", block)
        reserved, places = self._reserved(random)
        others = self.indices(seed, block, max(1, self.size - sum(map(len, places))))
        indices = torch.cat([*reserved, others], dim=1)
        steps, size = indices.shape
        noise = send(torch.randn(steps, size, self.config.latent_size, generator=random), self.device)
        corners = send(torch.randint(2 * self.shift + 1, (steps, 2, size), generator=random), self.device)
        return [indices, corners, noise, *self._views(indices, seed, block), *self._triples(indices, places, random)]

    def _views(self, indices: Tensor, seed: int, block: int) -> list[Tensor]:
        """Each image's warp, and its label if Eq may see that."""
        if not self.config.has_views:
            return []
        random = stream(seed, self.split, "warps", block)
        steps, size = indices.shape
        warps = draw_warps(self.config, steps, size, self.shape[2] / self.shape[1], random)
        return [send(warps, self.device), self.shown_labels[indices]]

    def _reserved(self, random: torch.Generator) -> tuple[list[Tensor], list[range]]:
        """The images of the scarce lessons, and every lesson's places in the batch."""
        scarce = sum(lesson.is_scarce for lesson in self.lessons)
        images, places, start = [], [], 0
        for lesson in self.lessons:
            end = start
            if lesson.is_scarce:
                share = max(FEWEST_PLACES, int(RESERVED_SHARE * self.size) // scarce)
                images.append(lesson.draw_images(block_steps(self.size), share, random))
                end += images[-1].shape[1]
            places.append(range(start, end))
            start = end
        return images, places

    def _triples(self, indices: Tensor, places: list[range], random: torch.Generator) -> list[Tensor]:
        """Each relation of the context has the same weight in all."""
        if not self.lessons:
            return []
        relations, all_pairs, all_weights = len(self.config.context), [], []
        for lesson, own in zip(self.lessons, places, strict=True):
            share = len(lesson.columns) / relations
            count = 2 * max(1, round(share * self.config.triples_per_image * self.size / 2))
            pairs, weights = lesson.draw_triples(indices, own, count, random)
            all_pairs.append(pairs)
            all_weights.append(weights.new_zeros(*weights.shape[:2], relations))
            all_weights[-1][..., send(torch.tensor(lesson.columns), self.device)] = share * weights
        return [torch.cat(all_pairs, dim=2), torch.cat(all_weights, dim=1)]

    @cached_property
    def fixed(self) -> list[Tensor]:
        """A block for measuring the losses, which is the same at every step and for every seed."""
        return self.draw(-1, 0)
