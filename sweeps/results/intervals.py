"""Means over seeds, differences between them, and scores over images, with their 95% intervals."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from relvae.metrics import Metrics, wilson

NEGLIGIBLE = 0.01  # A difference between two scores that has no interval must exceed this to count.
LEAST_MARGIN = 0.0005  # A narrower one would be shown as ± 0.000, which no finite sample can claim.


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half-width of its 95% interval, which one value does not have."""

    mean: float
    margin: float | None

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.margin:.3f}" if self.has_interval else f"{self.mean:.3f}"

    @property
    def has_interval(self) -> bool:
        """Whether its margin says anything. Values that are all alike give a margin of 0, however few the images."""
        return self.margin is not None and self.margin >= LEAST_MARGIN

    def __abs__(self) -> "Estimate":
        return Estimate(abs(self.mean), self.margin)

    @property
    def sign(self) -> int:
        """The side of 0 on which the whole interval lies: 1 or -1, and else 0."""
        if self.margin is None or abs(self.mean) <= self.margin:
            return 0
        return 1 if self.mean > 0 else -1


class ImageInterval(NamedTuple):
    """The ends of a score's 95% interval over the images."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.3f} to {self.high:.3f}"

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2


def over_images(row: Metrics, name: str) -> ImageInterval | None:
    """The interval of a score such as `val/probe_kappa`, if the run measured one."""
    split, _, metric = name.partition("/")
    low = row.get(f"{split}/low/{metric}")
    high = row.get(f"{split}/high/{metric}")
    return None if low is None or high is None else ImageInterval(low, high)


def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def estimate(values: Sequence[float]) -> Estimate:
    """The mean of these values, with Student's interval."""
    if len(values) < 2:
        return Estimate(values[0], None)
    error = statistics.stdev(values) / len(values) ** 0.5
    return Estimate(statistics.fmean(values), _t_quantile(len(values) - 1) * error)


def difference(a: Sequence[float], b: Sequence[float]) -> Estimate:
    """The difference of two means, a less b, with Welch's interval."""
    gap = statistics.fmean(a) - statistics.fmean(b)
    if min(len(a), len(b)) < 2:
        return Estimate(gap, None)
    first = statistics.variance(a) / len(a)
    second = statistics.variance(b) / len(b)
    if first + second == 0:
        return Estimate(gap, 0.0)
    freedom = (first + second) ** 2 / (first**2 / (len(a) - 1) + second**2 / (len(b) - 1))
    return Estimate(gap, _t_quantile(freedom) * (first + second) ** 0.5)


def share_margin(share: float, count: int) -> float:
    """Half the width of Wilson's interval for a share of `count` independent cases."""
    _, margin = wilson(share, count, z=statistics.NormalDist().inv_cdf(0.975))
    return margin
