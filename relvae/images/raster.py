"""One image file: its header and its values. Decoding processes import only this."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from relvae.errors import InputError
from relvae.images import copies, formats, pixels, tiff
from relvae.images.pixels import Header, Scale

ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # In other formats, further frames are previews or layers.
PPM_HEADER = re.compile(rb"P([36])(?:(?:\s|#.*\n)+(\d+)){3}\s")  # Its last number is the value of white.
JPEG2000_SIZES = b"\xff\x4f\xff\x51"
DRAFT_MARGIN = 3  # A draft this many times the final size gives nearly the pixels of a whole decoding.
LEAST_DRAFTED_SIZE = 32  # A smaller draft would save no time.
# Places in a header.
JPEG2000_DEPTH = 42
PNG_DEPTH = 24
PNG_COLOUR_TYPE = 25
PNG_GREY_AND_ALPHA = 4


@dataclass(frozen=True)
class Embedded:
    """An image file that is held in memory, such as a cell of a Parquet table."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


File = str | Embedded


class UnreadableImage(InputError):
    """One file cannot be read. The message names it."""


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    """The file's bytes. Whatever fails while they are read is an `UnreadableImage`."""
    try:
        with io.BytesIO(file.content) if isinstance(file, Embedded) else open(file, "rb") as stream:
            yield stream
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{_why_unidentified(str(file))}.") from error
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        raise UnreadableImage(f"the image {file} has over {limit:,.0f} million pixels. Scale it down.") from error
    except MemoryError as error:
        raise UnreadableImage(f"the image {file} is too large for the memory that is free. Scale it down.") from error
    except Exception as error:  # Each decoder has errors of its own for a damaged file.
        cause = str(error).rstrip(".")
        raise UnreadableImage(f"cannot read the image {file} ({cause}). Replace or remove it.") from error


def _why_unidentified(name: str) -> str:
    suffix = os.path.splitext(name)[1]
    kind = suffix[1:].upper() if formats.has_image_suffix(name) else "image"
    return formats.why_unread(name) or f"{name} is damaged, or is no {kind} file. Replace or remove it"


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(4096)
    stream.seek(0)
    return start


def _deep_colour_format(start: bytes, image: Image.Image) -> str | None:
    """The format, if the file has several channels of more than 8 bits, which Pillow would cut to 8."""
    deep = False
    if image.format == "PNG":
        deep = start[PNG_DEPTH] == 16
    elif image.format == "JPEG2000" and JPEG2000_SIZES in start:
        deep = start[start.index(JPEG2000_SIZES) + JPEG2000_DEPTH] + 1 > 8
    elif image.format == "PPM":
        ppm = PPM_HEADER.match(start)
        deep = ppm is not None and int(ppm[2]) > 255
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
        series = tiff.main_series(stream) if start.startswith(tiff.MAGIC) else None
        if series is not None:
            return tiff.header(series)
        image = Image.open(stream, formats=formats.pillow_formats())
        if image.format in ANIMATED and getattr(image, "is_animated", False):
            raise ValueError("it is an animation, and only a single frame is read")
        deep_colour = _deep_colour_format(start, image)
        mode = _mode(image)
        if deep_colour == "PNG" and start[PNG_COLOUR_TYPE] == PNG_GREY_AND_ALPHA:
            mode = "LA"  # Pillow calls it RGBA.
        # Pillow would decode a whole PNG in search of its EXIF.
        turned = (image.format != "PNG" or "exif" in image.info) and _orientation(image) in pixels.TURNED
        return Header(
            size=(image.width, image.height) if turned else (image.height, image.width),
            bands=Image.getmodebands(mode),
            deep=bool(deep_colour) or mode.startswith(("I", "F")),
            transparent=mode.endswith("A"),
        )


def values(file: File, least_side: int | None = None) -> np.ndarray:
    """The image as (C, H, W), upright, with all its bits. A JPEG may be shrunk, down to `least_side` pixels a side."""
    with _opened(file) as stream:
        start = _start(stream)
        series = tiff.main_series(stream) if start.startswith(tiff.MAGIC) else None
        if series is not None:
            return tiff.values(series)
        image = Image.open(stream, formats=formats.pillow_formats())
        if not _deep_colour_format(start, image):
            return pillow_values(_draft(image, least_side) if least_side else image)
        orientation = _orientation(image)
        stream.seek(0)
        return pixels.upright(_deep_colour(stream.read(), image).transpose(2, 0, 1), orientation)


def draft_side(size: Sequence[int]) -> int:
    """How few pixels a side are enough to decode of a JPEG that will be resized to this height and width."""
    return DRAFT_MARGIN * max(*size, LEAST_DRAFTED_SIZE)


def _draft(image: Image.Image, least_side: int) -> Image.Image:
    """A large JPEG at a half, a quarter or an eighth of its size, which is several times quicker to decode."""
    is_lossy_jpeg = isinstance(image, JpegImageFile) and image.quantization  # A lossless one cannot be scaled.
    drafted = image.draft(None, (least_side, least_side)) if is_lossy_jpeg else None
    if drafted is None:
        return image
    _, box = drafted  # The draft's size is rounded up, so the picture may end within its last pixels.
    return image.resize(image.size, Image.Resampling.BICUBIC, box)


def pillow_values(image: Image.Image) -> np.ndarray:
    """A PIL image of any mode as (C, H, W), upright. It is converted in strips, to spare the memory of two copies."""
    image.load()
    mode = _mode(image)
    whole = None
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

    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(data))
    ppm = PPM_HEADER.match(data)
    if ppm is None:
        return np.asarray(imagecodecs.jpeg2k_decode(data))
    body = data[ppm.end() :]
    count = image.height * image.width * 3
    is_text = ppm[1] == b"3"
    samples = np.array(body.split()[:count], np.uint16) if is_text else np.frombuffer(body, ">u2", count)
    white = int(ppm[2])
    return np.rint(samples * (65535 / white)).astype(np.uint16).reshape(image.height, image.width, 3)


def content(file: File) -> bytes:
    with _opened(file) as stream:
        return stream.read()


def digest(file: File) -> bytes:
    return hashlib.sha256(content(file)).digest()


def as_bytes(image: np.ndarray, scale: Scale) -> np.ndarray:
    """Values (C, H, W) as bytes. Colours that use all of 16 bits keep their high byte, as they do in Pillow."""
    if image.dtype != np.uint16 or len(image) == 1:
        return scale.to_bytes(image)
    high = (image >> 8).astype(np.uint8)
    scaled = high if scale.range_of(image.dtype) == (0, 65535) else scale.to_bytes(image)
    if scale.has_alpha(len(image)):
        scaled[-1] = high[-1]  # Transparency uses all its bits, whatever the colours use.
    return scaled


def _finite_values(file: File, least_side: int | None = None) -> np.ndarray:
    image = values(file, least_side)
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise UnreadableImage(f"in {file}, {pixels.NOT_FINITE}")
    return image


def fault(file: File) -> str | None:
    """Why the file cannot be read, if it cannot."""
    try:
        header(file)
        _finite_values(file)
    except UnreadableImage as error:
        return str(error)
    return None


def read(file: File, scale: Scale, least_side: int | None = None) -> np.ndarray:
    """Bytes (C, H, W), with one channel if the file's three are the same."""
    image = scale.flattened(as_bytes(_finite_values(file, least_side), scale)[None])[0]
    return image[:1] if _is_grey(image) else image


def _is_grey(image: np.ndarray) -> bool:
    if len(image) != 3:
        return False
    red, green, blue = image
    return np.array_equal(red, green) and np.array_equal(red, blue)


def read_resized(file: File, scale: Scale, size: Sequence[int], draft: bool) -> tuple[np.ndarray, bytes, np.ndarray]:
    """Bytes (C, *size), and the fingerprint and the sketch of the image before it was resized."""
    image = read(file, scale, draft_side(size) if draft else None)
    return pixels.resize(image, size), pixels.fingerprint(image), copies.sketch(image)


def extremes(file: File, alpha: bool) -> tuple[float, float, np.dtype]:
    """The lowest and the highest value, transparency aside, and their type."""
    image = _finite_values(file)
    colours = image[:-1] if Scale(alpha=alpha).has_alpha(len(image)) else image
    return float(colours.min()), float(colours.max()), image.dtype


class Transparency(NamedTuple):
    """What an image's last channel shows: the grounds that would hide the image, and its range of opacity."""

    hiding_grounds: set[int]
    least_opacity: int
    most_opacity: int


def transparency(file: File, scale: Scale) -> Transparency:
    image = as_bytes(_finite_values(file), scale)
    opacity = image[-1]
    return Transparency(pixels.grounds_that_hide(image[None]), int(opacity.min()), int(opacity.max()))
