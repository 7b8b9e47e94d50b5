"""Faster CPU forms of a few operators, put in while a graph is traced. NotImplemented keeps the original."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d

LARGE_PRODUCT = 1_500_000
aten = torch.ops.aten


def replacements(device: torch.device) -> dict[Any, Callable[..., Any]]:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if device.type != "cpu" or not x86 or not torch.backends.mkldnn.is_available():
        return {}
    return {
        aten.mm.default: _product,
        aten.addmm.default: _affine,
        aten.bmm.default: _batched,
        aten.convolution.default: _convolution,
        aten.convolution_backward.default: _convolution_backward,
    }


def onednn_product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b + bias`. torch's default BLAS, MKL, runs at half of oneDNN's rate on AMD processors."""
    return torch.ops.mkldnn._linear_pointwise(a, b.t(), bias, "none", [], "")


# An operator of our own, since Inductor accepts oneDNN's only with constant weights.
_library = torch.library.Library("relvae", "DEF")
_library.define("product(Tensor a, Tensor b, Tensor? bias) -> Tensor")
_library.impl("product", onednn_product, "CPU")
_library.impl("product", lambda a, b, bias: a.new_empty(len(a), b.shape[1]), "Meta")


def _is_large(a: Tensor, b: Tensor) -> bool:
    return a.dtype == torch.float32 and a.shape[-2] * a.shape[-1] * b.shape[-1] >= LARGE_PRODUCT


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    return torch.ops.relvae.product(a, b, bias) if _is_large(a, b) else NotImplemented


def _affine(bias: Tensor, a: Tensor, b: Tensor, **scales: float) -> Any:
    return NotImplemented if scales or bias.shape != b.shape[1:] else _product(a, b, bias)


def _batched(a: Tensor, b: Tensor) -> Any:
    return torch.stack(list(map(_product, a, b))) if _is_large(a, b) else NotImplemented


def _upsample(small: Tensor, weight: Tensor) -> Tensor:
    """A transposed convolution as a plain one for each of the four output phases, which oneDNN does faster."""
    inputs, outputs = weight.shape[:2]
    phases = weight.reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
    mixed = conv2d(small, phases.reshape(4 * outputs, inputs, 2, 2), padding=1)
    count, _, height, width = mixed.shape
    pixels = mixed.reshape(count, 2, 2, outputs, height, width).permute(0, 4, 1, 5, 2, 3)
    return pixels.reshape(count, 2 * height, 2 * width, outputs)[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2)


def _convolution(small: Tensor, weight: Tensor, bias: Tensor | None, *layout: Any) -> Any:
    if weight.shape[2:] != (4, 4) or layout != ([2, 2], [1, 1], [1, 1], True, [0, 0], 1):
        return NotImplemented
    return _upsample(small, weight) + (0 if bias is None else bias[:, None, None])


def _convolution_backward(gradient: Tensor, large: Tensor, weight: Tensor, bias_sizes: Any, *rest: Any) -> Any:
    *layout, wanted = rest
    halves = weight.shape[2:] == (4, 4) and layout == [[2, 2], [1, 1], [1, 1], False, [0, 0], 1]
    if not (halves and wanted[0] and large.shape[2] % 2 == large.shape[3] % 2 == 0):
        return NotImplemented
    others = aten.convolution_backward(gradient, large, weight, bias_sizes, *layout, [False, *wanted[1:]])
    return _upsample(gradient, weight), *others[1:]
