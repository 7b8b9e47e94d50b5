"""Images that have not been read yet: their size is known from headers, and they are read a few at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from relvae import memory
from relvae.errors import InputError
from relvae.images.pixels import Extremes, Scale
from relvae.progress import Progress

MAX_IMAGES = 10_000_000
MAX_VALUES = 4_000_000_000
BYTES_A_VALUE = 2  # The dataset, and one copy: padded for shifts, or in Ray's object store.
MAX_NAMED = 200

Shape = tuple[int, int, int]
Reader = Callable[[], np.ndarray]  # Decodes one image.


class BrokenImages(InputError):
    """Some of the images cannot be read. `causes` has a sentence for each, by its row."""

    def __init__(self, causes: Mapping[int, str]) -> None:
        super().__init__(causes)
        self.causes = causes

    def __str__(self) -> str:
        lines = list(self.causes.values())[:MAX_NAMED]
        if len(self.causes) == 1:
            return lines[0]
        if len(self.causes) > MAX_NAMED:
            lines.append(f"and {len(self.causes) - MAX_NAMED:,} more")
        return "\n  ".join([f"{len(self.causes):,} images cannot be read:", *lines])


@dataclass(frozen=True)
class Decoded:
    """Images that have been read.

    Attributes:
        images: Bytes (N, C, H, W).
        fingerprints: Hashes of each image's pixels, if the digests do not show all exact copies.
        sketches: Bytes (N, k), from which `copies.near_copies` finds those that were saved again or resized.
    """

    images: np.ndarray
    fingerprints: Sequence[bytes] | None
    sketches: np.ndarray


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
    def readers(self, rows: np.ndarray, scale: Scale, least_side: int | None = None) -> Iterator[tuple[int, Reader]]:
        """In any order, each image's place among `rows`, and a function that gives its bytes (C, H, W).

        They have their full size, unless `least_side` lets a large JPEG be decoded at a smaller one.
        """

    @abstractmethod
    def decode(
        self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress, draft: bool = False
    ) -> Decoded:
        """The images at this height and width. With `draft`, a large JPEG is not decoded at its full size."""

    def naming_all_broken(self, progress: Progress) -> AbstractContextManager[None]:
        """A block in which one file that cannot be read raises `BrokenImages`, with all such files."""
        return nullcontext()

    def checked_scale(self, stored: Scale, progress: Progress) -> Scale:
        """A model's scale, unless these images are plainly on another."""
        for extremes in self.extremes(np.arange(len(self)), stored.alpha, progress):
            stored.check(extremes)
        return stored


def check_size(count: int, shape: Sequence[int]) -> None:
    values = count * math.prod(shape)
    what = f"{count:,} images of shape {tuple(shape)}"
    fix = "Set a smaller image_size, or use fewer images."
    if values > MAX_VALUES or count > MAX_IMAGES:
        raise InputError(f"{what} are past the limit of {MAX_VALUES:,} values or {MAX_IMAGES:,} images. {fix}")
    needed = BYTES_A_VALUE * values
    free = memory.free()
    if needed > free:
        raise InputError(f"{what} need {memory.in_words(needed)} of memory, and {memory.in_words(free)} is free. {fix}")
