"""Images and columns as Python callers hold them: arrays, tensors, PIL images, datasets and pandas' types."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from relvae.errors import InputError
from relvae.images import pixels, raster, tiff


def as_array(values: Any) -> np.ndarray:
    """An array of a tensor on any device, or of whatever NumPy takes."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    return np.asarray(values)


def images_and_labels(given: Any) -> tuple[np.ndarray | list[raster.File], list[Any] | None]:
    """The images as one array if they make one, and else as files. Items such as (image, label) give labels too."""
    if isinstance(given, Image.Image):
        given = [given]
    if hasattr(given, "__array__"):
        array = as_array(given)
        if array.ndim != 1:
            return array, None
    labelled = [_image_and_label(item) for item in _items(given)]
    if not labelled:
        raise InputError("there are no images.")
    images, labels = map(list, zip(*labelled, strict=True))
    if hasattr(given, "samples") and hasattr(given, "classes") and not getattr(given, "target_transform", None):
        labels = [given.classes[label] for label in labels]  # An ImageFolder numbers its folders as text sorts.
    has_labels = any(label is not None for label in labels)
    return _joined(images), (labels if has_labels else None)


def _items(given: Any) -> Iterable[Any]:
    if not isinstance(given, str | os.PathLike | Mapping):
        if isinstance(given, Iterable):
            return given
        if hasattr(given, "__len__"):  # A torch dataset.
            return (given[index] for index in range(len(given)))
    raise InputError(f"images must be an array or a sequence of images, not {given!r:.80}.")


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and "image" in item:
        item = item["image"], item.get("label")
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    if not is_pair or not _is_image(item[0]) or _is_image(item[1]):
        return item, None
    label = as_array(item[1])
    if label.size != 1:
        raise InputError(f"an image's label has shape {label.shape}. Give one class for each image.")
    return item[0], label.item()


def _is_image(value: Any) -> bool:
    return isinstance(value, Image.Image | os.PathLike) or getattr(value, "ndim", 0) >= 2


def _joined(items: list[Any]) -> np.ndarray | list[raster.File]:
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.path.expanduser(item) for item in items]
    images = [_values(index, item) for index, item in enumerate(items)]
    kinds = {(image.shape, image.dtype, transparent) for image, transparent in images}
    if len(kinds) == 1 and not images[0][1]:
        return np.stack([image for image, _ in images])
    files: list[raster.File] = []
    for index, (image, transparent) in enumerate(images):
        planes = np.atleast_3d(image)[None].transpose(pixels.image_axes((1, *image.shape)))[0]
        files.append(raster.Embedded(str(index), tiff.written(planes, transparent)))
    return files


def _values(index: int, item: Any) -> tuple[np.ndarray, bool]:
    """An image's values, and whether it says that its last channel is transparency."""
    if isinstance(item, Image.Image):
        try:
            image = raster.pillow_values(item)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read image {index} ({error}). Replace or remove it.") from error
        if len(image) == 1:
            return image[0], False
        return image.transpose(1, 2, 0), len(image) in (2, 4)
    try:
        image = as_array(item)
    except ValueError as error:
        raise InputError(f"image {index} is not an array: {error}") from error
    if image.ndim not in (2, 3) or image.dtype.kind not in "buif":
        raise InputError(
            f"image {index} is {image.dtype} {image.shape}. Give numbers as (H, W), (C, H, W) or (H, W, C)."
        )
    return image, False


def column(values: Any) -> np.ndarray:
    """A column as a plain array, since an .npz holds objects only by pickling them. Raises ValueError if ragged."""
    array = as_array(values)
    if array.dtype != object:
        return array
    from pandas import isna

    cells = np.where(isna(array), "", array).ravel()
    return np.array([str(cell) for cell in cells]).reshape(array.shape)


def declared_levels(values: Any) -> list[str] | None:
    """An ordered categorical's levels. They are empty for another categorical or text, and None for other types."""
    from pandas.api.types import infer_dtype

    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False):
        return [str(level) for level in dtype.categories]  # type: ignore[union-attr]
    return [] if hasattr(values, "isna") and infer_dtype(values) in ("categorical", "string") else None
