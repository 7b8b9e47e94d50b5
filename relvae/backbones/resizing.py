"""Pillow's resizing in plain tensor operations, so that an exported model takes photographs of any size."""

from collections.abc import Callable

import torch
from torch import Tensor

ONE = 1 << 22  # In Pillow's fixed-point weights.
LUMA = (19595, 38470, 7471)  # Its weights of red, green and blue in a grey.


def _bilinear(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def _bicubic(distance: Tensor) -> Tensor:
    """Keys' kernel, with a = -0.5."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = -0.5 * (distance - 1) * (distance - 2) * (distance - 2)
    return torch.where(distance < 1, near, far * (distance < 2))


KERNELS: dict[str, Callable[[Tensor], Tensor]] = {"bilinear": _bilinear, "bicubic": _bicubic}


def resize(images: Tensor, size: tuple[int, int], interpolation: str) -> Tensor:
    """Bytes (N, H, W, C) as (N, *size, C), equal to Pillow's. Doubles hold its fixed-point sums exactly."""
    planes = images.permute(0, 3, 1, 2)
    for side in reversed(size):
        sums = planes.double() @ _weights(planes.shape[3], side, KERNELS[interpolation])
        planes = (sums / ONE + 0.5).int().clamp(0, 255).transpose(2, 3)
    return planes.permute(0, 2, 3, 1)


def to_grey(images: Tensor) -> Tensor:
    """RGB bytes (N, H, W, 3) as (N, H, W, 1), equal to Pillow's."""
    weighted = (images * torch.tensor(LUMA)).sum(dim=3, keepdim=True)
    return (weighted + sum(LUMA) // 2) // sum(LUMA)


def _weights(before: int, after: int, kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """How much each old pixel gives to each new one. In shrinking, the kernel widens so that none is skipped."""
    old_centres = torch.arange(before).double()[:, None] + 0.5
    step = (old_centres[-1:] + 0.5) / after  # It is before / after, as a tensor that an export keeps variable.
    new_centres = (torch.arange(after).double() + 0.5) * step
    weights = kernel((old_centres - new_centres).abs() / step.clamp(min=1))
    fixed_point = weights / weights.sum(dim=0) * ONE
    return (fixed_point + 0.5 * weights.sign()).int().double()
