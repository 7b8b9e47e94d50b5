"""What one training step is given. While they are drawn, all tensors have one more leading axis, for the steps."""

from typing import NamedTuple

import torch
from torch import Tensor


class Triples(NamedTuple):
    """Statements "first RELATION second" about images of the batch, half of them true.

    Attributes:
        pairs: (2, T), the two images' places in the batch.
        truth: (T, 1), 1 where the statement is true and 0 where it is false.
        weights: (T, relations), not 0 only for each triple's own relation. They sum to 1.
    """

    pairs: Tensor
    truth: Tensor
    weights: Tensor


class Views(NamedTuple):
    """Each image's warp (N, 2, 3), and its label (N,) if Eq may see that, or else -1."""

    warps: Tensor
    labels: Tensor


class Batch(NamedTuple):
    """Which images a step takes, and all that is random about it.

    Attributes:
        indices: (N,), the images' rows in the split.
        noise: (N, latent_size), with which codes are sampled from the posterior.
        corners: (2, N), where each shifted image starts within its padded one.
    """

    indices: Tensor
    noise: Tensor
    triples: Triples | None = None
    views: Views | None = None
    corners: Tensor | None = None


def joined(block: Batch) -> Batch:
    """A block without views as one batch, whose losses are the means of its steps'."""
    steps, size = block.indices.shape
    triples = block.triples
    corners = block.corners
    if triples is not None:
        batch_starts = size * torch.arange(steps, device=triples.pairs.device)
        pairs = triples.pairs + batch_starts[:, None, None]
        triples = Triples(
            torch.cat([*pairs], dim=1), triples.truth.flatten(0, 1), triples.weights.flatten(0, 1) / steps
        )
    if corners is not None:
        corners = torch.cat([*corners], dim=1)
    return Batch(block.indices.flatten(), block.noise.flatten(0, 1), triples, corners=corners)
