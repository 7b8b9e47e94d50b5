"""Arrays as a source: an .npz or an .npy, or those that a caller passes in."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from relvae import atomic
from relvae.errors import InputError
from relvae.reading.arrays import Array, ArrayImages, reading
from relvae.reading.columns import Columns
from relvae.reading.images import check_size
from relvae.reading.sources.source import Source
from relvae.reading.split_names import SPELLINGS, SPLITS

NAMES = (("images", "labels"), ("x", "y"), ("data", "target"), ("arr_0", "arr_1"))  # Of images and of their labels.
SPLIT = "the arrays' split"

Arrays = Mapping[str, np.ndarray]


def given_arrays(images: Any, labels: Any, table: Any) -> Arrays:
    """A caller's, by the names that they are saved under. Empty if they gave none."""
    if images is None:
        if labels is not None or table is not None:
            raise InputError("labels= and table= describe images=. Give that too.")
        return {}
    if table is not None and not hasattr(table, "items"):
        raise InputError("table= must be a DataFrame, or a dict of columns.")
    columns = {} if table is None else {str(name): values for name, values in table.items()}
    own = {"images": images} | ({} if labels is None else {"labels": labels})
    for name in columns:
        if name.lower() in own:
            raise InputError(f"table= has a column '{name}', which is the name of another array. Rename it.")
    return {name: _array(name, values) for name, values in (own | columns).items()}


def _array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must make one array, with items of one shape: {error}") from error
    if array.dtype != object:
        return array
    from pandas import isna

    return np.where(isna(array), "", array).astype(str)  # An .npz holds objects only by pickling them.


def save(path: Path, arrays: Arrays) -> None:
    with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def open_arrays(path: Path) -> dict[str, Array]:
    """Only their headers are read."""

    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    if path.suffix.lower() == ".npy":
        return {"images": Array.in_file(str(path), lambda: path.open("rb"))}
    with reading(path), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): Array.in_file(str(path), partial(member, name)) for name in names}


def from_memory(name: str, arrays: Arrays) -> Source:
    return from_arrays(name, {key: Array.in_memory(array) for key, array in arrays.items()})


def from_arrays(name: str, arrays: Mapping[str, Array]) -> Source:
    """Arrays such as `x_train` and `test_images` are joined in the order of the splits, and keep their split."""
    parts = _by_split(arrays)
    folded = {key.lower(): key for key in parts}
    usual = sorted((pair for pair in NAMES if pair[0] in folded), key=lambda pair: pair[1] not in folded)
    shaped = [key for key, own in parts.items() if all(len(array.shape) >= 3 for array in own.values())]
    if not usual and len(shaped) != 1:
        raise InputError(f"{name} holds {', '.join(arrays) or 'nothing'}. Save its arrays as `images` and `labels`.")
    pictures = parts.pop(folded[usual[0][0]] if usual else shaped[0])
    images = ArrayImages(*pictures.values())
    check_size(len(images), ())
    values, unusable = {}, {}
    for key, own in parts.items():
        try:
            values[key] = _column(key, own, pictures)
        except InputError as error:
            unusable[key] = str(error)
    if None not in pictures:
        names = [SPLITS[split] for split in pictures if split is not None]
        values[SPLIT] = np.repeat(names, [array.shape[0] for array in pictures.values()])
    columns = Columns(name, np.arange(len(images)), values, unusable=unusable)
    label = columns.first_of(*(pair[1] for pair in usual[:1]), "labels", "label", "y", "target")
    has_table = bool(values.keys() - {label, SPLIT})
    return Source(images, columns, label=label, split=columns.first_of(SPLIT), has_table=has_table)


def _by_split(arrays: Mapping[str, Array]) -> dict[str, dict[int | None, Array]]:
    """By their name without its split's word, and then by that split."""
    if {pair[0] for pair in NAMES} & {key.lower() for key in arrays}:
        return {key: {None: array} for key, array in arrays.items()}
    found: dict[str, dict[int | None, Array]] = {}
    for split in (*range(len(SPLITS)), None):
        for key, array in arrays.items():
            words = re.split("[-_ ]", key)
            if next((SPELLINGS[word.lower()] for word in words if word.lower() in SPELLINGS), None) == split:
                rest = "_".join(word for word in words if word.lower() not in SPELLINGS)
                found.setdefault(key if split is None else rest, {})[split] = array
    return found


def _column(name: str, parts: Mapping[int | None, Array], pictures: Mapping[int | None, Array]) -> np.ndarray:
    """A split that lacks the array has empty values."""
    pieces = []
    for split, images in pictures.items():
        count, array = images.shape[0], parts.get(split)
        if array is None:
            pieces.append(np.full(count, np.nan))
        elif array.dtype.hasobject or array.dtype.names:
            raise InputError(
                f"{name} holds Python objects, and only plain arrays are read. Save it as text or numbers."
            )
        elif array.shape not in ((count,), (count, 1)):
            raise InputError(f"there are {count} images, but {name} of shape {array.shape}. Give one value each.")
        else:
            pieces.append(array.whole().ravel())
    if not parts.keys() & pictures.keys():
        raise InputError(f"{name} is not split as the images are. Save it in the same parts.")
    return np.concatenate(pieces)
