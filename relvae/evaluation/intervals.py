"""The 95% interval of a score over pairs or puzzles. Those share their images, so they are not independent."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Split
from relvae.metrics import HIGH, LOW, Metrics, on_split, wilson

Z = 1.96


class Cases(NamedTuple):
    """A score between 0 and 1, and the pairs or puzzles that it was measured on.

    Attributes:
        influences: How far each case moves the score, to first order. They sum to 0.
        images: Each case's images, as (images a case, cases).
    """

    score: float
    influences: np.ndarray
    images: np.ndarray

    @classmethod
    def of_share(cls, is_right: np.ndarray, images: np.ndarray) -> "Cases":
        return cls(float(is_right.mean()), (is_right - is_right.mean()) / len(is_right), images)

    @classmethod
    def mean_of(cls, parts: Sequence["Cases"]) -> "Cases":
        influences = np.concatenate([part.influences for part in parts]) / len(parts)
        images = np.concatenate([part.images for part in parts], axis=1)
        return cls(statistics.fmean(part.score for part in parts), influences, images)

    def less(self, other: "Cases") -> "Cases":
        """The difference from another score on the same cases."""
        return Cases(self.score - other.score, self.influences - other.influences, self.images)

    def margin(self, groups: np.ndarray | None) -> float:
        """Half of the normal interval, which suits a difference. `groups` has each image's, if it has one."""
        return Z * math.sqrt(self._variance(self._units(groups)))

    def _units(self, groups: np.ndarray | None) -> np.ndarray:
        return self.images if groups is None else np.unique(groups, return_inverse=True)[1][self.images]

    def _variance(self, units: np.ndarray) -> float:
        by_unit = np.bincount(units.ravel(), np.tile(self.influences, len(units)))
        of_cases = self.influences @ self.influences
        return float(max(by_unit @ by_unit - (len(units) - 1) * of_cases, of_cases))

    def interval(self, split: str, metric: str, groups: np.ndarray | None) -> Metrics:
        return on_split(split, self.ends(metric, groups))

    def ends(self, metric: str, groups: np.ndarray | None) -> Metrics:
        """Those of Wilson's interval, for as many independent cases as would vary as much."""
        units = self._units(groups)
        variance = self._variance(units)
        spread = self.score * (1 - self.score)
        count = spread / variance if spread > 0 and variance > 0 else len(np.unique(units))
        centre, margin = wilson(self.score, count, Z)
        return {f"{LOW}/{metric}": float(centre - margin), f"{HIGH}/{metric}": float(centre + margin)}


def labelled_groups(split: Split) -> np.ndarray | None:
    """The groups of a split's labelled images."""
    return None if split.groups is None else split.groups[split.labels >= 0]
