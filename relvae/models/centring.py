"""Two ways to put inputs on a common scale before the encoder: by the training set, and each by itself."""

import numpy as np
import torch
from torch import Tensor, nn

from relvae.data.inputs import Inputs, Shape, kind_of

ROUNDING = 1e-6  # A value that varies by less than this share of its size is constant.
LEAST_DEVIATION = 0.02  # Added to an image's, so that a blank one is not stretched into noise.


class Centring(nn.Module):
    """Subtracts the training inputs' mean, and divides by their deviation.

    Photographs differ little from each other, so without it their first codes are nearly equal. Each feature has its
    own deviation, and all pixels share one. Both are frozen weights, since a module with buffers cannot be traced.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(shape), requires_grad=False)
        self.deviation = nn.Parameter(torch.ones(shape if kind_of(shape).is_unbounded else ()), requires_grad=False)

    def fit(self, inputs: Inputs, weights: np.ndarray | None = None) -> None:
        """`weights` has one for each feature. With 0 its deviation is infinite, so that it is never seen."""
        mean, variance = inputs.moments
        deviation = (variance if inputs.is_unbounded else variance.mean()).sqrt()
        varies = deviation > ROUNDING * (mean.abs() if inputs.is_unbounded else 1)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(varies, 1))
        if inputs.is_unbounded:
            self.deviation.clamp_(min=torch.from_numpy(inputs.least_deviations).float())
        if inputs.is_unbounded and weights is not None:
            self.deviation.div_(torch.from_numpy(weights))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.deviation

    def undo(self, centred: Tensor) -> Tensor:
        return centred * self.deviation.nan_to_num(posinf=0) + self.mean


def standardised(inputs: Tensor) -> Tensor:
    """Each input with a deviation of 1, and a mean of 0 in each channel. Its brightness and its contrast are lost."""
    every_axis = tuple(range(1, inputs.ndim))
    inputs = inputs - inputs.mean(dim=every_axis[-2:], keepdim=True)
    return inputs / ((inputs * inputs).mean(dim=every_axis, keepdim=True).sqrt() + LEAST_DEVIATION)
