"""A TIFF file, read as its tags say."""

import io
import math
from typing import IO, Any

import numpy as np

from relvae.images.pixels import MAX_BANDS, TURNED, Header, upright

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE = range(4)  # Photometric interpretations.
# The kinds of extra sample that are transparency.
PREMULTIPLIED = 1
STRAIGHT = 2
FAX_COMPRESSIONS = (2, 3, 4)  # Only recent releases of tifffile decode these.
# Tags.
ORIENTATION = 274
NO_DATA = 42113
MAX_VALUES = 1_000_000_000


def main_series(stream: IO[bytes]) -> Any:
    """The file's image, or None if Pillow must read it: a fax, or a colour space such as CMYK."""
    import tifffile

    every = tifffile.TiffFile(stream, name="image").series
    series, *others = sorted(every, key=lambda one: one.size, reverse=True)
    if any(other.size == series.size for other in others):  # Smaller ones are previews.
        raise ValueError(f"it holds {len(every)} images, and only one is read")
    page = series.keyframe
    is_all_that_pillow_sees = series is every[0] and len(series) == 1
    if page.compression in FAX_COMPRESSIONS and is_all_that_pillow_sees:
        return None
    if page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE):
        return series
    if series is not every[0]:
        raise ValueError("its colour space is read only if no preview comes first")
    if page.bitspersample != 8:
        raise ValueError(f"its colour space is read at 8 bits only, and it has {page.bitspersample}")
    return None


def header(series: Any) -> Header:
    """The image's header. Its bands are its samples, or else the pages of a stack."""
    page = series.keyframe
    further = [size for size, axis in zip(series.shape, series.axes, strict=True) if axis not in "YX" and size > 1]
    if len(further) > 1 or math.prod(further) > MAX_BANDS:
        raise ValueError(
            f"it is a stack of shape {series.shape}, and only one image of up to {MAX_BANDS} bands is read"
        )
    if series.size > MAX_VALUES or series.dtype.kind not in "buif":
        raise ValueError(f"it has {series.size:,} {series.dtype} values. The limit is {MAX_VALUES:,} real numbers")
    bands = math.prod(further) * (3 if page.photometric == PALETTE else 1)
    size = (page.imagelength, page.imagewidth)
    return Header(
        size=size[::-1] if _orientation(page) in TURNED else size,
        bands=bands,
        deep=page.photometric != PALETTE and series.dtype not in (np.uint8, bool),
        transparent=bands in (2, 4) and page.extrasamples[-1:] in ((PREMULTIPLIED,), (STRAIGHT,)),
    )


def values(series: Any) -> np.ndarray:
    """The image as (C, H, W), upright, with zero as black."""
    page = series.keyframe
    transparent = header(series).transparent
    plane_axes = (series.axes.index("Y"), series.axes.index("X"))
    image = np.moveaxis(series.asarray(maxworkers=1), plane_axes, (-2, -1))
    image = image.reshape(-1, *image.shape[-2:])
    if page.photometric == PALETTE:
        colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return upright(colours.astype(np.uint8)[:, image[0].astype(np.uint16)], _orientation(page))
    no_data = float(page.tags.valueof(NO_DATA) or 0)
    if no_data and image.dtype != np.uint8 and (image == no_data).any():
        raise ValueError(f"some pixels are {no_data:g}, which it declares to mean no data. Fill those with a value")
    top = _largest_value(image.dtype, page.bitspersample)
    if page.bitspersample < 8:
        image = np.rint(image * (255 / top)).astype(np.uint8)
        top = 255
    colours = image[:-1] if transparent else image
    if page.photometric == WHITE_IS_ZERO:
        colours[:] = top - colours
    if transparent and page.extrasamples[-1] == PREMULTIPLIED:
        opacity = np.where(image[-1] > 0, image[-1], top)
        colours[:] = np.minimum(colours * (top / opacity), top)
    return upright(image, _orientation(page))


def _largest_value(dtype: np.dtype, bits: int) -> int:
    if dtype.kind == "f":
        return 1
    sign_bits = 1 if dtype.kind == "i" else 0
    return int(2 ** (bits - sign_bits)) - 1


def _orientation(page: Any) -> Any:
    return page.tags.valueof(ORIENTATION)


def written(image: np.ndarray, transparent: bool) -> bytes:
    """A file of an image (C, H, W), whose last channel may be transparency."""
    import tifffile

    layout: dict[str, Any] = {}
    if len(image) > 1:
        extra = [0] * (len(image) - 2) + [STRAIGHT if transparent else 0]
        layout = {"planarconfig": "separate", "extrasamples": extra}
    file = io.BytesIO()
    tifffile.imwrite(file, image, photometric=BLACK_IS_ZERO, metadata=None, **layout)
    return file.getvalue()
