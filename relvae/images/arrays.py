"""Images in arrays, in memory or in a file. They are converted a few at a time, so no second copy is ever held."""

import hashlib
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
from relvae.images import copies, pixels
from relvae.images.base import Decoded, Images, Reader, Shape
from relvae.images.pixels import Extremes, Scale
from relvae.progress import Progress

CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Array:
    """An array that need not be in memory. `pieces(n)` gives it n rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Callable[[int], Iterator[np.ndarray]]

    @classmethod
    def in_memory(cls, array: np.ndarray) -> "Array":
        def pieces(rows: int) -> Iterator[np.ndarray]:
            for start in range(0, len(array), rows):
                yield array[start : start + rows]

        return cls(array.shape, array.dtype, pieces)

    @classmethod
    def in_file(cls, name: str, opener: Callable[[], AbstractContextManager[IO[bytes]]]) -> "Array":
        """An .npy, of which only the header is read now. Nothing is ever unpickled."""

        def pieces(rows: int) -> Iterator[np.ndarray]:
            with reading(name), opener() as file:
                _header(file)
                step = shape[0] if by_columns else rows  # No row is whole before the file's end.
                row_bytes = math.prod(shape[1:]) * dtype.itemsize
                needed = 2 * step * row_bytes
                if needed > memory.free():
                    raise ValueError(f"a part that cannot be split needs {memory.in_words(needed)} of memory")
                for start in range(0, shape[0], step):
                    part = (min(step, shape[0] - start), *shape[1:])
                    values = np.frombuffer(file.read(part[0] * row_bytes), dtype)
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


def standing_in(features: Array) -> Images:
    """Features as images of one row, for a source that has no others by which to count and compare its rows."""
    count, width = features.shape
    return ArrayImages(
        Array((count, 1, width), features.dtype, lambda n: (part[:, None] for part in features.pieces(n)))
    )


class ArrayImages(Images):
    """The images of one or more arrays, one after the other. `shape` is their (C, H, W), if that is known."""

    def __init__(self, *arrays: Array, shape: Sequence[int] = ()) -> None:
        self.arrays = arrays
        self.dtype = arrays[0].dtype
        for array in arrays:
            if array.dtype.kind not in "buif" or not math.prod(array.shape):
                raise InputError(f"images must be a non-empty array of numbers, not {array.dtype} {array.shape}.")
            if (array.shape[1:], array.dtype) != (arrays[0].shape[1:], self.dtype):
                raise InputError(
                    f"some images are {self.dtype} {arrays[0].shape[1:]} and others {array.dtype} {array.shape[1:]}. "
                    "Save them alike."
                )
        self._digests: list[bytes] | None = None
        self._axes = pixels.image_axes(arrays[0].shape, shape)
        self._shape = tuple((*arrays[0].shape, 1)[axis] for axis in self._axes[1:])

    def __len__(self) -> int:
        return sum(array.shape[0] for array in self.arrays)

    def shape(self, alpha: bool | None, progress: Progress) -> Shape:
        channels, height, width = self._shape
        return Scale(alpha=bool(alpha)).bands_of(channels), height, width

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The wanted images, with channels first, and their places among `rows`."""
        places = np.full(len(self), -1)
        start = 0
        places[rows] = np.arange(len(rows))
        for array in self.arrays:
            for piece in array.pieces(max(1, CHUNK_VALUES // math.prod(self._shape))):
                piece_places = places[start : start + len(piece)]
                start += len(piece)
                wanted = piece_places >= 0
                if wanted.any():
                    chunk = piece[wanted] if piece.ndim == 4 else piece[wanted][..., None]
                    yield chunk.transpose(self._axes), piece_places[wanted]

    def extremes(self, rows: np.ndarray, alpha: bool, progress: Progress) -> list[Extremes]:
        if self.dtype in (np.uint8, bool):
            return []
        lows, highs = np.empty((2, len(rows)))
        for chunk, places in self._chunks(rows):
            lows[places] = chunk.min(axis=(1, 2, 3))
            highs[places] = chunk.max(axis=(1, 2, 3))
        return [Extremes(lows, highs, self.dtype)]

    def choose_scale(self, rows: np.ndarray, alpha: bool | None, progress: Progress, most: int | None = None) -> Scale:
        """Unless `alpha` says so, a last channel is transparency only if it is opaque throughout."""
        extremes = self.extremes(rows, bool(alpha), progress)
        if extremes:
            scale = pixels.scale_for(extremes[0])
        else:
            are_masks = all(chunk.max() <= 1 for chunk, _ in self._chunks(rows))
            scale = Scale(0.0, 1.0 if are_masks else 255.0)
        is_binary = scale.trained_on != "floats" and (scale.black, scale.white) == (0, 1)
        scale = replace(scale, binary=is_binary, alpha=alpha is not False)
        if not scale.has_alpha(self._shape[0]):
            return scale
        images = (scale.to_bytes(chunk) for chunk, _ in self._chunks(rows))
        if alpha is None:
            return replace(scale, alpha=all(chunk[:, -1].min() == 255 for chunk in images))
        hiding: set[int] = set()
        transparent = False
        for chunk in images:
            hiding |= pixels.grounds_that_hide(chunk)
            transparent = transparent or bool(chunk[:, -1].min() < 255)
        return replace(scale, ground=pixels.ground_for(hiding), transparent=transparent)

    def digests(self, rows: np.ndarray, progress: Progress) -> list[bytes]:
        if self._digests is None:
            kind = repr((self._shape, self.dtype.str)).encode()
            chunks = self._chunks(np.arange(len(self)))
            self._digests = [hashlib.sha256(kind + image.tobytes()).digest() for chunk, _ in chunks for image in chunk]
        return [self._digests[row] for row in rows]

    def readers(self, rows: np.ndarray, scale: Scale, least_side: int | None = None) -> Iterator[tuple[int, Reader]]:
        for chunk, places in self._chunks(rows):
            for place, image in zip(places.tolist(), scale.flattened(scale.to_bytes(chunk)), strict=True):
                yield place, image.view

    def decode(
        self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress, draft: bool = False
    ) -> Decoded:
        """The images, without fingerprints: in arrays, equal values have equal digests."""
        images = np.empty((len(rows), self.shape(scale.alpha, progress)[0], *size), np.uint8)
        has_sketches = copies.can_be_sketched(self.shape(scale.alpha, progress))
        sketches = copies.blank_sketches(len(rows))
        if has_sketches:
            sketches = sketches.copy()
        count = 0
        with progress.counting("reading images", len(rows)) as done:
            for values, places in self._chunks(rows):
                chunk = scale.flattened(scale.to_bytes(values))
                if chunk.shape[2:] == tuple(size):
                    images[places] = chunk
                else:
                    images[places] = [pixels.resize(image, size) for image in chunk]
                if has_sketches:
                    sketches[places] = [copies.sketch(image) for image in chunk]
                count += len(places)
                done(count)
        return Decoded(images, None, sketches)
