"""How a probe scales its inputs: features by their deviations and their layers' weights, codes and pixels as one."""

from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs
from relvae.prediction.linear import Linear

ROUNDING = 1e-6  # A column that varies by less than this share of its size is constant.


class Scaling(NamedTuple):
    """Centres inputs, multiplies each column by its factor, and leaves out the columns whose factor is 0."""

    centre: np.ndarray
    factors: np.ndarray

    @classmethod
    def standardising(cls, inputs: Inputs, weights: np.ndarray | float = 1.0) -> "Scaling":
        """Gives each column a deviation in proportion to its weight, and the rows a mean squared length of 1."""
        mean, variance = (moment.flatten().numpy() for moment in inputs.moments)
        varies = np.sqrt(variance) > ROUNDING * np.abs(mean)
        deviations = np.maximum(np.sqrt(variance), inputs.least_deviations)
        return cls._of_unit_length(mean, variance, weights * varies / np.where(varies, deviations, 1))

    @classmethod
    def uniform(cls, inputs: Inputs) -> "Scaling":
        """Keeps the columns' proportions, as codes and pixels need: one that hardly varies is only noise."""
        mean, variance = (moment.flatten().numpy() for moment in inputs.moments)
        return cls._of_unit_length(mean, variance, np.ones(len(mean)))

    @classmethod
    def _of_unit_length(cls, mean: np.ndarray, variance: np.ndarray, factors: np.ndarray) -> "Scaling":
        length = np.sqrt(variance @ np.square(factors)) or 1.0
        return cls(mean.astype(np.float32), (factors / length).astype(np.float32))

    def rows(self, inputs: Inputs, images: np.ndarray) -> np.ndarray:
        kept = self.factors != 0
        values = inputs.take(images).flatten(1).numpy()
        return (values[:, kept] - self.centre[kept]) * self.factors[kept]

    def on_centred_inputs(self, probe: Linear) -> Linear:
        """A map of the scaled rows, as one of the inputs less `centre`."""
        kept = self.factors != 0
        weight = np.zeros((len(kept), probe.weight.shape[1]))
        weight[kept] = probe.weight * self.factors[kept, None]
        return Linear(weight, probe.bias)


def column_weights(dataset: Dataset, weight: float | None) -> np.ndarray:
    """Each input's weight: 1 for the pooled output, and `weight` for the early layers."""
    weights = np.ones(int(np.prod(dataset.shape)), np.float32)
    if weight is not None:
        weights[dataset.pooled_width :] = weight
    return weights


def scaling_of(dataset: Dataset, weight: float | None) -> Scaling:
    """The scaling with which a probe reads the dataset's inputs."""
    inputs = dataset.splits["train"].inputs
    if isinstance(inputs, Features):
        return Scaling.standardising(inputs, column_weights(dataset, weight))
    return Scaling.uniform(inputs)
