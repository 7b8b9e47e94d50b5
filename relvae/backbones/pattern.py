"""A fixed test pattern. Its features show whether a backbone still computes what it did, whatever its hash says."""

import base64
import hashlib

import numpy as np

# Of the features' own size. Another processor moves them by about a millionth, and lower precision by a thousandth.
TOLERANCE = 0.01
BLOCKS = (3, 7, 9)
BLOCK_SIDE = 29


def image() -> np.ndarray:
    """Coloured blocks with a fine grain, as bytes (3, H, W). They come from a hash, so no library can change them."""
    blocks = _bytes(BLOCKS).repeat(BLOCK_SIDE, axis=1).repeat(BLOCK_SIDE, axis=2)
    grain = _bytes(blocks.shape)
    return blocks // 4 * 3 + grain // 4


def _bytes(shape: tuple[int, ...]) -> np.ndarray:
    content = hashlib.shake_128(b"relvae").digest(int(np.prod(shape)))
    return np.frombuffer(content, np.uint8).reshape(shape)


def as_text(features: np.ndarray) -> str:
    return base64.b64encode(features.astype("<f4").tobytes()).decode()


def agree(stored: str, current: str) -> bool:
    """Whether two backbones' features of the pattern, each `as_text`, differ by rounding alone."""
    if stored == current:
        return True
    if len(stored) != len(current):
        return False
    before = np.frombuffer(base64.b64decode(stored), "<f4").astype(np.float64)
    now = np.frombuffer(base64.b64decode(current), "<f4").astype(np.float64)
    # Each is measured by its own size, or a few large features would hide a change in all the others.
    sizes = np.abs(now)
    typical_size = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    relative_errors = (before - now) / (sizes + typical_size)
    return bool(np.sqrt(np.mean(relative_errors**2)) <= TOLERANCE)
