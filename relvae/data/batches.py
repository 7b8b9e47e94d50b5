"""What each training step is given: image indices, shifts, noise and triples."""

from functools import cached_property

import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.triples import allowed_pairs, block_steps, draw_triples
from relvae.engine.hardware import on_device
from relvae.engine.randomness import stream


class Batches:
    """The batches of one split, with their noise and triples, as a function of the seed and the block."""

    def __init__(self, config: RunConfig, dataset: Dataset, split: str, device: torch.device) -> None:
        self.config, self.split, self.device, self.shape = config, split, device, dataset.shape
        self.shift = config.shift if split == "train" else 0
        self.images = on_device(dataset.splits[split].images, device)
        if self.shift:
            self.images = nn.functional.pad(self.images, [self.shift] * 4)
        self.labels = on_device(dataset.splits[split].labels, device)
        self.size = min(config.batch_size, len(self.labels))
        if config.context:
            withheld = dataset.withheld(config)
            self.allowed = allowed_pairs(config.context, len(dataset.classes), withheld).to(device)

    def indices(self, seed: int, block: int) -> Tensor:
        """Each epoch is a new permutation without its last, short batch: no batch has an image twice."""
        per_epoch, steps = len(self.labels) // self.size, block_steps(self.size)
        first, offset = divmod(block * steps, per_epoch)
        epochs = []
        for epoch in range(first, first + (offset + steps - 1) // per_epoch + 1):
            random = stream(seed, self.split, "epoch", epoch, device=self.device)
            order = torch.randperm(len(self.labels), generator=random, device=self.device)
            epochs.append(order[: per_epoch * self.size].view(per_epoch, self.size))
        return torch.cat(epochs)[offset : offset + steps]

    def draw(self, seed: int, block: int) -> list[Tensor]:
        indices = self.indices(seed, block)
        random = stream(seed, self.split, "block", block, device=self.device)
        noise = torch.randn(*indices.shape, self.config.latent_size, generator=random, device=self.device)
        corners = torch.randint(2 * self.shift + 1, (len(indices), 2, self.size), generator=random, device=self.device)
        batch = [indices, corners, noise]
        if self.config.context:
            count = self.config.triples_per_image * self.size
            batch += draw_triples(self.labels[indices], self.allowed, count, random)
        return batch

    @cached_property
    def fixed(self) -> list[Tensor]:
        """A block for measuring the losses, which is the same at every step and for every seed."""
        return self.draw(-1, 0)
