"""Features that the user has already, as an array with a row an image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from relvae.config import DataConfig
from relvae.errors import InputError
from relvae.reading import objects
from relvae.reading.images import check_size
from relvae.reading.sources import npz


def read_features(config: DataConfig, arrays: npz.Arrays) -> np.ndarray | None:
    """The config's `features`, if it has any. `arrays` are those of its .npz, if that has not been written yet."""
    if not config.features:
        return None
    return open_features(arrays.get(npz.FEATURES, Path(config.dataset).parent / config.features))


def open_features(given: Any) -> np.ndarray:
    """An array, a tensor, an .npy or an .npz as float32 (N, D)."""
    features = _from_file(Path(given).expanduser()) if isinstance(given, str | Path) else objects.as_array(given)
    if features.ndim != 2 or features.dtype.kind not in "buif" or not features.size:
        raise InputError(
            f"features must be numbers of shape (images, features), not {features.dtype} {features.shape}."
        )
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(features, dtype=np.float32)
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise InputError(f"row {finite.argmin()} of the features has a value that is NaN or infinite. Replace it.")
    return features


def _from_file(path: Path) -> np.ndarray:
    if not path.is_file() or path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{path} is not an .npy or an .npz. Save the features with numpy.save, and give that path.")
    arrays: Mapping[str, Any] = npz.open_arrays(path)
    tables = [array for array in arrays.values() if len(array.shape) == 2 or len(arrays) == 1]
    if npz.FEATURES not in arrays and len(tables) != 1:
        raise InputError(f"{path} holds {', '.join(arrays) or 'nothing'}. Name one of its arrays `features`.")
    array = arrays[npz.FEATURES] if npz.FEATURES in arrays else tables[0]
    if array.dtype.hasobject or not (array.shape and array.shape[0]):
        raise InputError(f"{path} holds no plain array of features. Save them as numbers, with a row an image.")
    check_size(array.shape[0], (*array.shape[1:], array.dtype.itemsize))
    return np.asarray(array.whole())
