"""Which training images would teach the most. Nothing here reads a validation or test image."""

import heapq
import math

import numpy as np
import torch
from scipy.special import softmax
from threadpoolctl import threadpool_limits
from torch.nn.functional import adaptive_avg_pool2d, normalize

from relvae.data.inputs import Inputs, Pixels
from relvae.prediction.discriminant import class_ridge, classifier
from relvae.prediction.folded import USUAL_SHARPNESS
from relvae.prediction.grades import ORDER_PENALTY
from relvae.prediction.linear import Basis, Linear
from relvae.prediction.ridge import Ridge
from relvae.prediction.targets import PAIR_GAP, Comparisons

MAX_SIDE = 24  # Pixels are compared at this size, or less.
KERNEL_SHARPNESS = 2.0
CUT_SHARPNESS = 8.0
IMAGES_AT_ONCE = 200


def rows_of(inputs: Inputs, images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """These images as centred rows of length 1. Features are multiplied by their `weights`."""
    parts = []
    for some in np.array_split(images, math.ceil(len(images) / IMAGES_AT_ONCE)):
        part = inputs.take(some)
        if isinstance(inputs, Pixels):
            part = adaptive_avg_pool2d(part, (min(inputs.shape[1], MAX_SIDE), min(inputs.shape[2], MAX_SIDE)))
        else:
            part = (part * torch.from_numpy(weights))[:, torch.from_numpy(weights > 0)]
        parts.append(part.flatten(1))
    rows = torch.cat(parts)
    return normalize(rows - rows.mean(dim=0)).numpy()


def _ridge(rows: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """The weights of a ridge regression without an intercept."""
    basis = Basis.of(rows.astype(np.float64))
    return np.asarray(basis.axes @ basis.ridge(targets, penalty))


def margins(scores: np.ndarray) -> np.ndarray:
    """By how much each row's highest score leads its second."""
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]


@threadpool_limits.wrap(limits=1)
def class_doubts(rows: np.ndarray, labels: np.ndarray, guessing: Linear | None) -> np.ndarray:
    """From 0 to 1, how much each row's class is in doubt. A label of -1 is unknown.

    It averages a probe on the labels alone and, if given, the `guessing` one. That is often sure of a whole cluster
    that it has guessed wrong, which shows only in that the two disagree.
    """
    known = np.flatnonzero(labels >= 0)
    classes = np.unique(labels[known])
    if len(classes) < 2:
        return np.ones(len(rows))
    one_hot = (labels[known, None] == classes).astype(float)
    probes = filter(None, [classifier(class_ridge(rows[known]), one_hot), guessing])
    probabilities = [softmax(USUAL_SHARPNESS * probe(rows), axis=1) for probe in probes]
    return 1 - margins(np.mean(probabilities, axis=0))


@threadpool_limits.wrap(limits=1)
def grade_doubts(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From 0 to 1, how near each row's predicted place is to a cut between two grades."""
    known = np.flatnonzero(labels >= 0)
    places = Ridge(rows[known], ORDER_PENALTY).fit(labels[known, None].astype(float))(rows)
    sizes = np.unique(labels[known], return_counts=True)[1]
    cuts = np.quantile(places, sizes.cumsum()[:-1] / len(known))
    distances = np.abs(places - cuts).min(axis=1) / (places.std() or 1.0)
    return np.asarray(np.exp(-CUT_SHARPNESS * distances))


@threadpool_limits.wrap(limits=1)
def choose_images(labelled: np.ndarray, candidates: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` candidate rows, the best first.

    A row is covered as far as it is like its nearest labelled row. Each choice adds the most cover to the candidates,
    each of which counts by its weight. So it is typical of many that matter, and unlike those that have a label.
    """
    similarities = _similarities(candidates, candidates)
    cover = _similarities(candidates, labelled).max(axis=1, initial=0)

    def gain(place: int) -> float:
        return float(np.maximum(similarities[place] - cover, 0) @ weights)

    # A gain only falls as others are chosen, so most need not be computed again.
    queue = sorted((-gain(place), place) for place in range(len(candidates)))
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, place = heapq.heappop(queue)
        entry = (-gain(place), place)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(place)
            cover = np.maximum(cover, similarities[place])
    return np.array(chosen, int)


def _similarities(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A Gaussian kernel of their directions."""
    cosines = normalize(torch.from_numpy(rows)).numpy() @ normalize(torch.from_numpy(others)).numpy().T
    return np.asarray(np.exp(KERNEL_SHARPNESS * (cosines - 1)))


@threadpool_limits.wrap(limits=1)
def places_on_order(rows: np.ndarray, grades: np.ndarray, judged: Comparisons) -> np.ndarray | None:
    """Each row's predicted place, from the grades that are not -1 and the judged pairs. None if neither tells."""
    known = np.flatnonzero(grades >= 0)
    deviation = grades[known].std() if len(known) else 0
    design = [rows[judged.a] - rows[judged.b]]
    targets = [judged.sign * PAIR_GAP]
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
    uses = uses.copy()
    taken = set(taken)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < count:
        # Further images join if the least used have all met each other.
        ranked = np.lexsort((random.random(len(uses)), uses)).tolist()
        before = len(pairs)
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
