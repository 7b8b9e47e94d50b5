"""Images that have not been read yet: their size is known from headers, and they are read a few at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from relvae import memory
from relvae.errors import InputError
from relvae.progress import Progress
from relvae.reading.pixels import Scale

MAX_IMAGES = 10_000_000
MAX_VALUES = 4_000_000_000
BYTES_A_VALUE = 2  # The dataset, and one copy: padded for shifts, or in Ray's object store.

Shape = tuple[int, int, int]


class Images(ABC):
    """In each method, `rows` are positions among these images."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def shape(self, alpha: bool, progress: Progress) -> Shape:
        """The most channels that the images will have, and their commonest height and width."""

    @abstractmethod
    def choose_scale(self, rows: np.ndarray, alpha: bool, progress: Progress) -> Scale: ...

    @abstractmethod
    def adapt_scale(self, stored: Scale | None, progress: Progress) -> Scale:
        """The scale with which a run that stored this one, or none, encodes these images."""

    @abstractmethod
    def read(self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress) -> np.ndarray:
        """Bytes (rows, C, *size)."""


def check_size(count: int, shape: Sequence[int]) -> None:
    values, what = count * math.prod(shape), f"{count:,} images of shape {tuple(shape)}"
    fix = "Set a smaller image_size, or use fewer images."
    if values > MAX_VALUES or count > MAX_IMAGES:
        raise InputError(f"{what} are past the limit of {MAX_VALUES:,} values or {MAX_IMAGES:,} images. {fix}")
    if (needed := BYTES_A_VALUE * values) > (free := memory.free()):
        raise InputError(f"{what} need {memory.in_words(needed)} of memory, and {memory.in_words(free)} is free. {fix}")
