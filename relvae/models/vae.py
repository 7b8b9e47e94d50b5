"""The built-in encoders and decoders.

`encode` maps inputs (N, *shape) to a mean and a log-variance, each (N, m). `decode` maps codes (N, m) to the
parameters of the inputs' likelihood, (N, *shape).
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relvae.data.inputs import Shape

CHANNELS = 32
LEVEL_RANGE = 5.0  # Wider than a number line grows: classes that reach the last level merge there.


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with a ReLU between each two."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class VAE(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        return mean, log_variance

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)


class Levels(nn.Module):
    """An encoder's last layer, in which each unit's mean is a softmax-weighted average of its own learned levels.

    A softmax saturates, so the images of one class can all come to rest on one value.
    """

    def __init__(self, features: int, latent_size: int, count: int) -> None:
        super().__init__()
        self.scores = nn.Linear(features, latent_size * count)
        self.log_variance = nn.Linear(features, latent_size)
        self.levels = nn.Parameter(torch.linspace(-LEVEL_RANGE, LEVEL_RANGE, count).repeat(latent_size, 1))

    def forward(self, features: Tensor) -> Tensor:
        weights = self.scores(features).view(-1, *self.levels.shape).softmax(dim=2)
        return torch.cat([(weights * self.levels).sum(dim=2), self.log_variance(features)], dim=1)


def _head(features: int, latent_size: int, levels: int) -> nn.Module:
    return Levels(features, latent_size, levels) if levels else nn.Linear(features, 2 * latent_size)


def _mlp_encoder(shape: Shape, latent_size: int, levels: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), *mlp(math.prod(shape), 256, 128), nn.ReLU(), _head(128, latent_size, levels))


def _mlp_decoder(shape: Shape, latent_size: int) -> nn.Module:
    return nn.Sequential(*mlp(latent_size, 128, 256, math.prod(shape)), nn.Unflatten(1, shape))


def _feature_maps(shape: Shape) -> list[Shape]:
    """The image, then each layer's output: three halvings, and more until no side is over 8."""
    maps = [shape]
    while len(maps) < 4 or max(maps[-1][1:]) > 8:
        _, height, width = maps[-1]
        maps.append((CHANNELS, (height + 1) // 2, (width + 1) // 2))
    return maps


def _kernel(larger: Shape) -> tuple[int, int]:
    """The kernel that halves these sides, at stride 2 and padding 1: 4 for an even one and 3 for an odd one."""
    return 4 - larger[1] % 2, 4 - larger[2] % 2


def _conv_encoder(shape: Shape, latent_size: int, levels: int) -> nn.Module:
    maps = _feature_maps(shape)
    layers: list[nn.Module] = []
    for larger in maps[:-1]:
        layers += [nn.Conv2d(larger[0], CHANNELS, _kernel(larger), stride=2, padding=1), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(math.prod(maps[-1]), 128), nn.ReLU()]
    return nn.Sequential(*layers, _head(128, latent_size, levels))


def _conv_decoder(shape: Shape, latent_size: int) -> nn.Module:
    maps = _feature_maps(shape)
    layers = [*mlp(latent_size, 128, math.prod(maps[-1])), nn.Unflatten(1, maps[-1])]
    for larger in reversed(maps[:-1]):
        layers += [nn.ReLU(), nn.ConvTranspose2d(CHANNELS, larger[0], _kernel(larger), stride=2, padding=1)]
    return nn.Sequential(*layers)


def _linear_encoder(shape: Shape, latent_size: int, levels: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), _head(math.prod(shape), latent_size, levels))


def _linear_decoder(shape: Shape, latent_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(latent_size, math.prod(shape)), nn.Unflatten(1, shape))


class Architecture(NamedTuple):
    """The two halves of a built-in VAE."""

    encoder: Callable[[Shape, int, int], nn.Module]
    decoder: Callable[[Shape, int], nn.Module]

    def __call__(self, shape: Shape, latent_size: int, levels: int = 0) -> VAE:
        return VAE(self.encoder(shape, latent_size, levels), self.decoder(shape, latent_size))

    @property
    def needs_pixels(self) -> bool:
        return self.encoder is _conv_encoder


ARCHITECTURES = {
    "mlp": Architecture(_mlp_encoder, _mlp_decoder),
    "conv": Architecture(_conv_encoder, _conv_decoder),
    "conv-mlp": Architecture(_conv_encoder, _mlp_decoder),
    "linear": Architecture(_linear_encoder, _linear_decoder),
}
