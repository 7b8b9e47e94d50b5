"""Pixel values in the forms people have them, turned into one form: bytes, shaped (N, C, H, W)."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from relvae.errors import InputError, notice

MAX_BANDS = 32
OVERSHOOT = 0.3  # How far past black and white resampling may have pushed floats, as a share of the range.
NEARLY_BLACK = 31  # Of 255.
FAR_FROM_ONE = 8  # On a scale that runs this far, values in 0 to 1 are a mistake and not a dark image.
DEPTHS = (10, 12, 14, 16)
DARK_INK = 64
PALE_INK = 191
BLACK = 0
GREY = 128
WHITE = 255
STRIP_PIXELS = 1 << 20
TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.
NOT_FINITE = "some pixel values are NaN or infinite. Replace them, such as with numpy.nan_to_num."


class Header(NamedTuple):
    """What an image file says of itself before it is decoded."""

    size: tuple[int, ...]  # Height and width, once upright.
    bands: int
    deep: bool  # Whether its values are other than bytes.
    transparent: bool  # Whether its last band is transparency.


class Extremes(NamedTuple):
    """The lowest and the highest value of each of some images, and the type of their values."""

    lows: np.ndarray
    highs: np.ndarray
    dtype: np.dtype

    @classmethod
    def joined(cls, parts: Sequence["Extremes"]) -> "Extremes":
        """Several types' extremes as one. Integers alone count if there are any, since floats are then in 0 to 1."""
        counted = [part for part in parts if part.are_integers] or parts
        lows, highs, dtypes = zip(*counted, strict=True)
        return cls(np.concatenate(lows), np.concatenate(highs), dtypes[0])

    @property
    def are_integers(self) -> bool:
        return self.dtype.kind != "f"

    def usual(self) -> tuple[float, float]:
        """The range without the outermost hundredth of the images, so that one stray value decides nothing."""
        if not (np.isfinite(self.lows).all() and np.isfinite(self.highs).all()):
            raise InputError(NOT_FINITE)
        low = np.quantile(self.lows, 0.01, method="lower")
        high = np.quantile(self.highs, 0.99, method="higher")
        return float(low), float(high)

    def within(self, black: float, white: float) -> bool:
        """Whether the usual range lies between these two. Floats may overshoot them a little."""
        low, high = self.usual()
        slack = 0 if self.are_integers else OVERSHOOT
        lowest_allowed = black - slack * (min(high, white) - black)
        highest_allowed = white + slack * (white - black)
        return low >= lowest_allowed and high <= highest_allowed


@dataclass(frozen=True)
class Scale:
    """The rule by which values become bytes. It is chosen once, from the training images, and stored with a run.

    Attributes:
        black, white: The training values that become 0 and 255, unless those are bytes.
        binary: Whether an image of only 0 and 1 is black and white.
        alpha: Whether a second or fourth channel is transparency.
        ground: The grey behind transparent pixels. With None it is black, or white for an image of black ink.
        trained_on: The type of the training values.
        transparent: Whether training images were seen to have transparent pixels. It changes no value.
    """

    black: float = 0
    white: float = 255
    binary: bool = False
    alpha: bool = True
    ground: int | None = BLACK
    trained_on: Literal["bytes", "integers", "floats"] = "bytes"
    transparent: bool = field(default=False, compare=False)

    def with_unit_floats(self) -> "Scale":
        """This scale for a caller whose floats are in 0 to 1, whatever the training values were."""
        return replace(self, black=0, white=1) if self.trained_on == "floats" else self

    def range_of(self, dtype: np.dtype) -> tuple[float, float]:
        """Black and white among values of this type. They never depend on the values."""
        if dtype.kind == "f":
            return (self.black, self.white) if self.trained_on == "floats" else (0, 1)
        if self.trained_on == "integers" or (self.trained_on == "floats" and self.white > 1):
            return self.black, self.white
        if self.binary:
            return 0, 1
        is_uint16 = dtype.kind == "u" and dtype.itemsize == 2
        return (0, 65535) if is_uint16 else (0, 255)

    def check(self, extremes: Extremes) -> None:
        """Refuses new images, other than bytes, that are plainly on another scale."""
        black, white = self.range_of(extremes.dtype)
        low, high = extremes.usual()
        slack = OVERSHOOT * (white - black)
        # 16-bit values are often of 12 bits, which only training on them would have shown.
        depth_is_assumed = white == 65535 and self.white != 65535
        dimmest = 4095 if depth_is_assumed else max(1, white / 255)
        is_outside = low < black - slack or high > white + slack
        is_too_dim = white >= FAR_FROM_ONE and low >= 0 and 0 < high <= dimmest
        if is_outside or is_too_dim:
            kind = "integers" if extremes.are_integers else "floats"
            raise InputError(
                f"these {extremes.dtype.name} images run from {low:g} to {high:g}, and this model takes "
                f"{kind} in {black:g} to {white:g}. Scale them, or give uint8."
            )

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """One image (C, H, W) or several (N, C, H, W) as uint8."""
        if values.dtype == bool:
            return values * np.uint8(255)
        if values.dtype == np.uint8 and self.binary:
            is_mask = values.max(axis=(-3, -2, -1), keepdims=True) <= 1
            return np.where(is_mask, values * np.uint8(255), values)
        if values.dtype == np.uint8:
            return values
        black, white = self.range_of(values.dtype)
        scaled = (values - np.float64(black) if black else values).astype(np.float32)
        scaled *= 255 / (white - black)
        if not np.isfinite(scaled).all():
            raise InputError(NOT_FINITE)
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)

    def has_alpha(self, channels: int) -> bool:
        return self.alpha and channels in (2, 4)

    def bands_of(self, channels: int) -> int:
        """How many of an image's channels are left once it is laid over the ground."""
        return channels - 1 if self.has_alpha(channels) else channels

    def flattened(self, images: np.ndarray) -> np.ndarray:
        """Bytes (N, C, H, W), laid over the ground if they have transparency."""
        if not self.has_alpha(images.shape[1]):
            return images
        if self.ground is None:
            ground = np.where(_contrasts(images)[0] > 0, BLACK, WHITE)[:, None, None, None]
        else:
            ground = np.full((len(images), 1, 1, 1), self.ground)
        flat = np.empty_like(images[:, :-1])
        for rows, ink, clear in _ink_and_clearness(images):
            flat[:, :, rows] = np.rint(ink + ground * clear)
        return flat


def scale_for(extremes: Extremes) -> Scale:
    """The scale for training values other than bytes: the usual range that they lie in, or else their own."""
    low, high = extremes.usual()
    if extremes.within(0, 1):
        black = 0.0
        white = 1.0
    elif extremes.within(0, high) and high <= NEARLY_BLACK:
        black = 0
        white = high
    elif extremes.within(0, 255):
        black = 0
        white = 255
    elif extremes.within(0, high):
        black = 0
        white = next((2**bits - 1 for bits in DEPTHS if extremes.are_integers and high < 2**bits), high)
    elif extremes.within(-1, 1) and high - low > 1:
        black = -1
        white = 1
    else:
        black = low
        white = high if high > low else low + 1
    spans = extremes.highs - extremes.lows
    margin = (white - black) / 100
    span = np.median(spans[spans > 0]) if spans.any() else np.inf
    if span < margin and high - low > 100 * span:
        raise InputError(
            f"pixel values run from {low:g} to {high:g}, but in most images they differ by {span:g} or less, so "
            "those would be blank. If one of these values means no data, replace it."
        )
    lowest = extremes.lows.min()
    highest = extremes.highs.max()
    if lowest < black - margin or highest > white + margin:
        notice(f"pixel values run from {lowest:g} to {highest:g}. Those outside {black:g} to {white:g} are clipped.")
    return Scale(black, white, trained_on="integers" if extremes.are_integers else "floats")


def strips(height: int, width: int) -> Iterator[slice]:
    """An image's rows, as many at a time as take little memory."""
    step = max(1, STRIP_PIXELS // max(1, width))
    return (slice(start, min(start + step, height)) for start in range(0, height, step))


def _ink_and_clearness(images: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each strip of rows: the colours times their opacity, and the share of the ground that shows through."""
    for rows in strips(*images.shape[2:]):
        opacity = images[:, -1:, rows] / np.float32(255)
        yield rows, images[:, :-1, rows] * opacity, 1 - opacity


def _contrasts(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's brightest value on black, and its darkest on white."""
    by_strip = [
        (ink.max(axis=(1, 2, 3)), (ink + WHITE * clear).min(axis=(1, 2, 3)))
        for _, ink, clear in _ink_and_clearness(images)
    ]
    return np.max(by_strip, axis=0)[0], np.min(by_strip, axis=0)[1]


def grounds_that_hide(images: np.ndarray) -> set[int]:
    """Of black and white, those on which one of these images with transparency would hardly show."""
    opacity = images[:, -1]
    is_clear_somewhere = opacity.min(axis=(1, 2)) < 255
    is_drawn_somewhere = opacity.max(axis=(1, 2)) > 0
    drawn = is_clear_somewhere & is_drawn_somewhere
    brightest, darkest = _contrasts(images)
    hidden = {BLACK: brightest < DARK_INK, WHITE: darkest > PALE_INK}
    return {ground for ground, hides in hidden.items() if (hides & drawn).any()}


def ground_for(hiding: set[int]) -> int:
    return next(ground for ground in (BLACK, WHITE, GREY) if ground not in hiding)


def upright(image: np.ndarray, orientation: Any) -> np.ndarray:
    """An image (C, H, W), turned as its EXIF orientation says."""
    if orientation in TURNED:
        image = image.transpose(0, 2, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, :, ::-1]
    return image[:, ::-1] if orientation in (3, 4, 7, 8) else image


def fingerprint(image: np.ndarray) -> bytes:
    """16 bytes that only images (C, H, W) with the same pixels share."""
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image.transpose(1, 2, 0)).data)
    return digest.digest()[:16]


def image_axes(shape: Sequence[int], known: Sequence[int] = ()) -> tuple[int, int, int, int]:
    """The axes of N, C, H and W in an array of images, whose (C, H, W) may be `known`. (N, H, W) gains a last one."""
    channels_first = (0, 1, 2, 3)
    channels_last = (0, 3, 1, 2)
    if len(shape) == 3:
        return channels_last
    if len(shape) == 4:
        for axes in (channels_first, channels_last):
            if [shape[axis] for axis in axes[1:]] == list(known):
                return axes
        first = shape[1]
        last = shape[3]
        if first in (1, 3):
            return channels_first
        if last in (1, 3, 4):
            return channels_last
        if first == 4:
            return channels_first
        if first != last and min(first, last) <= MAX_BANDS:
            return channels_last if last < first else channels_first
    raise InputError(
        f"images have shape {tuple(shape)}. Reshape them to (N, H, W), (N, C, H, W) or (N, H, W, C), "
        f"with up to {MAX_BANDS} channels."
    )


def resize(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    if image.shape[1:] == tuple(size):
        return image
    planes = (Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR) for plane in image)
    return np.stack([np.asarray(plane) for plane in planes])


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Colour images (N, C, H, W) as grey ones, or the reverse."""
    count, given, height, width = images.shape
    if (given, channels) == (3, 1):
        tall = Image.fromarray(images.transpose(0, 2, 3, 1).reshape(-1, width, 3))
        return np.asarray(tall.convert("L")).reshape(count, 1, height, width)
    if given not in (1, channels):
        raise InputError(f"the images have {given} channels, and the model takes {channels}.")
    return np.broadcast_to(images, (count, channels, height, width))


def viewable(images: np.ndarray) -> np.ndarray:
    """Three channels for a figure: the first three of many, or the first of one or two."""
    return images[:, :3] if images.shape[1] >= 3 else images[:, :1].repeat(3, axis=1)
