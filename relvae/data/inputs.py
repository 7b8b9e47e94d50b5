"""What the VAE sees of each image, and the likelihood by which it reconstructs that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from relvae.engine.hardware import on_device
from relvae.engine.randomness import CPU
from relvae.reading.pixels import viewable

CHUNK = 500

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Inputs(ABC):
    """Some images as the VAE sees them. `values` has a row an image, in the form in which it is stored."""

    values: np.ndarray
    is_unbounded: ClassVar[bool]  # Whether the values have no range of their own.

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> Shape:
        """The shape of one image's input."""
        return self.values.shape[1:]

    def take(self, indices: Sequence[int] | np.ndarray) -> Tensor:
        """These images, as the networks take them."""
        return self.as_floats(torch.from_numpy(self.values[indices]))

    def chunks(self, device: torch.device = CPU) -> Iterator[Tensor]:
        """All images as the networks take them, a few at a time, so that no whole copy is made."""
        for start in range(0, max(1, len(self)), CHUNK):
            yield self.as_floats(on_device(self.values[start : start + CHUNK], device))

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean of each of an input's values, and its variance."""
        mean = torch.stack([chunk.double().sum(dim=0) for chunk in self.chunks()]).sum(dim=0) / len(self)
        squares = torch.stack([(chunk - mean).square().sum(dim=0) for chunk in self.chunks()]).sum(dim=0)
        return mean, squares / len(self)

    @abstractmethod
    def pictures(self, indices: Sequence[int] | np.ndarray) -> np.ndarray | None:
        """These images for a figure, as uint8 (N, 3, H, W). None if there is nothing to show."""

    @staticmethod
    @abstractmethod
    def as_floats(stored: Tensor) -> Tensor:
        """Rows of `values`, as the networks take them."""

    @staticmethod
    @abstractmethod
    def error(decoded: Tensor, truth: Tensor) -> Tensor:
        """Each value's negative log-likelihood, given the decoder's output, up to a constant."""

    @staticmethod
    @abstractmethod
    def expected(decoded: Tensor) -> Tensor:
        """The mean of the likelihood, which is the reconstruction."""


class Pixels(Inputs):
    """Images as uint8 (N, C, H, W). The networks take them in 0 to 1, and decode to Bernoulli logits."""

    is_unbounded = False

    def pictures(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        return viewable(self.values[indices])

    @staticmethod
    def as_floats(stored: Tensor) -> Tensor:
        return stored.float() * (1 / 255)

    @staticmethod
    def error(decoded: Tensor, truth: Tensor) -> Tensor:
        return bernoulli_error(decoded, truth)

    @staticmethod
    def expected(decoded: Tensor) -> Tensor:
        return decoded.sigmoid()


@dataclass(frozen=True)
class Features(Inputs):
    """A backbone's or the user's features as float32 (N, D), with a Gaussian likelihood of variance 1.

    `thumbnails` has small uint8 pictures (3, H, W), all of one size, of the images that figures may show.
    """

    thumbnails: Mapping[int, np.ndarray] = field(default_factory=dict)
    is_unbounded = True

    def pictures(self, indices: Sequence[int] | np.ndarray) -> np.ndarray | None:
        if len(indices) == 0 or any(index not in self.thumbnails for index in indices):
            return None
        return np.stack([self.thumbnails[index] for index in indices])

    @staticmethod
    def as_floats(stored: Tensor) -> Tensor:
        return stored

    @staticmethod
    def error(decoded: Tensor, truth: Tensor) -> Tensor:
        return 0.5 * (decoded - truth) ** 2

    @staticmethod
    def expected(decoded: Tensor) -> Tensor:
        return decoded


def kind_of(shape: Shape) -> type[Inputs]:
    """The kind of inputs that have this shape."""
    return Features if len(shape) == 1 else Pixels


def bernoulli_error(logits: Tensor, truth: Tensor) -> Tensor:
    """Binary cross-entropy. torch's own traces into three times as many operations."""
    return softplus(logits) - truth * logits
