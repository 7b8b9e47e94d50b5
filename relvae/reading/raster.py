"""One image file: whether it is one, its header, and its values. Decoding processes import only this."""

import functools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from relvae.errors import InputError
from relvae.reading import pixels
from relvae.reading.pixels import Scale

# Pillow only recognises these, or hands them to another program.
NOT_RASTER = ("EPS", "WMF", "BUFR", "GRIB", "HDF5", "MPEG", "IPTC")
TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.
NATIVE = "L" if sys.byteorder == "little" else "B"


@functools.cache
def _formats() -> list[str]:
    Image.init()
    common = ("PNG", "JPEG")  # Formats are tried in turn.
    return sorted((name for name in Image.OPEN if name not in NOT_RASTER), key=lambda name: name not in common)


@functools.cache
def _suffixes() -> set[str]:
    return {suffix for suffix, name in Image.registered_extensions().items() if name in (*_formats(), "MPO")}


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _suffixes()


def is_image(path: str) -> bool:
    """By its ending or, if it has none, by its content."""
    if os.path.splitext(path)[1]:
        return has_image_suffix(path)
    try:
        with _opened(path):
            return True
    except InputError:
        return False


@contextmanager
def _opened(path: str) -> Iterator[ImageFile.ImageFile]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is to be turned.
        with open(path, "rb") as stream, Image.open(stream, formats=_formats()) as file:
            yield file
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is not an image that Pillow reads. Replace or remove it.") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path} ({error}). Replace or remove it.") from error


class Header(NamedTuple):
    size: tuple[int, int]  # Height and width, once upright.
    grey: bool
    deep: bool  # More than 8 bits a value.
    transparent: bool
    partly_read: bool  # It has further frames or bands.


def header(path: str) -> Header:
    with _opened(path) as file:
        # Pillow turns a TIFF by itself, and would decode a whole PNG in search of its EXIF.
        asks = file.format != "TIFF" and (file.format != "PNG" or "exif" in file.info)
        turned = asks and file.getexif().get(ExifTags.Base.Orientation) in TURNED
        bands = getattr(file, "tag_v2", {}).get(ExifTags.Base.SamplesPerPixel, 0)
        return Header(
            size=(file.width, file.height) if turned else (file.height, file.width),
            grey=_is_deep_grey(file) or file.mode in ("1", "L", "LA"),
            deep=_is_deep_grey(file) or _is_deep_colour(file),
            transparent=file.has_transparency_data and not _is_deep_grey(file),
            partly_read=bands > len(file.getbands()) or (file.format != "MPO" and getattr(file, "is_animated", False)),
        )


def _is_deep_grey(file: Image.Image) -> bool:
    return file.mode.startswith(("I", "F"))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _is_deep_colour(file: ImageFile.ImageFile) -> bool:
    return any(_raw_mode(tile)[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") for tile in file.tile)


def _low_bytes(path: str) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    with _opened(path) as file:
        mode = _raw_mode(file.tile[0])
        other = mode[:-1] + ("B" if mode[-1].replace("N", NATIVE) == "L" else "L")
        file.tile = [
            tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other) for tile in file.tile
        ]
        return np.asarray(ImageOps.exif_transpose(file))


def values(path: str) -> np.ndarray:
    """(C, H, W), upright, with all their bits. A second or fourth channel is what the file calls transparency."""
    with _opened(path) as file:
        deep_colour = _is_deep_colour(file)
        ImageOps.exif_transpose(file, in_place=True)
        if _is_deep_grey(file):
            return np.asarray(file)[None]
        mode = ("L" if file.mode in ("1", "L", "LA") else "RGB") + ("A" if file.has_transparency_data else "")
        found = np.atleast_3d(np.asarray(file if deep_colour else file.convert(mode)))
    if deep_colour:
        found = found.astype(np.uint16) << 8 | _low_bytes(path)
    return found.transpose(2, 0, 1)


def as_bytes(image: np.ndarray, scale: Scale) -> np.ndarray:
    if image.dtype == np.uint8 or len(image) == 1:
        return scale.to_bytes(image)
    high = (image >> 8).astype(np.uint8)
    scaled = high if scale.white == 65535 else scale.to_bytes(image)
    if scale.has_alpha(len(image)):
        scaled[-1] = high[-1]  # Transparency uses all its bits, whatever the colours use.
    return scaled


def read(path: str, size: Sequence[int], scale: Scale) -> np.ndarray:
    """Bytes (C, *size), with one channel if the file's three are the same."""
    found = values(path)
    try:
        image = scale.flattened(as_bytes(found, scale)[None])[0]
    except InputError as error:
        raise InputError(f"in {path}, {error}") from error
    return pixels.resize(image[:1] if len(image) == 3 and (image == image[:1]).all() else image, size)


def extremes(path: str, alpha: bool) -> tuple[float, float, bool]:
    """The lowest and the highest value, transparency aside, and whether the values are integers."""
    image = values(path)
    colours = image[:-1] if Scale(alpha=alpha).has_alpha(len(image)) else image
    return float(colours.min()), float(colours.max()), image.dtype.kind != "f"


def transparency(path: str, scale: Scale) -> tuple[set[int], bool]:
    """The grounds that would hide the image, and whether it is opaque anywhere."""
    image = as_bytes(values(path), scale)
    if not scale.has_alpha(len(image)):
        return set(), True
    return pixels.grounds_that_hide(image[None]), bool(image[-1].max() == 255)
