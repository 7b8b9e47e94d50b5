"""Means over seeds, and differences between them, with their 95% intervals."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half-width of its 95% interval, which one value does not have."""

    mean: float
    margin: float | None

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + ("" if self.margin is None else f" ± {self.margin:.3f}")

    def __abs__(self) -> "Estimate":
        return Estimate(abs(self.mean), self.margin)

    @property
    def sign(self) -> int:
        """The side of 0 on which the whole interval lies: 1 or -1, and else 0."""
        if self.margin is None or abs(self.mean) <= self.margin:
            return 0
        return 1 if self.mean > 0 else -1


def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def estimate(values: Sequence[float]) -> Estimate:
    if len(values) < 2:
        return Estimate(values[0], None)
    error = statistics.stdev(values) / len(values) ** 0.5
    return Estimate(statistics.fmean(values), _t_quantile(len(values) - 1) * error)


def difference(a: Sequence[float], b: Sequence[float]) -> Estimate:
    """The difference of two means, a less b, with Welch's interval."""
    gap = statistics.fmean(a) - statistics.fmean(b)
    if min(len(a), len(b)) < 2:
        return Estimate(gap, None)
    first, second = statistics.variance(a) / len(a), statistics.variance(b) / len(b)
    if first + second == 0:
        return Estimate(gap, 0.0)
    freedom = (first + second) ** 2 / (first**2 / (len(a) - 1) + second**2 / (len(b) - 1))
    return Estimate(gap, _t_quantile(freedom) * (first + second) ** 0.5)


def share_margin(share: float, count: int) -> float:
    """Half the width of Wilson's interval for a share of `count` independent cases."""
    z = statistics.NormalDist().inv_cdf(0.975)
    return float(z * (share * (1 - share) / count + (z / count) ** 2 / 4) ** 0.5 / (1 + z**2 / count))
