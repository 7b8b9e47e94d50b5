"""Images in arrays, in memory or in a file. They are converted a few at a time, so no second copy is ever held."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from numpy.lib import format as npy

from relvae import memory
from relvae.errors import InputError
from relvae.progress import Progress
from relvae.reading import pixels
from relvae.reading.images import Images, Shape
from relvae.reading.pixels import Extremes, Scale

CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Array:
    """`pieces(n)` gives it n rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Callable[[int], Iterator[np.ndarray]]

    @classmethod
    def in_memory(cls, array: np.ndarray) -> "Array":
        return cls(array.shape, array.dtype, lambda n: (array[start : start + n] for start in range(0, len(array), n)))

    @classmethod
    def in_file(cls, name: str, opener: Callable[[], AbstractContextManager[IO[bytes]]]) -> "Array":
        """An .npy, of which only the header is read now. Nothing is ever unpickled."""

        def pieces(rows: int) -> Iterator[np.ndarray]:
            with reading(name), opener() as file:
                _header(file)
                step = shape[0] if by_columns else rows  # No row is whole before the file's end.
                if (needed := 2 * step * math.prod(shape[1:]) * dtype.itemsize) > memory.free():
                    raise ValueError(f"a part that cannot be split needs {memory.in_words(needed)} of memory")
                for start in range(0, shape[0], step):
                    part = (min(step, shape[0] - start), *shape[1:])
                    values = np.frombuffer(file.read(math.prod(part) * dtype.itemsize), dtype)
                    yield from cls.in_memory(values.reshape(part, order="F" if by_columns else "C")).pieces(rows)

        with reading(name), opener() as file:
            shape, by_columns, dtype = _header(file)
        return cls(shape, dtype, pieces)

    def whole(self) -> np.ndarray:
        return next(self.pieces(self.shape[0]))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return npy.read_array_header_1_0(file) if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0(file)


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {name} as plain arrays: {error}.") from error


class ArrayImages(Images):
    """The images of one or more arrays, one after the other."""

    def __init__(self, *arrays: Array) -> None:
        self.arrays, self.dtype = arrays, arrays[0].dtype
        for array in arrays:
            if array.dtype.kind not in "buif" or not math.prod(array.shape):
                raise InputError(f"images must be a non-empty array of numbers, not {array.dtype} {array.shape}.")
            self._shape = pixels.image_shape(array.shape)
            if (array.shape[1:], array.dtype) != (arrays[0].shape[1:], self.dtype):
                raise InputError(
                    f"some images are {self.dtype} {arrays[0].shape[1:]} and others {array.dtype} {array.shape[1:]}. "
                    "Save them alike."
                )
        self._are_bytes = self.dtype in (np.uint8, bool)

    def __len__(self) -> int:
        return sum(array.shape[0] for array in self.arrays)

    def shape(self, alpha: bool, progress: Progress) -> Shape:
        channels, height, width = self._shape
        return channels - 1 if Scale(alpha=alpha).has_alpha(channels) else channels, height, width

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The wanted images, with channels first, and their places among `rows`."""
        places, start = np.full(len(self), -1), 0
        places[rows] = np.arange(len(rows))
        for array in self.arrays:
            for piece in array.pieces(max(1, CHUNK_VALUES // math.prod(self._shape))):
                own, start = places[start : start + len(piece)], start + len(piece)
                if (wanted := own >= 0).any():
                    yield pixels.channels_first(piece[wanted]), own[wanted]

    def extremes(self, rows: np.ndarray | None = None) -> Extremes:
        rows = np.arange(len(self)) if rows is None else rows
        lows, highs = np.empty((2, len(rows)))
        for chunk, places in self._chunks(rows):
            lows[places], highs[places] = chunk.min(axis=(1, 2, 3)), chunk.max(axis=(1, 2, 3))
        return Extremes(lows, highs, self.dtype.kind != "f")

    def choose_scale(self, rows: np.ndarray, alpha: bool, progress: Progress) -> Scale:
        extremes = self.extremes(rows)
        if self._are_bytes:
            black, white = 0.0, 1.0 if extremes.highs.max() <= 1 else 255.0
        else:
            black, white = pixels.black_and_white(extremes)
        scale = Scale(black, white, binary=extremes.whole and (black, white) == (0, 1), alpha=alpha)
        if not scale.has_alpha(self._shape[0]):
            return scale
        hiding, opaque = set(), True
        for chunk, _ in self._chunks(rows):
            images = scale.to_bytes(chunk)
            hiding |= pixels.grounds_that_hide(images)
            opaque = opaque and images[:, -1].min() == 255
        if not opaque:
            pixels.warn_of_alpha()
        return replace(scale, ground=pixels.ground_for(hiding))

    def adapt_scale(self, stored: Scale | None, progress: Progress) -> Scale:
        extremes = self.extremes()
        low, high = extremes.lows.min(), extremes.highs.max()
        if stored and self._are_bytes:
            return replace(stored, binary=stored.binary and high <= 1)
        if stored:
            return pixels.adapted(stored, extremes)
        if not (low >= 0 and (high <= 255 or self.dtype == np.uint16)):
            raise InputError(f"image values run from {low:g} to {high:g}. Scale them to 0 to 1, or to 0 to 255.")
        return Scale(0, next(white for white in (1, 255, 65535) if high <= white), binary=high <= 1, ground=None)

    def read(self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress) -> np.ndarray:
        images, count = np.empty((len(rows), self.shape(scale.alpha, progress)[0], *size), np.uint8), 0
        with progress.counting("reading images", len(rows)) as done:
            for chunk, places in self._chunks(rows):
                chunk = scale.flattened(scale.to_bytes(chunk))
                images[places] = chunk if chunk.shape[2:] == tuple(size) else [pixels.resize(i, size) for i in chunk]
                done(count := count + len(places))
        return images
