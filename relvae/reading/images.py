"""Images that have not been read yet: their size is known from headers, and they are read a few at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relvae import memory
from relvae.errors import InputError
from relvae.progress import Progress
from relvae.reading.pixels import Extremes, Scale

MAX_IMAGES = 10_000_000
MAX_VALUES = 4_000_000_000
BYTES_A_VALUE = 2  # The dataset, and one copy: padded for shifts, or in Ray's object store.

Shape = tuple[int, int, int]


class Decoded(NamedTuple):
    """Images as bytes (N, C, H, W), with their fingerprints if their digests do not show all copies."""

    images: np.ndarray
    fingerprints: Sequence[bytes] | None


class Images(ABC):
    """Some images, in files or in arrays. In each method, `rows` are positions among them.

    `alpha` says whether a second or fourth channel is transparency. With None, the images decide.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def shape(self, alpha: bool | None, progress: Progress) -> Shape:
        """The most channels that the images will have, and their commonest height and width."""

    @abstractmethod
    def choose_scale(self, rows: np.ndarray, alpha: bool | None, progress: Progress, most: int | None = None) -> Scale:
        """The scale for a run that trains on `rows`. At `most` so many files are decoded to choose a ground."""

    @abstractmethod
    def extremes(self, rows: np.ndarray, alpha: bool, progress: Progress) -> list[Extremes]:
        """The range of those images whose values are not bytes, for each type of value."""

    @abstractmethod
    def digests(self, rows: np.ndarray, progress: Progress) -> list[bytes]:
        """The SHA-256 of each image's content, found without decoding it."""

    @abstractmethod
    def readers(self, rows: np.ndarray, scale: Scale) -> Iterator[tuple[int, Callable[[], np.ndarray]]]:
        """In any order, each image's place among `rows`, and a function that gives its bytes (C, H, W) at full size."""

    @abstractmethod
    def decode(self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress) -> Decoded:
        """The images at this height and width."""

    def checked_scale(self, stored: Scale, progress: Progress) -> Scale:
        """A model's scale, unless these images are plainly on another."""
        for extremes in self.extremes(np.arange(len(self)), stored.alpha, progress):
            stored.check(extremes)
        return stored


def check_size(count: int, shape: Sequence[int]) -> None:
    values, what = count * math.prod(shape), f"{count:,} images of shape {tuple(shape)}"
    fix = "Set a smaller image_size, or use fewer images."
    if values > MAX_VALUES or count > MAX_IMAGES:
        raise InputError(f"{what} are past the limit of {MAX_VALUES:,} values or {MAX_IMAGES:,} images. {fix}")
    if (needed := BYTES_A_VALUE * values) > (free := memory.free()):
        raise InputError(f"{what} need {memory.in_words(needed)} of memory, and {memory.in_words(free)} is free. {fix}")
