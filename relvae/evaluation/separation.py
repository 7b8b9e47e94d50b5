"""How well an embedding's distances part some classes, with nothing fitted on them: the transfer metrics."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from relvae.data.inputs import Inputs
from relvae.evaluation.intervals import Cases
from relvae.metrics import LEAD, LEAD_MARGIN, NEIGHBOUR_ACCURACY, ONE_SHOT_ACCURACY, PAIR_AUROC, REFERENCE, Metrics

MAX_IMAGES = 2000
EPISODES = 200


def images_to_score(labels: np.ndarray) -> np.ndarray:
    """The first labelled images, less those that are alone in their class. Empty unless two classes are left."""
    images = np.flatnonzero(labels >= 0)[:MAX_IMAGES]
    has_a_pair = np.bincount(labels[images]) > 1
    if has_a_pair.sum() < 2:
        return images[:0]
    return images[has_a_pair[labels[images]]]


def raw_embedding(inputs: Inputs, pooled_width: int | None) -> Tensor:
    """The backbone's pooled output, or else the inputs, at a length of 1. Distances then order pairs as cosines do."""
    rows = torch.cat([chunk.flatten(1)[:, :pooled_width] for chunk in inputs.chunks()])
    return torch.nn.functional.normalize(rows, dim=1)


def measure(embedding: Tensor, labels: np.ndarray) -> dict[str, Cases]:
    """Each transfer metric by the Euclidean distance, with each image as a case."""
    points = embedding.cpu().double()
    distances = torch.cdist(points, points).numpy()
    return {
        PAIR_AUROC: _pair_auroc(distances, labels),
        ONE_SHOT_ACCURACY: _one_shot(distances, labels),
        NEIGHBOUR_ACCURACY: _neighbour(distances, labels),
    }


def beside_reference(ours: Mapping[str, Cases], raw: Mapping[str, Cases], groups: np.ndarray | None) -> Metrics:
    """Each score with its interval, the raw features' score, and our lead over that with its margin."""
    metrics: Metrics = {}
    for name, cases in ours.items():
        lead = cases.less(raw[name])
        metrics |= {name: cases.score, **cases.ends(name, groups), f"{REFERENCE}/{name}": raw[name].score}
        metrics |= {f"{LEAD}/{name}": lead.score, f"{LEAD_MARGIN}/{name}": lead.margin(groups)}
    return metrics


def _pair_auroc(distances: np.ndarray, labels: np.ndarray) -> Cases:
    """The chance that an equal pair is closer than an unequal one. A tie counts half."""
    first, second = np.triu_indices(len(labels), 1)
    order = np.argsort(distances[first, second])
    first = first[order]
    second = second[order]
    ascending = distances[first, second]
    is_equal = labels[first] == labels[second]

    wins = np.empty(len(order))
    wins[is_equal] = 1 - _share_below(ascending[is_equal], ascending[~is_equal])
    wins[~is_equal] = _share_below(ascending[~is_equal], ascending[is_equal])
    score = float(wins[is_equal].mean())
    influences = (wins - score) / np.where(is_equal, is_equal.sum(), (~is_equal).sum())
    by_image = np.bincount(first, influences, len(labels)) + np.bincount(second, influences, len(labels))
    return Cases(score, by_image, np.arange(len(labels))[None])


def _share_below(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    below = np.searchsorted(ascending, values, "left")
    not_above = np.searchsorted(ascending, values, "right")
    return (below + not_above) / (2 * len(ascending))


def _one_shot(distances: np.ndarray, labels: np.ndarray) -> Cases:
    """In each episode, one random image stands for each class, and all others take the class of the nearest."""
    random = np.random.default_rng(0)
    classes = np.unique(labels)
    episodes = np.stack([random.choice(np.flatnonzero(labels == label), EPISODES) for label in classes], axis=1)
    hits = np.zeros(len(labels))
    asked = np.zeros(len(labels))
    for examples in episodes:
        is_asked = np.ones(len(labels), bool)
        is_asked[examples] = False
        hits += is_asked & (classes[distances[examples].argmin(axis=0)] == labels)
        asked += is_asked
    score = float(hits.sum() / asked.sum())
    return Cases(score, (hits - score * asked) / asked.sum(), np.arange(len(labels))[None])


def _neighbour(distances: np.ndarray, labels: np.ndarray) -> Cases:
    to_others = distances + np.diag(np.full(len(labels), np.inf))
    return Cases.of_share(labels[to_others.argmin(axis=1)] == labels, np.arange(len(labels))[None])
