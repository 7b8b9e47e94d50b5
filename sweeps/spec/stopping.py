"""When a cell's search has done enough: the rules behind a spec's `patience` and `target`."""

import statistics
from collections.abc import Iterable
from enum import StrEnum

NOISE_SAMPLE = 3  # The noise is the standard deviation of so many of the best scores.


class EarlyEnd(StrEnum):
    """The spec field that has ended a cell's search before its budget."""

    PATIENCE = "patience"
    TARGET = "target"


def trials_without_gain(scores: Iterable[float | None]) -> int:
    """How many trials have ended since the last one that beat the best before it by more than the noise.

    `scores` are in the order of the trials, and more is better. A trial that did not finish has None. Nothing is
    counted before the first score, since a search that has found no model yet must go on.
    """
    best: list[float] = []
    count = 0
    for score in scores:
        if score is None:
            count += bool(best)
            continue
        noise = statistics.stdev(best) if len(best) == NOISE_SAMPLE else 0
        is_gain = not best or score > best[0] + noise
        count = 0 if is_gain else count + 1
        best = sorted([*best, score], reverse=True)[:NOISE_SAMPLE]
    return count
