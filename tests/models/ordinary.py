"""Modules as people write them for plain PyTorch."""

import math

import torch
import torchvision
from torch import nn


class Plain(nn.Module):
    def __init__(self, shape, latent_size):
        super().__init__()
        self.first = nn.Linear(math.prod(shape), 32)
        self.middle = nn.Identity()
        self.last = nn.Linear(32, 2 * latent_size)
        self.decoder = nn.Sequential(nn.Linear(latent_size, math.prod(shape)), nn.Unflatten(1, shape))

    def encode(self, images):
        return self.last(self.middle(self.first(images.flatten(1))).relu()).chunk(2, dim=1)

    def decode(self, codes):
        return self.decoder(codes)


class Normalised(Plain):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.middle = nn.BatchNorm1d(32)


class Dropping(Plain):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.middle = nn.Dropout(0.3)


class Buffered(Plain):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("centre", torch.zeros(()))

    def encode(self, images):
        if self.training:
            self.centre.lerp_(images.mean(), 0.1)
        return super().encode(images - self.centre)


class Branching(Plain):
    def encode(self, images):
        return super().encode(images if images.mean() > 0.3 else 2 * images)


class Frozen(Plain):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.first.requires_grad_(False)


class Scaled(Plain):
    SCALE = 1

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.scale = self.SCALE

    def encode(self, images):
        return super().encode(images * self.scale)


class Residual(Plain):
    def __init__(self, shape, latent_size):
        super().__init__(shape, latent_size)
        self.resnet = torchvision.models.resnet18(num_classes=2 * latent_size)

    def encode(self, images):
        return self.resnet(images.expand(-1, 3, -1, -1)).chunk(2, dim=1)


class DroppingDecoder(nn.Bilinear):
    def __init__(self, size, relations):
        super().__init__(size, size, relations)

    def forward(self, a, b):
        return super().forward(nn.functional.dropout(a, 0.2, self.training), b)
