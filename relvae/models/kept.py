"""Features that a model's codes keep beside its latents, so that they still tell apart what training never showed."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from relvae.data.datasets import Dataset
from relvae.data.inputs import Inputs
from relvae.prediction.scaling import scaling_of

MOST_KEPT = 128
MAX_ROWS = 5000
RIDGE = 2.0  # Times the mean variance within classes. Weaker directions are hardly shrunk.


def kept_width(features: int) -> int:
    return min(MOST_KEPT, features)


class KeptFeatures(nn.Module):
    """The main directions of the standardised pooled features, scaled to one length for every image.

    So their Euclidean distance orders pairs as their cosine does.
    """

    centre: Tensor
    projection: Tensor
    length: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("projection", torch.zeros(features, kept_width(features)))
        self.register_buffer("length", torch.ones(()))

    @classmethod
    def fitted(cls, dataset: Dataset, classes: Sequence[int], latents: Tensor, share: float) -> "KeptFeatures":
        """Those that have this share of the codes' variance, beside the training images' `latents`.

        The directions in which the images of one of the `classes` differ among themselves are shrunk.
        """
        kept = cls(dataset.shape[0])
        projection = dataset.remembered(("kept features", *classes), lambda: _projection(dataset, classes))
        inputs = dataset.splits["train"].inputs
        kept.centre.copy_(_centre(inputs, is_used=projection.any(dim=1)))
        kept.projection[:, : projection.shape[1]] = projection

        at_length_1 = torch.cat([kept(chunk) for chunk in inputs.chunks()]).var(dim=0).sum().item()
        wanted = latents.var(dim=0).sum().item() * share / (1 - share)
        kept.length.fill_(math.sqrt(wanted / (at_length_1 or 1)))
        return kept.to(latents.device)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.length * nn.functional.normalize((inputs - self.centre) @ self.projection, dim=1)


def _centre(inputs: Inputs, is_used: Tensor) -> Tensor:
    """The training mean, times its share of the standardised features' mean square.

    A large mean is what all images have in common. A small one is mostly that of the training classes, and taking
    all of it away would move the images of any other classes in one direction.
    """
    mean, variance = inputs.moments
    mean_square = (mean.square() / variance)[is_used].mean().nan_to_num()
    return mean * mean_square / (mean_square + 1)


def _projection(dataset: Dataset, classes: Sequence[int]) -> Tensor:
    """From the centred features to the kept directions: (features, directions)."""
    train = dataset.splits["train"]
    scaling = scaling_of(dataset, None if dataset.pooled_width is None else 0.0)
    is_taught = np.isin(train.labels, classes)
    images = np.argsort(~is_taught, kind="stable")[:MAX_ROWS]
    rows = torch.from_numpy(scaling.rows(train.inputs, images)).double()

    taught = images[is_taught[images]]  # These come first.
    directions = _shrinking(rows[: len(taught)], train.labels[taught])
    shrunk = rows @ directions
    principal = torch.linalg.eigh(shrunk.T @ shrunk).eigenvectors.flip(1)[:, :MOST_KEPT]

    factors = torch.from_numpy(scaling.factors)
    is_used = factors != 0
    projection = torch.zeros(len(factors), principal.shape[1])
    projection[is_used] = factors[is_used, None] * (directions @ principal).float()
    return projection


def _shrinking(rows: Tensor, labels: np.ndarray) -> Tensor:
    """Within-class covariance normalisation, with a ridge. Without labels, it changes nothing."""
    residuals = rows.clone()
    for label in np.unique(labels):
        is_member = torch.from_numpy(labels == label)
        residuals[is_member] -= rows[is_member].mean(dim=0)
    if not residuals.any():
        return torch.eye(rows.shape[1], dtype=rows.dtype)
    variances, axes = torch.linalg.eigh(residuals.T @ residuals)
    shrinking: Tensor = axes / (variances / variances.mean() + RIDGE).sqrt()
    return shrinking
