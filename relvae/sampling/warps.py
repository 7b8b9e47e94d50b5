"""Random affine warps, which make a second view of an image."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from relvae.config.training import WarpOptions


def draw_warps(config: WarpOptions, steps: int, size: int, aspect: float, random: torch.Generator) -> Tensor:
    """Random warps (steps, size, 2, 3), as `affine_grid` takes them. `aspect` is width over height."""
    draws = 2 * torch.rand(steps, size, 6, generator=random) - 1
    turn, wider, taller, shear, right, down = draws.unbind(dim=2)
    angle = math.radians(config.view_rotation) * turn
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=2)
    stretch = config.view_stretch * torch.stack([wider, shear, torch.zeros_like(shear), taller], dim=2)
    linear = rotation.unflatten(2, (2, 2)) @ (torch.eye(2) + stretch.unflatten(2, (2, 2)))
    # Both sides run from -1 to 1, so a turn would also distort an image that is not square.
    linear = linear * torch.tensor([[1, 1 / aspect], [aspect, 1]])
    translation = 2 * config.view_shift * torch.stack([right, down], dim=2)
    return torch.cat([linear, translation[..., None]], dim=3)


def warp(images: Tensor, matrices: Tensor) -> Tensor:
    """The warped images. What a warp uncovers repeats the image's edge."""
    grid = affine_grid(matrices, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)
