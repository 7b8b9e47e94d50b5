"""The inputs of some images: their pixels, a backbone's features of them, or the user's own features."""

import hashlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from relvae.config.data import DataConfig
from relvae.data.assembly import Contents
from relvae.errors import notice
from relvae.images import pixels
from relvae.images.arrays import Array
from relvae.images.base import Images, check_size
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.ingest.annotations import blaming
from relvae.ingest.features import read_rows
from relvae.parsing.documents import FieldError
from relvae.progress import Progress

if TYPE_CHECKING:
    from relvae.backbones.backbone import Backbone
    from relvae.backbones.extraction import Computing

MAX_IMAGE_VALUES = 3 * 256 * 256
THUMBNAIL_SIDE = 48
GROUND_SAMPLES = 32  # With a backbone, so that a load from the cache decodes few images.
MAX_DECODED = 500  # For thumbnails beside the user's own features, in each split.
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Wanted:
    """The images whose inputs are to be fetched.

    Attributes:
        positions: Theirs among `images`, with the training images first.
        training: How many of them train.
        has_pictures: Whether `images` are images, and not the user's features standing in for them.
        feature_rows: Their rows in the user's own features, if there are any.
        scale: That of a stored dataset. Without it, the training images choose one.
        size: The height and width to which their pixels are scaled, if those are the inputs.
    """

    images: Images
    positions: np.ndarray
    training: int
    has_pictures: bool
    feature_rows: np.ndarray | None
    scale: Scale | None
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Fetcher:
    """Gives the kind of inputs that a config asks for.

    Attributes:
        features: The user's own, if the config names any.
        compute: Where a backbone's features are computed, if not on this machine's best device.
    """

    config: DataConfig
    features: Array | None
    progress: Progress
    compute: "Computing | None"

    def pixel_size(self, images: Images, usual_size: tuple[int, int] | None = None) -> tuple[int, int] | None:
        """The height and width of the inputs, or None for features. Too many pixels are refused from the headers."""
        if self.config.backbone or self.features is not None:
            return None
        channels, height, width = images.shape(self.config.alpha, self.progress)
        size = self.config.size or usual_size or (height, width)
        # Files in colour may all be grey, which only decoding shows.
        _check_shape((1 if isinstance(images, FileImages) else channels, *size))
        check_size(len(images), (channels, *size))
        return size

    def fetch(self, wanted: Wanted) -> Contents:
        if self.features is not None:
            return self._given_features(wanted, self.features)
        return self._computed_features(wanted) if self.config.backbone else self._pixels(wanted)

    def _scale(self, wanted: Wanted, most: int | None = None) -> Scale:
        training = wanted.positions[: wanted.training]
        return wanted.scale or wanted.images.choose_scale(training, self.config.alpha, self.progress, most)

    def _pixels(self, wanted: Wanted) -> Contents:
        assert wanted.size
        scale = self._scale(wanted)
        decoded = wanted.images.decode(wanted.positions, wanted.size, scale, self.progress, self.config.jpeg_draft)
        _check_shape(decoded.images.shape[1:])
        highest = decoded.images[: wanted.training].max()
        if highest <= pixels.NEARLY_BLACK:
            notice(
                f"the images are nearly black: their brightest value is {highest} of 255. Scale them to fill the range."
            )
        return Contents(decoded.images, scale, decoded.fingerprints, decoded.sketches)

    def _computed_features(self, wanted: Wanted) -> Contents:
        """The backbone's features. Only a few images are in memory at a time, and those in the cache are not read."""
        from relvae.backbones.extraction import HERE, extract

        backbone = backbone_of(self.config)
        check_size(len(wanted.images), (backbone.width, np.float32().itemsize))
        scale = self._scale(wanted, most=GROUND_SAMPLES)
        extracted = extract(backbone, wanted.images, wanted.positions, scale, self.progress, self.compute or HERE)
        return Contents(
            extracted.features,
            scale,
            extracted.fingerprints,
            extracted.sketches,
            keys=np.frombuffer(b"".join(extracted.keys), np.uint8).reshape(len(extracted.keys), -1),
            backbone=backbone.info,
            pooled_width=backbone.pooled_width,
            thumbnails=extracted.thumbnails,
        )

    def _given_features(self, wanted: Wanted, features: Array) -> Contents:
        assert wanted.feature_rows is not None
        with blaming("features"):
            values = read_rows(features, wanted.feature_rows)

        def thumbnails(places: np.ndarray) -> dict[int, np.ndarray]:
            if not (wanted.has_pictures and 0 < len(places) <= MAX_DECODED):
                return {}
            positions = wanted.positions[places]
            scale = wanted.images.choose_scale(positions, self.config.alpha, self.progress)
            _, height, width = wanted.images.shape(self.config.alpha, self.progress)
            size = [max(1, round(THUMBNAIL_SIDE * side / max(height, width))) for side in (height, width)]
            images = wanted.images.decode(positions, size, scale, self.progress).images
            return dict(zip(places.tolist(), pixels.viewable(images), strict=True))

        fingerprints = [hashlib.sha256(row.data).digest() for row in values]
        return Contents(values, Scale(), fingerprints, thumbnails=thumbnails)


def backbone_of(config: DataConfig) -> "Backbone":
    """The backbone that a config names, with its preprocessing and its precision."""
    from relvae.backbones.backbone import load_backbone

    with blaming("backbone"):
        backbone = load_backbone(str(config.backbone), config.size, config.jpeg_draft)
    return backbone.in_precision(config.backbone_precision)


def features_digest(features: Array) -> str:
    """The SHA-256 of the user's own features, in their own order."""
    digest = hashlib.sha256()
    for piece in features.pieces(ROWS_AT_ONCE):
        digest.update(np.ascontiguousarray(piece, np.float32).data)
    return digest.hexdigest()


def _check_shape(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise FieldError(
            ("image_size",),
            f"images of {shape[1]}×{shape[2]} pixels are past the limit of {MAX_IMAGE_VALUES:,} values each. "
            "Set image_size, such as 64, to scale them down.",
        )
