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
from relvae.data.split_names import SPELLINGS, SPLITS
from relvae.errors import InputError
from relvae.images import objects, raster
from relvae.images.arrays import Array, ArrayImages, reading, standing_in
from relvae.images.base import Images, check_size
from relvae.images.files import FileImages
from relvae.ingest.columns import Columns
from relvae.ingest.sources.source import Source

NAMES = (("images", "labels"), ("x", "y"), ("data", "target"), ("arr_0", "arr_1"))  # Of images and of their labels.
SPLIT = "the arrays' split"

FEATURES = "features"
LEVELS = "levels of "  # With a column's name, the array that declares it to be categories.
TEXT_COLUMNS = "columns of text"  # The names of those whose values were given as text, so that "1" stays text.
# Images that make no array, one file after another.
PACKED = "image files"
PACKED_SIZES = "sizes of image files"

Arrays = Mapping[str, np.ndarray]
Parts = dict[int | None, Array]  # An array by split, or whole under None.


def given_arrays(images: Any, labels: Any, table: Any, features: Any = None) -> Arrays:
    """A Python caller's data, by the names that it is saved under. It is empty if they gave none."""
    if images is None and features is None and (labels is not None or table is not None):
        raise InputError("labels= and table= describe images= or features=. Give one of those too.")
    if table is not None and not hasattr(table, "items"):
        raise InputError("table= must be a DataFrame, or a dict of columns.")
    arrays = {} if features is None else {FEATURES: objects.as_array(features)}
    paired_labels = None
    if images is not None:
        pictures, paired_labels = objects.images_and_labels(images)
        arrays |= {"images": pictures} if isinstance(pictures, np.ndarray) else _packed(pictures)
    columns = {} if table is None else {str(name): cells for name, cells in table.items()}
    are_folder_names = labels is None and hasattr(images, "samples")  # They are read as a folder's are.
    if labels is None:
        labels = paired_labels
    if labels is not None:
        if "labels" in map(str.lower, columns):
            raise InputError("table= has a column 'labels', and there are labels already. Rename it.")
        columns = {"labels": labels} | columns
    text_columns = []
    for name, cells in columns.items():
        try:
            arrays.setdefault(name, objects.column(cells))
        except (TypeError, ValueError) as error:
            if cells is labels:
                raise InputError(f"labels must have one value for each image: {error}") from error
            continue  # A column that is no array is missed only if the config names it.
        levels = objects.declared_levels(cells)
        if levels is not None:
            arrays[LEVELS + name] = np.array(levels, dtype=str)
        if _is_text(cells) and not (cells is labels and are_folder_names):
            text_columns.append(name)
    if text_columns:
        arrays[TEXT_COLUMNS] = np.array(text_columns)
    return arrays


def _is_text(cells: Any) -> bool:
    from pandas.api.types import infer_dtype

    if objects.as_array(cells).dtype.kind not in "OU":
        return False
    return infer_dtype(np.asarray(cells, dtype=object).ravel(), skipna=True) == "string"


def _packed(files: list[raster.File]) -> dict[str, np.ndarray]:
    contents = [raster.content(file) for file in files]
    return {PACKED: np.frombuffer(b"".join(contents), np.uint8), PACKED_SIZES: np.array([*map(len, contents)])}


def _unpacked(packed: Array, sizes: Array) -> FileImages:
    contents = np.split(packed.whole(), np.cumsum(sizes.whole())[:-1])
    return FileImages([raster.Embedded(f"row {row}", content.tobytes()) for row, content in enumerate(contents)])


def save(path: Path, arrays: Arrays) -> None:
    with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def open_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an .npz or an .npy, of which only the headers are read now."""

    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    if path.suffix.lower() == ".npy":
        return {"images": Array.in_file(str(path), lambda: path.open("rb"))}
    with reading(path), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): Array.in_file(str(path), partial(member, name)) for name in names}


def from_memory(name: str, arrays: Arrays, features: Array | None = None) -> Source:
    return from_arrays(name, {key: Array.in_memory(array) for key, array in arrays.items()}, features)


def from_arrays(name: str, arrays: Mapping[str, Array], features: Array | None = None) -> Source:
    """Named arrays as a source. Those such as `x_train` and `test_images` are joined, and keep their split."""
    levels: dict[str, list[str]] = {}
    text_columns = []
    data = {}
    for key, array in arrays.items():
        if key.startswith(LEVELS):
            levels[key.removeprefix(LEVELS)] = array.whole().tolist() if array.shape[0] else []
        elif key == TEXT_COLUMNS:
            text_columns = array.whole().tolist()
        else:
            data[key] = array
    parts = _by_split(data)
    holds_images = PACKED in arrays or any(map(_may_be_images, arrays.values()))
    has_pictures = features is None or holds_images
    counts: dict[int | None, int]
    if features is None or has_pictures:
        images, counts, its_labels = _take_images(name, parts)
    else:
        images = standing_in(features)
        counts = {None: features.shape[0]}
        its_labels = "labels"
    check_size(len(images), ())
    values = {}
    unusable = {}
    for key, pieces in parts.items():
        try:
            values[key] = _column(key, pieces, counts)
        except InputError as error:
            unusable[key] = str(error)
    if None not in counts:
        values[SPLIT] = np.repeat([SPLITS[split] for split in counts if split is not None], list(counts.values()))
    columns = Columns(name, np.arange(len(images)), values, unusable=unusable, levels=levels, text_columns=text_columns)
    label = columns.first_of(its_labels, "labels", "label", "y", "target")
    has_table = bool(values.keys() - {label, SPLIT})
    split_column = columns.first_of(SPLIT, "split")
    return Source(images, columns, label=label, split=split_column, has_table=has_table, has_pictures=has_pictures)


def _may_be_images(array: Array) -> bool:
    return len(array.shape) >= 3


def _take_images(name: str, parts: dict[str, Parts]) -> tuple[Images, dict[int | None, int], str]:
    """Removes the images from `parts`. Gives them, their count in each split, and the usual name of their labels."""
    if PACKED in parts and PACKED_SIZES in parts:
        files = _unpacked(parts.pop(PACKED)[None], parts.pop(PACKED_SIZES)[None])
        return files, {None: len(files)}, "labels"
    shaped = [key for key, pieces in parts.items() if all(map(_may_be_images, pieces.values()))]
    spellings = {key.lower(): key for key in shaped or parts}
    present = {key.lower() for key in parts}
    usual = [(images_key, labels_key) for images_key, labels_key in NAMES if images_key in spellings]
    with_labels = [(images_key, labels_key) for images_key, labels_key in usual if labels_key in present]
    if usual:
        images_key, labels_key = (with_labels or usual)[0]
        pieces = parts.pop(spellings[images_key])
    elif len(shaped) == 1:
        labels_key = "labels"
        pieces = parts.pop(shaped[0])
    else:
        raise InputError(f"{name} holds {', '.join(parts) or 'nothing'}. Save its arrays as `images` and `labels`.")
    counts = {split: array.shape[0] for split, array in pieces.items()}
    return ArrayImages(*pieces.values()), counts, labels_key


def _by_split(arrays: Mapping[str, Array]) -> dict[str, Parts]:
    """The arrays by their name without its split's word, and then by that split."""
    if {PACKED, FEATURES, *(pair[0] for pair in NAMES)} & {key.lower() for key in arrays}:
        return {key: {None: array} for key, array in arrays.items()}
    by_name: dict[str, Parts] = {}
    for split in (*range(len(SPLITS)), None):
        for key, array in arrays.items():
            words = re.split("[-_ ]", key)
            named = [SPELLINGS[word.lower()] for word in words if word.lower() in SPELLINGS]
            own_split = named[0] if named else None
            if own_split == split:
                rest = "_".join(word for word in words if word.lower() not in SPELLINGS)
                by_name.setdefault(key if split is None else rest, {})[split] = array
    return by_name


def _column(name: str, parts: Parts, counts: Mapping[int | None, int]) -> np.ndarray:
    """One value for each image. A split that lacks the array has empty ones."""
    pieces = []
    for split, count in counts.items():
        array = parts.get(split)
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
    if not parts.keys() & counts.keys():
        raise InputError(f"{name} is not split as the images are. Save it in the same parts.")
    return np.concatenate(pieces)
