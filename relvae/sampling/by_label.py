"""Drawing random images, and pairs of them, by label."""

from collections.abc import Sequence

import torch
from torch import Tensor


class ImagesByLabel:
    """Draws, for each label asked, the index of a random image that has it. It works on the CPU."""

    def __init__(self, labels: Tensor) -> None:
        labels = labels.cpu()
        self.order = labels.argsort(stable=True)
        self.counts = labels.bincount()
        self.starts = self.counts.cumsum(0) - self.counts

    def draw(self, labels: Tensor, random: torch.Generator, avoid: Tensor | None = None) -> Tensor:
        """A random image for each label. With `avoid`, it is never the image at the same place in that."""
        counts = self.counts[labels]
        number = torch.randint(2**40, labels.shape, generator=random)
        position = number % counts
        picked = self.order[self.starts[labels] + position]
        if avoid is None:
            return picked
        offset = 1 + (number // counts) % (counts - 1).clamp(min=1)  # Never 0, so it is another image.
        other = (position + offset) % counts
        return picked.where(picked != avoid, self.order[self.starts[labels] + other])


def draw_pairs(
    images: ImagesByLabel, classes: Sequence[int], count: int, random: torch.Generator, others: Sequence[int] = ()
) -> Tensor:
    """Indices (2, count) of two different images within `classes`: even pairs unequal, odd ones equal.

    The second image of an unequal pair may also be of the `others`.
    """
    size = len(classes) + len(others)
    first = torch.randint(len(classes), (count,), generator=random)
    offset = torch.randint(1, size, (count,), generator=random)
    offset[1::2] = 0
    labels = torch.tensor([*classes, *others])
    left = images.draw(labels[first], random)
    right = images.draw(labels[(first + offset) % size], random, avoid=left)
    return torch.stack([left, right])
