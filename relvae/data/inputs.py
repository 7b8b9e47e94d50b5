"""What the VAE sees of each image, and the likelihood by which it reconstructs that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from relvae.engine.hardware import on_device
from relvae.engine.randomness import CPU
from relvae.images.pixels import viewable

CHUNK = 500
RARE_ZEROS = 0.5  # A feature that is 0 in more than this share of the images is rare.

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Inputs(ABC):
    """Some images as the VAE sees them.

    Attributes:
        values: A row an image, in the form in which it is stored.
        selection: The rows of `values` that are meant, if not all. So folds share their images, and copy none.
    """

    values: np.ndarray
    selection: np.ndarray | None = field(default=None, kw_only=True)
    is_unbounded: ClassVar[bool]  # Whether the values have no range of their own.

    def __len__(self) -> int:
        return len(self.values if self.selection is None else self.selection)

    @property
    def shape(self) -> Shape:
        """The shape of one image's input."""
        return self.values.shape[1:]

    def stored(self, indices: Sequence[int] | np.ndarray | slice = slice(None)) -> np.ndarray:
        """These images, as they are stored."""
        return self.values[indices if self.selection is None else self.selection[indices]]

    def select(self, indices: np.ndarray) -> "Inputs":
        """These images, without a copy of them."""
        return replace(self, selection=indices if self.selection is None else self.selection[indices])

    def take(self, indices: Sequence[int] | np.ndarray) -> Tensor:
        """These images, as the networks take them."""
        return self.as_floats(torch.from_numpy(self.stored(indices)))

    def chunks(self, device: torch.device = CPU) -> Iterator[Tensor]:
        """All images as the networks take them, a few at a time, so that no whole copy is made."""
        for start in range(0, max(1, len(self)), CHUNK):
            yield self.as_floats(on_device(self.stored(slice(start, start + CHUNK)), device))

    @property
    def least_deviations(self) -> np.ndarray:
        """For each of an input's values, the least that standardising may divide it by."""
        return np.zeros(math.prod(self.shape))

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
        return viewable(self.stored(indices))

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

    `thumbnails` has small uint8 pictures (3, H, W), all of one size, of the images that figures may show, by row.
    """

    thumbnails: Mapping[int, np.ndarray] = field(default_factory=dict)
    is_unbounded = True

    def pictures(self, indices: Sequence[int] | np.ndarray) -> np.ndarray | None:
        rows = indices if self.selection is None else self.selection[indices]
        if len(rows) == 0 or any(row not in self.thumbnails for row in rows):
            return None
        return np.stack([self.thumbnails[row] for row in rows])

    @cached_property
    def least_deviations(self) -> np.ndarray:
        """A rectified feature that is 0 in most images gets the mean deviation of the rectified ones.

        Its own says little of how large it is when it does fire, and dividing by that would blow such an image up.
        """
        zeros = sum((chunk == 0).sum(dim=0).numpy() for chunk in self.chunks()) / len(self)
        deviations = self.moments[1].sqrt().numpy()
        is_rectified = (zeros > 0) & (deviations > 0)
        usual = deviations[is_rectified].mean() if is_rectified.any() else 0.0
        return np.where(zeros > RARE_ZEROS, usual, 0.0)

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
