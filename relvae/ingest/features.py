"""Features that the user has already, as an array with a row an image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.images import objects
from relvae.images.arrays import CHUNK_VALUES, Array
from relvae.images.base import check_size
from relvae.ingest.sources import npz


def find_features(config: DataConfig, arrays: npz.Arrays) -> Array | None:
    """The config's `features`, unread. `arrays` are those of its .npz, if that has not been written yet."""
    if not config.features:
        return None
    return open_features(arrays.get(npz.FEATURES, Path(config.dataset).parent / config.features))


def in_pieces(features: Array) -> Iterator[np.ndarray]:
    """All rows as float32, a few at a time."""
    start = 0
    for piece in features.pieces(max(1, CHUNK_VALUES // features.shape[1])):
        fits_float32 = np.abs(piece.astype(float)) <= np.finfo(np.float32).max
        finite = fits_float32.all(axis=1)
        if not finite.all():
            raise InputError(f"row {start + finite.argmin()} of the features has a NaN or an infinity. Replace it.")
        start += len(piece)
        yield np.array(piece, np.float32, order="C")


def read_rows(features: Array, rows: np.ndarray) -> np.ndarray:
    """These rows as float32."""
    count, width = features.shape
    check_size(len(rows), (width, np.float32().itemsize))
    values = np.empty((len(rows), width), np.float32)
    places = np.full(count, -1)
    places[rows] = np.arange(len(rows))
    start = 0
    for piece in in_pieces(features):
        piece_places = places[start : start + len(piece)]
        start += len(piece)
        values[piece_places[piece_places >= 0]] = piece[piece_places >= 0]
    return values


def open_features(given: Any) -> Array:
    """An array, a tensor, an .npy or an .npz of shape (N, D), unread."""
    is_file = isinstance(given, str | Path)
    features = _from_file(Path(given).expanduser()) if is_file else Array.in_memory(objects.as_array(given))
    if len(features.shape) != 2 or features.dtype.kind not in "buif" or 0 in features.shape:
        raise InputError(
            f"features must be numbers of shape (images, features), not {features.dtype} {features.shape}."
        )
    return features


def _from_file(path: Path) -> Array:
    if not path.is_file() or path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{path} is not an .npy or an .npz. Save the features with numpy.save, and give that path.")
    arrays = npz.open_arrays(path)
    tables = [array for array in arrays.values() if len(array.shape) == 2 or len(arrays) == 1]
    if npz.FEATURES not in arrays and len(tables) != 1:
        raise InputError(f"{path} holds {', '.join(arrays) or 'nothing'}. Name one of its arrays `features`.")
    return arrays[npz.FEATURES] if npz.FEATURES in arrays else tables[0]
