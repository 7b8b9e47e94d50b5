"""Near copies: one picture that was saved again or resized. They are found by comparing small sketches."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

SIDE = 16
SKETCH_BYTES = SIDE * SIDE * 3
TINY_SIDE = 32  # Distinct images up to this size, such as digits, are often as alike as copies are.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# How far two sketches of one picture may differ, in levels of 255. A sketch's contrast is the standard deviation of
# its brightness. Photographs that were saved again or resized mostly differ by under 1.5, and others by over 5.
MIN_CONTRAST = 2.0
MAX_BRIGHTNESS_ERROR = 3.5
ROUNDING_ERROR = 0.5
MAX_SHARE_OF_CONTRAST = 0.1
MAX_COLOUR_ERROR = 5.0  # JPEG keeps colour less well than brightness.
# Saving again spreads its error over the picture. A defect or a shift changes a few places much.
MAX_PEAK = 16.0
HARMLESS_PEAK = 3.0
MAX_PEAK_TO_ERROR = 5.0

# Like images that are more than both of these show one scene or one product, and are not copies of one picture.
MAX_COPIES = 12
MAX_SHARE_OF_IMAGES = 0.05

NEIGHBOURS = 12
SEARCH_AXES = 16
SAMPLE_FOR_AXES = 5000
ROWS_AT_ONCE = 1000


def can_be_sketched(shape: tuple[int, ...]) -> bool:
    """Whether an image of this (C, H, W) is grey or in colour, and is not tiny."""
    return shape[0] in (1, 3) and max(shape[1:]) > TINY_SIDE


def blank_sketches(count: int) -> np.ndarray:
    """Read-only sketches that take no memory. Real ones would take as much as tiny images do."""
    return np.broadcast_to(np.uint8(0), (count, SKETCH_BYTES))


def sketch(image: np.ndarray) -> np.ndarray:
    """Bytes (C, H, W) shrunk to 16×16 RGB, as one row. It is blank for an image that cannot be sketched."""
    if not can_be_sketched(image.shape):
        return np.zeros(SKETCH_BYTES, np.uint8)
    picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
    small = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small.convert("RGB")).ravel()


def near_copies(sketches: np.ndarray) -> np.ndarray:
    """The pairs of rows that show one picture, as (2, links). A blank or flat sketch is linked to none.

    The links connect the copies of each picture, but need not hold every pair of them.
    """
    has_contrast = np.zeros(len(sketches), bool)
    for part in _parts(len(sketches)):
        has_contrast[part] = _brightness(sketches[part]).std(axis=1) >= MIN_CONTRAST
    rows = np.flatnonzero(has_contrast)
    if len(rows) < 2:
        return np.empty((2, 0), np.int64)
    first, second = rows[_close_pairs(_projected(sketches, rows))]
    are_copies = np.zeros(len(first), bool)
    for part in _parts(len(first)):
        are_copies[part] = _are_alike(sketches[first[part]], sketches[second[part]])
    return _without_crowds(np.stack([first[are_copies], second[are_copies]]), len(sketches))


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE))


def _brightness(sketches: np.ndarray) -> np.ndarray:
    return (sketches.reshape(-1, 3).astype(np.float32) @ LUMA).reshape(len(sketches), -1)


def _projected(sketches: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The brightness of these rows along its principal axes. No two are further apart there than in full."""
    sample = _brightness(sketches[rows[:: 1 + len(rows) // SAMPLE_FOR_AXES]])
    _, axes = np.linalg.eigh(np.cov(sample, rowvar=False))
    widest = axes[:, -SEARCH_AXES:]
    points = np.empty((len(rows), SEARCH_AXES))
    for part in _parts(len(rows)):
        points[part] = _brightness(sketches[rows[part]]) @ widest
    return points


def _close_pairs(points: np.ndarray) -> np.ndarray:
    """The pairs (2, n) of points that are close enough to be copies: each point with a few of its nearest."""
    from scipy.spatial import KDTree

    # A tree is slow among many equal points, so it gets only the first of them.
    distinct, firsts, numbers = np.unique(points, axis=0, return_index=True, return_inverse=True)
    equal = np.stack([firsts[numbers.ravel()], np.arange(len(points))])
    reach = MAX_BRIGHTNESS_ERROR * SIDE
    distances, neighbours = KDTree(distinct).query(distinct, 1 + NEIGHBOURS, eps=1, distance_upper_bound=reach)
    found = np.isfinite(distances)
    near = firsts[np.stack([np.nonzero(found)[0], neighbours[found]])]
    pairs = np.sort(np.concatenate([equal, near], axis=1), axis=0)
    return np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)


def _are_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of sketches, whether they differ no more than saving again or resizing makes them."""
    difference = first.astype(np.float32) - second
    in_brightness = _brightness(difference)
    error = _root_mean_square(in_brightness)
    peak = np.abs(in_brightness).max(axis=1)
    contrast = np.minimum(_brightness(first).std(axis=1), _brightness(second).std(axis=1))
    allowed_error = np.minimum(MAX_BRIGHTNESS_ERROR, ROUNDING_ERROR + MAX_SHARE_OF_CONTRAST * contrast)
    allowed_peak = np.minimum(MAX_PEAK, HARMLESS_PEAK + MAX_PEAK_TO_ERROR * error)
    return (error <= allowed_error) & (peak <= allowed_peak) & (_root_mean_square(difference) <= MAX_COLOUR_ERROR)


def _root_mean_square(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows).mean(axis=1))


def _without_crowds(links: np.ndarray, count: int) -> np.ndarray:
    """The links, but for those that connect too many of the `count` images to be the copies of one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    _, components = connected_components(graph, directed=False)
    sizes = np.bincount(components)[components[links[0]]]
    return links[:, sizes <= max(MAX_COPIES, MAX_SHARE_OF_IMAGES * count)]
