"""Which training images would teach the most. Nothing here reads a validation or test image."""

import math
import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch.nn.functional import adaptive_avg_pool2d

from relvae.data.inputs import Inputs, Pixels
from relvae.prediction.linear import Basis
from relvae.prediction.targets import PAIR_GAP, Comparisons

MAX_SIDE = 24  # Pixels are compared at this size, or less.
CLUSTERED_AXES = 64
DOUBTFUL_A_CHOICE = 5  # Each chosen image stands for this many of those that are most in doubt.
CLASS_PENALTY, ORDER_PENALTY = 0.1, 0.3
IMAGES_AT_ONCE = 200


def rows_of(inputs: Inputs, images: np.ndarray) -> np.ndarray:
    """These images as centred rows of length 1."""
    parts = []
    for some in np.array_split(images, math.ceil(len(images) / IMAGES_AT_ONCE)):
        part = inputs.take(some)
        if isinstance(inputs, Pixels):
            part = adaptive_avg_pool2d(part, (min(inputs.shape[1], MAX_SIDE), min(inputs.shape[2], MAX_SIDE)))
        parts.append(part.flatten(1))
    rows = torch.cat(parts)
    return torch.nn.functional.normalize(rows - rows.mean(dim=0)).numpy()


def _ridge(rows: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """The weights of a ridge regression without an intercept."""
    basis = Basis.of(rows.astype(np.float64))
    return np.asarray(basis.axes @ basis.ridge(targets, penalty))


@threadpool_limits.wrap(limits=1)
def choose_images(rows: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The places of `count` rows whose label is -1.

    They are the most typical images of as many clusters. Once two classes are known, only the images are clustered
    for which a probe's two likeliest classes are closest.
    """
    known, candidates = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    if len(candidates) <= count or not count:
        return candidates[:count]
    classes, positions = np.unique(labels[known], return_inverse=True)
    if len(classes) > 1:
        truth, centre = np.eye(len(classes))[positions], rows[known].mean(axis=0)
        weights = _ridge(rows[known] - centre, truth - truth.mean(axis=0), CLASS_PENALTY)
        scores = np.sort((rows[candidates] - centre) @ weights + truth.mean(axis=0), axis=1)
        candidates = candidates[np.argsort(scores[:, -1] - scores[:, -2], kind="stable")[: DOUBTFUL_A_CHOICE * count]]
    axes = np.linalg.eigh(rows.T @ rows)[1][:, -CLUSTERED_AXES:]
    with warnings.catch_warnings(action="ignore"):  # Images may be so alike that clusters are left empty.
        clusters = KMeans(count, n_init=1, random_state=int(random.integers(2**31)))
        distances = clusters.fit_transform(rows[candidates] @ axes)
    chosen = []
    for cluster in range(count):
        chosen.append(distances[:, cluster].argmin())
        distances[chosen[-1]] = np.inf
    return candidates[chosen]


@threadpool_limits.wrap(limits=1)
def places_on_order(rows: np.ndarray, grades: np.ndarray, judged: Comparisons) -> np.ndarray | None:
    """Each row's predicted place, from the grades that are not -1 and the judged pairs. None if neither tells."""
    known = np.flatnonzero(grades >= 0)
    deviation = grades[known].std() if len(known) else 0
    design, targets = [rows[judged.a] - rows[judged.b]], [judged.sign * PAIR_GAP]
    if deviation:
        design.append(rows[known] - rows[known].mean(axis=0))
        targets.append((grades[known] - grades[known].mean()) / deviation)
    if not np.concatenate(targets).any():
        return None
    return np.asarray(rows @ _ridge(np.concatenate(design), np.concatenate(targets)[:, None], ORDER_PENALTY)[:, 0])


def choose_pairs(
    uses: np.ndarray, places: np.ndarray | None, taken: set[frozenset[int]], count: int, random: np.random.Generator
) -> list[tuple[int, int]]:
    """Up to `count` pairs that are not `taken`, of the images with the fewest `uses` so far.

    Each image meets its nearest on the predicted order, or one at random if there are no `places`.
    """
    uses, taken = uses.copy(), set(taken)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < count:
        # Further images join if the least used have all met each other.
        ranked, before = np.lexsort((random.random(len(uses)), uses)).tolist(), len(pairs)
        for images in (ranked[: 2 * (count - before)], ranked):
            waiting = images if places is None else sorted(images, key=lambda image: places[image])
            while waiting and len(pairs) < count:
                first = waiting.pop(0)
                second = next((other for other in waiting if frozenset((first, other)) not in taken), None)
                if second is not None:
                    waiting.remove(second)
                    taken.add(frozenset((first, second)))
                    uses[[first, second]] += 1
                    pairs.append((first, second))
            if len(pairs) > before:
                break
        else:
            break
    return pairs
