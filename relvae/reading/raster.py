"""One image file: its header and its values. Decoding processes import only this."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from relvae.errors import InputError
from relvae.reading import formats, pixels, tiff
from relvae.reading.pixels import Header, Scale

ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # In other formats, further frames are previews or layers.
PPM_HEADER = re.compile(rb"P([36])(?:(?:\s|#.*\n)+(\d+)){3}\s")  # Its last number is the value of white.
JPEG2000_SIZES = b"\xff\x4f\xff\x51"


@dataclass(frozen=True)
class Embedded:
    """An image file that is held in memory, such as a cell of a Parquet table."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


File = str | Embedded


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    """The file's bytes. Whatever fails while they are read is an `InputError` that names the file."""
    try:
        with io.BytesIO(file.content) if isinstance(file, Embedded) else open(file, "rb") as stream:
            yield stream
    except UnidentifiedImageError as error:
        kind = os.path.splitext(str(file))[1][1:].upper() if formats.has_image_suffix(str(file)) else "image"
        why = formats.why_unread(str(file)) or f"{file} is damaged, or is no {kind} file. Replace or remove it"
        raise InputError(f"{why}.") from error
    except MemoryError as error:
        raise InputError(f"the image {file} is too large for the memory that is free. Scale it down.") from error
    except Exception as error:  # Each decoder has errors of its own for a damaged file.
        raise InputError(f"cannot read the image {file} ({str(error).rstrip('.')}). Replace or remove it.") from error


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(4096)
    stream.seek(0)
    return start


def _deep_colour_format(start: bytes, image: Image.Image) -> str | None:
    """The format, if the file has several channels of more than 8 bits, which Pillow would cut to 8."""
    deep = False
    if image.format == "PNG":
        deep = start[24] == 16
    elif image.format == "JPEG2000" and JPEG2000_SIZES in start:
        deep = start[start.index(JPEG2000_SIZES) + 42] > 7
    elif image.format == "PPM" and (ppm := PPM_HEADER.match(start)):
        deep = int(ppm[2]) > 255
    return image.format if deep and len(image.getbands()) > 1 else None


def _orientation(image: Image.Image) -> Any:
    """Pillow turns a TIFF by itself. Damaged EXIF data says nothing."""
    with suppress(Exception):
        return None if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation)


def _mode(image: Image.Image) -> str:
    """The mode in which Pillow's pixels are the image's values."""
    if image.mode.startswith(("I", "F")):
        return image.mode
    grey = image.mode in ("1", "L", "LA", "La")
    return ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")


def header(file: File) -> Header:
    with _opened(file) as stream:
        start = _start(stream)
        if start.startswith(tiff.MAGIC) and (series := tiff.first_series(stream)) is not None:
            return tiff.header(series)
        image = Image.open(stream, formats=formats.pillow_formats())
        if image.format in ANIMATED and getattr(image, "is_animated", False):
            raise ValueError("it is an animation, and only a single frame is read")
        deep_colour, mode = _deep_colour_format(start, image), _mode(image)
        if deep_colour == "PNG" and start[25] == 4:  # Pillow calls deep grey with transparency RGBA.
            mode = "LA"
        # Pillow would decode a whole PNG in search of its EXIF.
        turned = (image.format != "PNG" or "exif" in image.info) and _orientation(image) in pixels.TURNED
        return Header(
            size=(image.width, image.height) if turned else (image.height, image.width),
            bands=Image.getmodebands(mode),
            deep=bool(deep_colour) or mode.startswith(("I", "F")),
            transparent=mode.endswith("A"),
        )


def values(file: File) -> np.ndarray:
    """The image as (C, H, W), upright, with all its bits."""
    with _opened(file) as stream:
        start = _start(stream)
        if start.startswith(tiff.MAGIC) and (series := tiff.first_series(stream)) is not None:
            return tiff.values(series)
        image = Image.open(stream, formats=formats.pillow_formats())
        if not _deep_colour_format(start, image):
            return pillow_values(image)
        orientation = _orientation(image)
        stream.seek(0)
        return pixels.upright(_deep_colour(stream.read(), image).transpose(2, 0, 1), orientation)


def pillow_values(image: Image.Image) -> np.ndarray:
    """A PIL image of any mode as (C, H, W), upright. It is converted in strips, to spare the memory of two copies."""
    image.load()
    mode, whole = _mode(image), None
    for rows in pixels.strips(image.height, image.width):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        part = np.atleast_3d(np.asarray(strip if strip.mode == mode else strip.convert(mode)))
        if whole is None:
            whole = np.empty((image.height, *part.shape[1:]), part.dtype.newbyteorder("="))
        whole[rows] = part
    if whole is None:
        raise InputError("an image has no pixels. Remove it.")
    return pixels.upright(whole.transpose(2, 0, 1), _orientation(image))


def _deep_colour(data: bytes, image: Image.Image) -> np.ndarray:
    """(H, W, C) of 16 bits."""
    import imagecodecs

    if not (ppm := PPM_HEADER.match(data)):
        return np.asarray((imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode)(data))
    body, count = data[ppm.end() :], image.height * image.width * 3
    samples = np.frombuffer(body, ">u2", count) if ppm[1] == b"6" else np.array(body.split()[:count], np.uint16)
    return np.rint(samples * (65535 / int(ppm[2]))).astype(np.uint16).reshape(image.height, image.width, 3)


def content(file: File) -> bytes:
    with _opened(file) as stream:
        return stream.read()


def digest(file: File) -> bytes:
    return hashlib.sha256(content(file)).digest()


def as_bytes(image: np.ndarray, scale: Scale) -> np.ndarray:
    if image.dtype != np.uint16 or len(image) == 1:
        return scale.to_bytes(image)
    high = (image >> 8).astype(np.uint8)
    scaled = high if scale.range_of(image.dtype) == (0, 65535) else scale.to_bytes(image)
    if scale.has_alpha(len(image)):
        scaled[-1] = high[-1]  # Transparency uses all its bits, whatever the colours use.
    return scaled


def read(file: File, scale: Scale) -> np.ndarray:
    """Bytes (C, H, W), with one channel if the file's three are the same."""
    image = values(file)
    try:
        image = scale.flattened(as_bytes(image, scale)[None])[0]
    except InputError as error:
        raise InputError(f"in {file}, {error}") from error
    is_grey = len(image) == 3 and np.array_equal(image[0], image[1]) and np.array_equal(image[0], image[2])
    return image[:1] if is_grey else image


def read_resized(file: File, scale: Scale, size: Sequence[int]) -> tuple[np.ndarray, bytes]:
    """Bytes (C, *size), and the fingerprint of the whole image."""
    image = read(file, scale)
    return pixels.resize(image, size), pixels.fingerprint(image)


def extremes(file: File, alpha: bool) -> tuple[float, float, np.dtype]:
    """The lowest and the highest value, transparency aside, and their type."""
    image = values(file)
    colours = image[:-1] if Scale(alpha=alpha).has_alpha(len(image)) else image
    return float(colours.min()), float(colours.max()), image.dtype


def transparency(file: File, scale: Scale) -> tuple[set[int], bool]:
    """The grounds that would hide the image, and whether it is opaque anywhere."""
    image = as_bytes(values(file), scale)
    return pixels.grounds_that_hide(image[None]), bool(image[-1].max() == 255)
