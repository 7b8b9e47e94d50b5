"""Images in the forms people have them, turned into one form: (N, C, H, W), with 1 or 3 channels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from relvae.errors import InputError

SUFFIXES = {".png", ".jpg", ".jpeg"}
MAX_VALUES = 4_000_000_000


def check_size(count: int, shape: Sequence[int]) -> None:
    if count * int(np.prod(shape)) > MAX_VALUES:
        raise InputError(
            f"{count:,} images of shape {tuple(shape)} are past the limit of {MAX_VALUES:,} values. "
            "Set a smaller image_size, or use fewer images."
        )


def channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3:
        return array[:, None]
    if array.ndim == 4 and array.shape[1] in (1, 3):
        return array
    if array.ndim == 4 and array.shape[3] in (1, 3, 4):
        return array.transpose(0, 3, 1, 2)
    if array.ndim == 4 and array.shape[1] == 4:
        return array
    raise InputError(
        f"images have shape {array.shape}. Reshape them to (N, H, W), (N, C, H, W) or (N, H, W, C), "
        "with 1, 3 or 4 channels."
    )


def from_array(images: Any) -> np.ndarray:
    """uint8 images from values in 0 to 1 or 0 to 255 (or uint16's range), channels first or last."""
    array = np.asarray(images)
    if array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"images must be a non-empty array of numbers, not {array.dtype} {array.shape}.")
    array = channels_first(array)
    check_size(len(array), array.shape[1:])
    low, high = array.min(), array.max()
    if not (low >= 0 and (high <= 255 or array.dtype == np.uint16)):
        raise InputError(f"image values run from {low} to {high}. Scale them to 0 to 1, or to 0 to 255.")
    scale = 255 if high <= 1 else 1 if high <= 255 else 1 / 257
    if array.dtype != np.uint8 or scale != 1:
        array = np.rint(array.astype(np.float32) * scale).astype(np.uint8)
    return np.ascontiguousarray(_without_alpha(array))


def _without_alpha(images: np.ndarray) -> np.ndarray:
    """Over black, unless that would hide dark ink on a transparent ground."""
    if images.shape[1] != 4:
        return images
    colour, alpha = images[:, :3], images[:, 3:] / np.float32(255)
    inked = (colour * alpha).max(axis=(1, 2, 3), keepdims=True) > 0
    return np.rint(colour * alpha + np.where(inked, 0, 255) * (1 - alpha)).astype(np.uint8)


def image_files(folder: Path) -> list[Path]:
    """The PNG and JPEG files under a folder, without hidden ones and what archivers leave behind."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(is_stray(part) for part in path.relative_to(folder).parts)
    )


def is_stray(name: str) -> bool:
    return name.startswith((".", "__"))


def _open(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                return np.rint(np.asarray(image) / 257).astype(np.uint8)[None]
            pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path} ({error}). Replace or remove it.") from error
    colour = _without_alpha(pixels.transpose(2, 0, 1)[None])[0]
    return colour[:1] if (colour == colour[:1]).all() else colour


def commonest_size(paths: Sequence[Path]) -> tuple[int, int]:
    sizes: Counter[tuple[int, int]] = Counter()
    for path in paths:
        try:
            with Image.open(path) as image:
                sizes[image.height, image.width] += 1
        except (OSError, Image.DecompressionBombError):
            _open(path)  # Raises with the reason.
    return sizes.most_common(1)[0][0]


def resize(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    if image.shape[1:] == tuple(size):
        return image
    planes = (Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR) for plane in image)
    return np.stack([np.asarray(plane) for plane in planes])


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    if len(image) == 3 and channels == 1:
        return np.asarray(Image.fromarray(image.transpose(1, 2, 0)).convert("L"))[None]
    return np.broadcast_to(image, (channels, *image.shape[1:]))


def from_files(paths: Sequence[Path], size: Sequence[int], channels: int | None = None) -> np.ndarray:
    """uint8 images of one size. Unless `channels` says otherwise, they are grey if every file is."""
    check_size(len(paths), (channels or 3, *size))
    images = [resize(_open(path), size) for path in paths]
    channels = channels or max(map(len, images))
    return np.stack([with_channels(image, channels) for image in images])
