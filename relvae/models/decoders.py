"""Relation decoders. Each maps two sets of codes, (T, m) and (T, m), to logits (T, relations)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from relvae.config import ModelConfig


def _small(*shape: int) -> Tensor:
    """Small random weights. They are scaled in place, which is quick on the meta device too."""
    return torch.randn(shape).mul_(0.1)


class DynamicComparator(nn.Module):
    """The paper's DC, with 3m + 5 parameters a relation. With d = z_i − z_j, a = softmax(A), u = softmax(U):

        f† = σ(η0 · (η1 − ‖u ⊙ (d + b†)‖₂))    η0, η1 ≥ 0, by softplus
        f‡ = σ(η2 · uᵀ(d + b‡))
        f  = a0 · f† + a1 · f‡

    With `shared`, all relations have one mask u, and `penalty` is its entropy. A `steepness` fixes η0, and
    `squared` squares the norm.
    """

    def __init__(
        self, latent_size: int, relations: int, shared: bool = False, steepness: float = 0, squared: bool = False
    ) -> None:
        super().__init__()
        self.shared = shared
        self.squared = squared
        self.form = nn.Parameter(torch.zeros(relations, 2))
        self.mask = nn.Parameter(_small(1 if shared else relations, latent_size))
        self.distance_bias = nn.Parameter(_small(relations, latent_size))
        self.order_bias = nn.Parameter(torch.zeros(relations, latent_size))
        before_softplus = math.log(math.expm1(steepness)) if steepness else 3.0
        self.steepness = nn.Parameter(torch.full((relations,), before_softplus), requires_grad=not steepness)
        self.width = nn.Parameter(torch.zeros(relations))
        self.slope = nn.Parameter(torch.ones(relations))

    def masks(self) -> Tensor:
        return self.mask.softmax(dim=1).expand_as(self.order_bias)

    def penalty(self) -> Tensor | float:
        return -(self.mask.softmax(dim=1) * self.mask.log_softmax(dim=1)).sum() if self.shared else 0.0

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        # Triples lie along the last axis, the only one long enough for vector instructions.
        difference = (a - b).t().contiguous()
        mask = self.masks()
        offset = mask[..., None] * (difference + self.distance_bias[..., None])
        square = (offset * offset).sum(dim=1)
        distance = square if self.squared else (square + 1e-12).sqrt()  # A finite gradient at 0.
        near = softplus(self.steepness)[:, None] * (softplus(self.width)[:, None] - distance)
        order = self.slope[:, None] * (mask @ difference + (mask * self.order_bias).sum(1, keepdim=True))
        forms = torch.stack([near, order])
        true = self.form.t()[..., None] + logsigmoid(forms)
        false = true - forms  # log σ(−x) = log σ(x) − x; the softmax's normaliser cancels in the logit.
        return (torch.logaddexp(*true) - torch.logaddexp(*false)).t()


class NeuralTensorNetwork(nn.Module):
    """NTN+, with k(4m² + 2m + 2) parameters a relation. With v = [z_i; z_j] and k slices:

    f = σ(wᵀ tanh(vᵀ M[1..k] v + V v + b))

    A `steepness` fixes w.
    """

    def __init__(self, latent_size: int, relations: int, slices: int = 1, steepness: float = 0) -> None:
        super().__init__()
        size = 2 * latent_size
        self.bilinear = nn.Parameter(_small(relations, slices, size, size).div_(size))
        self.linear = nn.Parameter(_small(relations, slices, size).div_(size**0.5))
        self.bias = nn.Parameter(torch.zeros(relations, slices))
        self.output = nn.Parameter(torch.full((relations, slices), float(steepness or 1)), requires_grad=not steepness)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        pair = torch.cat([a, b], dim=1).t().contiguous()
        inner = ((self.bilinear @ pair + self.linear[..., None]) * pair).sum(dim=2) + self.bias[..., None]
        return (self.output[..., None] * inner.tanh()).sum(dim=1).t()


class Distance(nn.Module):
    """A decoder that reads all latent units alike, with m + 2 parameters a relation. With d = z_i − z_j:

    f = σ(w − g · ‖d‖₂ + vᵀd)

    Eq comes to use the distance, and an order the direction v.
    """

    def __init__(self, latent_size: int, relations: int) -> None:
        super().__init__()
        self.width = nn.Parameter(torch.full((relations,), 3.0))
        self.gain = nn.Parameter(torch.ones(relations))
        self.direction = nn.Parameter(torch.zeros(latent_size, relations))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        difference = a - b
        distance = ((difference * difference).sum(dim=1, keepdim=True) + 1e-12).sqrt()  # A finite gradient at 0.
        return self.width - self.gain * distance + difference @ self.direction


def _comparator(config: ModelConfig, relations: int) -> DynamicComparator:
    shared = config.decoder == "dc-shared"
    return DynamicComparator(config.latent_size, relations, shared, config.steepness, config.squared_distance)


# How each built-in decoder is made, for so many relations. Their options are in relvae.config.decoders.
DECODERS: dict[str, Callable[[ModelConfig, int], nn.Module]] = {
    "dc": _comparator,
    "dc-shared": _comparator,
    "ntn": lambda config, count: NeuralTensorNetwork(config.latent_size, count, config.ntn_slices, config.steepness),
    "distance": lambda config, count: Distance(config.latent_size, count),
}
