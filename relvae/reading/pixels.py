"""Pixel values in the forms people have them, turned into one form: bytes, shaped (N, C, H, W)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from relvae.errors import InputError, notice

MAX_BANDS = 32
OVERSHOOT = 0.3  # How far past black and white resampling may have pushed floats, as a share of the range.
NEARLY_BLACK = 31  # Of 255.
DEPTHS = (10, 12, 14, 16)
DARK_INK, PALE_INK = 64, 191
BLACK, GREY, WHITE = 0, 128, 255


class Extremes(NamedTuple):
    """Each image's lowest and highest value."""

    lows: np.ndarray
    highs: np.ndarray
    whole: bool  # Whether the values are integers.

    def usual(self) -> tuple[float, float]:
        """The range without the outermost hundredth of the images, so that one stray value decides nothing."""
        if not (np.isfinite(self.lows).all() and np.isfinite(self.highs).all()):
            raise InputError("some pixel values are NaN or infinite. Replace them, such as with numpy.nan_to_num.")
        return float(np.quantile(self.lows, 0.01, method="lower")), float(
            np.quantile(self.highs, 0.99, method="higher")
        )

    def within(self, black: float, white: float) -> bool:
        low, high = self.usual()
        slack = 0 if self.whole else OVERSHOOT
        return low >= black - slack * (min(high, white) - black) and high <= white + slack * (white - black)


@dataclass(frozen=True)
class Scale:
    """How a source's values become bytes. It is chosen once, from the training images, and stored with a run.

    Attributes:
        black, white: The values that become 0 and 255, in a source that is not of bytes.
        binary: Whether bytes are 0 or 1.
        alpha: Whether a second or fourth channel is transparency.
        ground: The grey behind transparent pixels. None chooses for each image, as run folders of format 1 did.
    """

    black: float = 0
    white: float = 255
    binary: bool = False
    alpha: bool = True
    ground: int | None = BLACK

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == bool or (values.dtype == np.uint8 and self.binary and values.max() <= 1):
            return values.astype(np.uint8) * np.uint8(255)
        if values.dtype == np.uint8:
            return values
        scaled = (values - np.float64(self.black) if self.black else values).astype(np.float32)
        scaled *= 255 / (self.white - self.black)
        if not np.isfinite(scaled).all():
            raise InputError("some pixel values are NaN or infinite. Replace them, such as with numpy.nan_to_num.")
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)

    def has_alpha(self, channels: int) -> bool:
        return self.alpha and channels in (2, 4)

    def flattened(self, images: np.ndarray) -> np.ndarray:
        """Bytes (N, C, H, W), laid over the ground if they have transparency."""
        if not self.has_alpha(images.shape[1]):
            return images
        ink, clear = _ink_and_clearness(images)
        by_image = np.where(ink.max(axis=(1, 2, 3), keepdims=True) > 0, BLACK, WHITE)
        ground = by_image if self.ground is None else np.full_like(by_image, self.ground)
        return np.rint(ink + ground * clear).astype(np.uint8)


def black_and_white(extremes: Extremes) -> tuple[float, float]:
    """The usual range that values other than bytes lie in, or else their own."""
    low, high = extremes.usual()
    if extremes.within(0, 1):
        black, white = 0.0, 1.0
    elif extremes.within(0, high) and high <= NEARLY_BLACK:
        black, white = 0, high
    elif extremes.within(0, 255):
        black, white = 0, 255
    elif extremes.within(0, high):
        black, white = 0, next((2**bits - 1 for bits in DEPTHS if extremes.whole and high < 2**bits), high)
    elif extremes.within(-1, 1) and high - low > 1:
        black, white = -1, 1
    else:
        black, white = low, high if high > low else low + 1
    lowest, highest, margin = extremes.lows.min(), extremes.highs.max(), (white - black) / 100
    if lowest < black - margin or highest > white + margin:
        notice(f"pixel values run from {lowest:g} to {highest:g}. Those outside {black:g} to {white:g} are clipped.")
    return black, white


def _ink_and_clearness(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    opacity = images[:, -1:] / np.float32(255)
    return images[:, :-1] * opacity, 1 - opacity


def grounds_that_hide(images: np.ndarray) -> set[int]:
    """Of black and white, those on which one of these images with transparency would hardly show."""
    ink, clear = _ink_and_clearness(images)
    drawn = (clear.max(axis=(1, 2, 3)) > 0) & (clear.min(axis=(1, 2, 3)) < 1)
    hidden = {
        BLACK: ink.max(axis=(1, 2, 3)) < DARK_INK,
        WHITE: (ink + WHITE * clear).min(axis=(1, 2, 3)) > PALE_INK,
    }
    return {ground for ground, hides in hidden.items() if (hides & drawn).any()}


def ground_for(hiding: set[int]) -> int:
    return next(ground for ground in (BLACK, WHITE, GREY) if ground not in hiding)


def warn_of_alpha() -> None:
    notice("the images' last channel is taken for transparency. If it is a measured band, set `alpha: false`.")


def image_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """(C, H, W) of the images in an array of this shape."""
    if len(shape) == 3:
        return 1, shape[1], shape[2]
    return (shape[3], shape[1], shape[2]) if _has_channels_last(shape) else (shape[1], shape[2], shape[3])


def _has_channels_last(shape: Sequence[int]) -> bool:
    if len(shape) == 4:
        first, last = shape[1], shape[3]
        if first in (1, 3) or last in (1, 3, 4) or first == 4:
            return first not in (1, 3) and last in (1, 3, 4)
        if first != last and min(first, last) <= MAX_BANDS:
            return last < first
    raise InputError(
        f"images have shape {tuple(shape)}. Reshape them to (N, H, W), (N, C, H, W) or (N, H, W, C), "
        f"with up to {MAX_BANDS} channels."
    )


def channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3:
        return array[:, None]
    return array.transpose(0, 3, 1, 2) if _has_channels_last(array.shape) else array


def resize(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    if image.shape[1:] == tuple(size):
        return image
    planes = (Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR) for plane in image)
    return np.stack([np.asarray(plane) for plane in planes])


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Colour images (N, C, H, W) as grey ones, or the reverse."""
    count, found, height, width = images.shape
    if (found, channels) == (3, 1):
        tall = Image.fromarray(images.transpose(0, 2, 3, 1).reshape(-1, width, 3))
        return np.asarray(tall.convert("L")).reshape(count, 1, height, width)
    if found not in (1, channels):
        raise InputError(f"the images have {found} channels, and the model takes {channels}.")
    return np.broadcast_to(images, (count, channels, height, width))


def viewable(images: np.ndarray) -> np.ndarray:
    """Three channels for a figure: the first three of many, or the first of one or two."""
    return images[:, :3] if images.shape[1] >= 3 else images[:, :1].repeat(3, axis=1)


def adapted(stored: Scale, extremes: Extremes) -> Scale:
    """A run's scale, for new images that are not of bytes. Floats in 0 to 1 always keep their meaning."""
    if not extremes.whole and extremes.lows.min() >= 0 and extremes.highs.max() <= 1:
        return replace(stored, black=0, white=1)
    if extremes.within(stored.black, stored.white):
        return stored
    found = f"these values run from {extremes.lows.min():g} to {extremes.highs.max():g}"
    known = f"the run was trained on {stored.black:g} to {stored.white:g}"
    if (stored.black, stored.white) not in ((0, 1), (0, 255)):
        notice(f"{found}, and {known}. The rest is clipped.")
        return stored
    black, white = black_and_white(extremes)
    notice(f"{found}, and {known}. They are read as {black:g} for black and {white:g} for white.")
    return replace(stored, black=black, white=white)
