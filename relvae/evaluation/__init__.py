"""The evaluations. Each takes codes and labels, so it can score any representation."""

from typing import NamedTuple

from torch import Tensor


class Coded(NamedTuple):
    """One split: codes (replicas, N, m) and labels (N,)."""

    codes: Tensor
    labels: Tensor
