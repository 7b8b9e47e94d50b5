"""Judged pairs in a split dataset: which of them train, and which are scored."""

from collections.abc import Sequence

import numpy as np

from relvae.data.datasets import Pairs
from relvae.reading.judgements import Judgement
from relvae.reading.split_names import SPLITS, TRAIN, UNUSED


def as_pairs(judgements: Sequence[Judgement]) -> Pairs:
    """All that the judgements say, in an order that does not depend on their rows."""
    stated = [(a, b, true, tie) for a, b, true, tie, _ in judgements]
    implied = [(b, a, False, tie) for a, b, _, tie, reverse_is_false in judgements if reverse_is_false]
    return Pairs(*map(np.array, zip(*sorted(stated + implied), strict=True)))


def split_of_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The split that uses each pair, given its images' splits.

    A pair trains if both images do, and counts for the later split if neither does. Any other is UNUSED: the model
    has learned its training image's place, so it would be scored on what it has seen.
    """
    earlier, later = np.minimum(first, second), np.maximum(first, second)
    return np.where((earlier == UNUSED) | ((earlier == TRAIN) & (later != TRAIN)), UNUSED, later)


def describe(relation: str, judgements: Sequence[Judgement], parts: np.ndarray) -> str:
    """How many judgements each split uses. `parts` has each image's split."""
    a, b, _, ties, _ = np.array(judgements).T
    uses = split_of_pairs(parts[a], parts[b])
    counts = [f"{(uses == split).sum():,} {name}" for split, name in enumerate(SPLITS)]
    if unused := (uses == UNUSED).sum():
        counts.append(f"{unused:,} unused, since they join a training image to another")
    return f"{len(judgements):,} pairs judged for {relation}, with {ties.sum():,} tied ({', '.join(counts)})"
