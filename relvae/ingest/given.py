"""New images for a trained model, in any form that a user may give them."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.images import objects, pixels, raster
from relvae.images.arrays import Array, ArrayImages
from relvae.images.base import Images, check_size
from relvae.images.files import FileImages, all_images
from relvae.images.pixels import Scale
from relvae.ingest import tables
from relvae.ingest.image_column import Folder, NoImageColumn
from relvae.ingest.sources import npz, table
from relvae.names import readable, some
from relvae.progress import SILENT, Progress

JSON_START = 1000  # Bytes, which hold its first bracket.
VALUES_AT_ONCE = 1 << 26


class NamedImages(NamedTuple):
    """Unread images, and for each its name in a table, its path within a folder, or its row number."""

    images: Images
    names: list[str]


def is_data_file(path: Path) -> bool:
    """Whether a file holds data, and not a config or a spec. A .json is data if it is a list, as tools export it."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        with path.open("rb") as file:
            return b"{" not in file.read(JSON_START).partition(b"[")[0]
    return tables.is_table(path) or suffix in (".npy", ".npz")


def without_frame(given: Any, config: DataConfig) -> Any:
    """Of a DataFrame, its column of images, or else its numbers, which are features. Anything else stays."""
    if not hasattr(given, "iloc") or given.ndim != 2:
        return given
    column = config.image_column or "file"
    if column in given.columns:
        return given[column]
    if all(dtype.kind in "buif" for dtype in given.dtypes):
        return given.to_numpy(dtype=float)
    raise InputError(f"this DataFrame has no column '{column}'. Give its column of images, as table['NAME'].")


def open_images(
    given: Any, config: DataConfig | None = None, progress: Progress = SILENT, shape: Sequence[int] = ()
) -> NamedImages:
    """The images of a folder, a table, a file, an array, or a sequence of paths, PIL images or arrays.

    Args:
        config: The model's. Its `image_column` serves a table that needs it, and its `image_folder` its own table.
        shape: The (C, H, W) of a model of pixels. An array that fits it is read so.
    """
    if isinstance(given, str | os.PathLike):
        return _open_path(Path(given).expanduser(), config, progress)
    images, _ = objects.images_and_labels(given)
    if isinstance(images, list):
        return _of_files(images)
    might_be_one = images.ndim == 3 and (images.shape[0] == 3 or images.shape[2] in (1, 3, 4))
    is_stacked_here = not hasattr(given, "ndim") or given.ndim == 1
    if might_be_one and not is_stacked_here and list(images.shape[1:]) != list(shape[1:]):
        raise InputError(
            f"an array of shape {images.shape} may be one image or several grey ones. Give [image] or list(images)."
        )
    return _numbered(ArrayImages(Array.in_memory(images), shape=shape))


def _of_files(files: Sequence[raster.File]) -> NamedImages:
    return NamedImages(FileImages(files), [readable(str(file)) for file in files])


def _numbered(images: Images) -> NamedImages:
    check_size(len(images), ())
    return NamedImages(images, [str(row) for row in range(len(images))])


def _open_path(path: Path, config: DataConfig | None, progress: Progress) -> NamedImages:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of images, a table, an image, an .npy or an .npz.")
    if path.is_dir():
        listing = all_images(path)
        if not listing.images:
            raise InputError(f"{path} has no images that relvae reads.")
        for reason, names in listing.left_out.items():
            progress.say(f"Left out {len(names):,}, {reason} ({some(names)}).")
        in_order = sorted(listing.images)
        return NamedImages(FileImages([f"{path}/{name}" for name in in_order]), [*map(readable, in_order)])
    if tables.is_table(path):
        return _open_table(path, config)
    if path.suffix.lower() in (".npy", ".npz"):
        return _numbered(npz.from_arrays(str(path), npz.open_arrays(path)).images)
    return NamedImages(FileImages([str(path)]), [readable(path.name)])


def _open_table(path: Path, config: DataConfig | None) -> NamedImages:
    """The images in the order of the table's rows, by the names that it gives them."""
    if config is None:
        listed = table.read_listed(path, DataConfig())
    elif path.resolve() == Path(config.dataset).resolve():
        listed = table.read_listed(path, config)
    else:
        listed = _read_new_table(path, config)
        _check_is_not_mistaken(listed, path, config)
    return NamedImages(FileImages(listed.files), listed.columns.texts(listed.image_column))


def _read_new_table(path: Path, config: DataConfig) -> table.Listed:
    """A table that the model was not trained on. Its images are sought under its own folder alone."""
    try:
        return table.read_listed(path, DataConfig())
    except NoImageColumn as error:
        if not config.image_column:
            raise InputError(
                f"no column of {path} names images in {path.parent}. Write each image's path from there, or move "
                "the table to its images."
            ) from error
    except InputError:
        if not config.image_column:
            raise
    return table.read_listed(path, DataConfig(image_column=config.image_column))


def _check_is_not_mistaken(listed: table.Listed, path: Path, config: DataConfig) -> None:
    """Refuses a name that is no path and fits a training image, since a new image of that name may be meant."""
    folder = Folder(listed.folder)
    guessed = {}
    for index, (name, file) in enumerate(zip(listed.columns.texts(listed.image_column), listed.files, strict=True)):
        if isinstance(file, str) and not folder.as_written(name):
            guessed[index] = Path(file).resolve()
    training_places = _training_places(config, path) if guessed else set()
    for index, found in guessed.items():
        if not training_places.isdisjoint([found, *found.parents]):
            name = listed.columns.values[listed.image_column][index]
            raise listed.columns.error(
                index,
                f"'{name}' fits only {listed.names[index]}, which is in the model's own dataset. Write each image's "
                "path from the table's folder, or move the table to its images.",
            )


def _training_places(config: DataConfig, new_table: Path) -> set[Path]:
    """The files of the model's dataset, or a folder that holds them and not the new table."""
    dataset = Path(config.dataset)
    if tables.is_table(dataset):
        with suppress(InputError):
            return {Path(file).resolve() for file in table.read_listed(dataset, config).files if isinstance(file, str)}
    folder = (dataset.parent / config.image_folder if config.image_folder else dataset).resolve()
    return set() if new_table.resolve().is_relative_to(folder) else {folder}


def read_for_model(
    images: Images, shape: Sequence[int], scale: Scale, progress: Progress = SILENT, draft: bool = False
) -> Iterator[np.ndarray]:
    """The images in order, as a model of pixels takes them: bytes (n, *shape), some at a time."""
    images.checked_scale(scale, progress)
    images.shape(scale.alpha, progress)  # Files that differ in their bands are refused.
    step = max(1, VALUES_AT_ONCE // math.prod(shape))
    for start in range(0, len(images), step):
        rows = np.arange(start, min(start + step, len(images)))
        yield pixels.with_channels(images.decode(rows, shape[1:], scale, progress, draft).images, shape[0])
