"""The inputs of a source's images: their pixels, a backbone's features of them, or the user's own features."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from relvae.config import DataConfig
from relvae.data.known import blaming
from relvae.errors import notice
from relvae.parsing.documents import FieldError
from relvae.progress import Progress
from relvae.reading import pixels
from relvae.reading.arrays import Array
from relvae.reading.features import read_rows
from relvae.reading.images import check_size
from relvae.reading.pixels import Scale
from relvae.reading.sources.source import Source
from relvae.reading.split_names import TRAIN

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo
    from relvae.backbones.extraction import Computer

MAX_IMAGE_VALUES = 3 * 256 * 256
THUMBNAIL_SIZE = (48, 48)
GROUND_SAMPLES = 32  # With a backbone, so that a load from the cache decodes few images.
MAX_DECODED = 500  # For thumbnails beside the user's own features, in each split.


@dataclass(frozen=True)
class Contents:
    """The inputs of some images, in the order in which they were asked for.

    Attributes:
        values: Bytes (N, C, H, W), or features (N, D).
        fingerprints: For each, a value that only its copies share, if its digest does not show them all.
        keys: What stands for each in the dataset's hash, if its values differ between machines.
        thumbnails: For features, gives small pictures of the images at some places, by place.
    """

    values: np.ndarray
    scale: Scale
    fingerprints: Sequence[bytes] | None
    keys: np.ndarray | None = None
    backbone: "BackboneInfo | None" = None
    thumbnails: Callable[[np.ndarray], dict[int, np.ndarray]] = field(default=lambda places: {})


def check_pixels_fit(source: Source, config: DataConfig, progress: Progress) -> tuple[int, int]:
    """The height and width that the images will have. Too many pixels are refused from the headers alone."""
    channels, height, width = source.images.shape(config.alpha, progress)
    size = config.size or (height, width)
    # Files in colour may all be grey, which only decoding shows.
    _check_shape((1 if source.names else channels, *size))
    check_size(len(source.images), (channels, *size))
    return size


def read_pixels(source: Source, rows: list[np.ndarray], config: DataConfig, progress: Progress) -> Contents:
    """The pixels of the images of each split, which are at `rows`."""
    size = check_pixels_fit(source, config, progress)
    scale = source.images.choose_scale(rows[TRAIN], config.alpha, progress)
    images, fingerprints = source.images.decode(np.concatenate(rows), size, scale, progress)
    _check_shape(images.shape[1:])
    if (highest := images[: len(rows[TRAIN])].max()) <= pixels.NEARLY_BLACK:
        notice(f"the images are nearly black: their brightest value is {highest} of 255. Scale them to fill the range.")
    return Contents(images, scale, fingerprints)


def _check_shape(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise FieldError(
            ("image_size",),
            f"images of {shape[1]}×{shape[2]} pixels are past the limit of {MAX_IMAGE_VALUES:,} values each. "
            "Set image_size, such as 64, to scale them down.",
        )


def compute_features(
    source: Source, rows: list[np.ndarray], config: DataConfig, progress: Progress, compute: "Computer | None"
) -> Contents:
    """The backbone's features. Only a few images are in memory at a time, and those in the cache are not read."""
    from relvae.backbones.backbone import load_backbone
    from relvae.backbones.extraction import HERE, extract

    with blaming("backbone"):
        backbone = load_backbone(str(config.backbone), config.size)
    check_size(len(source.images), (backbone.width, np.float32().itemsize))
    scale = source.images.choose_scale(rows[TRAIN], config.alpha, progress, most=GROUND_SAMPLES)
    extracted = extract(backbone, source.images, np.concatenate(rows), scale, progress, compute or HERE)
    keys = np.frombuffer(b"".join(extracted.keys), np.uint8).reshape(len(extracted.keys), -1)
    return Contents(extracted.features, scale, extracted.fingerprints, keys, backbone.info, extracted.thumbnails)


def given_features(
    source: Source, rows: list[np.ndarray], features: Array, config: DataConfig, progress: Progress
) -> Contents:
    """The user's features, which have a row for each image as the user counts them."""
    if features.shape[0] != len(source.images):
        raise FieldError(
            ("features",),
            f"there are {features.shape[0]:,} rows for {len(source.images):,} images. Give a row for each.",
        )
    order = np.concatenate(rows)
    with blaming("features"):
        values = read_rows(features, order if source.user_rows is None else source.user_rows[order])

    def thumbnails(places: np.ndarray) -> dict[int, np.ndarray]:
        if not (source.has_pictures and 0 < len(places) <= MAX_DECODED):
            return {}
        scale = source.images.choose_scale(order[places], config.alpha, progress)
        images = source.images.decode(order[places], THUMBNAIL_SIZE, scale, progress).images
        return dict(zip(places.tolist(), pixels.viewable(images), strict=True))

    return Contents(values, Scale(), [hashlib.sha256(row.data).digest() for row in values], thumbnails=thumbnails)
