"""New images for a trained model, in any form that a user may give them."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relvae.config import DataConfig
from relvae.errors import InputError
from relvae.progress import SILENT, Progress
from relvae.reading import objects, pixels, raster, tables
from relvae.reading.arrays import Array, ArrayImages
from relvae.reading.files import FileImages, all_images, some
from relvae.reading.images import Images, check_size
from relvae.reading.names import readable
from relvae.reading.pixels import Scale
from relvae.reading.sources import npz, table

VALUES_AT_ONCE = 1 << 26


class NamedImages(NamedTuple):
    """Unread images, and for each its name in a table, its path within a folder, or its row number."""

    images: Images
    names: list[str]


def open_images(
    given: Any, config: DataConfig | None = None, progress: Progress = SILENT, shape: Sequence[int] = ()
) -> NamedImages:
    """The images of a folder, a table, a file, an array, or a sequence of paths, PIL images or arrays.

    Args:
        config: The model's. Its `image_column` and `image_folder` serve a table that needs them.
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
        return NamedImages(FileImages([f"{path}/{name}" for name in listing.images]), [*map(readable, listing.images)])
    if tables.is_table(path):
        return _open_table(path, config)
    if path.suffix.lower() in (".npy", ".npz"):
        return _numbered(npz.from_arrays(str(path), npz.open_arrays(path)).images)
    return NamedImages(FileImages([str(path)]), [readable(path.name)])


def _open_table(path: Path, config: DataConfig | None) -> NamedImages:
    """The images in the order of the table's rows, by the names that it gives them."""
    try:
        listed = table.read_listed(path, DataConfig())
    except InputError:
        if config is None or not (config.image_column or config.image_folder):
            raise
        listed = table.read_listed(path, config)
    return NamedImages(FileImages(listed.files), listed.columns.texts(listed.image_column))


def read_for_model(
    images: Images, shape: Sequence[int], scale: Scale, progress: Progress = SILENT
) -> Iterator[np.ndarray]:
    """The images in order, as a model of pixels takes them: bytes (n, *shape), some at a time."""
    images.checked_scale(scale, progress)
    images.shape(scale.alpha, progress)  # Files that differ in their bands are refused.
    step = max(1, VALUES_AT_ONCE // math.prod(shape))
    for start in range(0, len(images), step):
        rows = np.arange(start, min(start + step, len(images)))
        yield pixels.with_channels(images.decode(rows, shape[1:], scale, progress).images, shape[0])
