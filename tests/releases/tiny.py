"""A user's own code, as the stored folders name it: synthetic images, and networks that take little room."""

import math

import numpy as np
import torch
from torch import nn

COUNT = 150
CLASSES = 10
SIDE = 8


def load():
    """Noisy grey images. The class says where two bright bars lie."""
    random = np.random.default_rng(0)
    labels = np.arange(COUNT) % CLASSES
    images = random.integers(0, 120, (COUNT, SIDE, SIDE), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[label % 5 + 1, :] += 60
        image[:, label // 5 * 4 + 1] += 60
    return images, labels


class Linear(nn.Module):
    def __init__(self, shape, latent_size):
        super().__init__()
        pixels = math.prod(shape)
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(pixels, 2 * latent_size))
        self.decoder = nn.Sequential(nn.Linear(latent_size, pixels), nn.Unflatten(1, shape))

    def encode(self, images):
        return self.encoder(images).chunk(2, dim=1)

    def decode(self, codes):
        return self.decoder(codes)


def backbone():
    """A frozen network whose weights are whole eighths, and so the same on any machine."""
    layer = nn.Linear(3 * SIDE * SIDE, 24, bias=False)
    weights = np.random.default_rng(1).integers(-4, 5, layer.weight.shape) / 8
    layer.weight.data = torch.tensor(weights, dtype=torch.float32)
    return nn.Sequential(nn.Flatten(), layer)
