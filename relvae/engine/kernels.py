"""Faster CPU forms of a few operators, put in while a graph is traced. NotImplemented keeps the original."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from relvae.engine.hardware import describe

LARGE_PRODUCT = 1_500_000
THIN_CHANNELS = 3
HALVING = [2, 2, 1, 1, 1, 1, 0, 0, 1]
TWICE_AS_WIDE = {2: torch.int32, 4: torch.int64, 8: torch.complex128}
aten = torch.ops.aten


def replacements(device: torch.device) -> dict[Any, Callable[..., Any]]:
    if device.type != "cpu" or not _capability().startswith("AVX") or not torch.backends.mkldnn.is_available():
        return {}
    table: dict[Any, Callable[..., Any]] = {
        aten.convolution.default: _convolution,
        aten.convolution_backward.default: _convolution_backward,
    }
    # torch's default BLAS, MKL, leaves AVX-512 unused on AMD processors. With AVX2 it is the faster one.
    if _capability() == "AVX512" and "AMD" in describe(device)["cpu"]:
        table |= {aten.mm.default: _product, aten.addmm.default: _affine, aten.bmm.default: _batched}
    return table


def _capability() -> str:
    return torch.backends.cpu.get_cpu_capability()


def onednn_product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b + bias`"""
    return torch.ops.mkldnn._linear_pointwise(a, b.t(), bias, "none", [], "")


# An operator of our own, since Inductor accepts oneDNN's only with constant weights.
_library = torch.library.Library("relvae", "DEF")
_library.define("product(Tensor a, Tensor b, Tensor? bias) -> Tensor")
_library.impl("product", onednn_product, "CPU")
_library.impl("product", lambda a, b, bias: a.new_empty(len(a), b.shape[1]), "Meta")


@functools.lru_cache(16)
def _patch_places(channels: int, height: int, width: int) -> np.ndarray:
    """Where each patch's pairs of neighbouring pixels lie, among those of a padded image."""
    pairs = torch.arange(channels * height * width // 2).view(channels, height, width // 2)
    return pairs.unfold(1, 4, 2).unfold(2, 2, 1).permute(1, 2, 0, 3, 4).flatten().numpy()


def _list_patches(images: Tensor) -> Tensor:
    padded = pad(images, [1] * 4).contiguous()
    pairs = padded.flatten(1).view(TWICE_AS_WIDE[padded.element_size()])
    listed = pairs.numpy().take(_patch_places(*padded.shape[1:]), axis=1, mode="wrap")
    return torch.from_numpy(listed).view(images.dtype).view(-1, 16 * images.shape[1])


# Inductor's own loop for this copies a pixel at a time, and takes several times as long.
_library.define("patches(Tensor images) -> Tensor")
_library.impl("patches", _list_patches, "CPU")
_library.impl("patches", lambda x: x.new_empty(len(x) * (x.shape[2] // 2) * (x.shape[3] // 2), 16 * x.shape[1]), "Meta")


def share_patches(graph: torch.fx.Graph) -> None:
    """The backward pass uses the patches that the forward pass has listed."""
    first: dict[Any, torch.fx.Node] = {}
    for node in graph.find_nodes(op="call_function", target=torch.ops.relvae.patches.default):
        if first.setdefault(node.args[0], node) is not node:
            node.replace_all_uses_with(first[node.args[0]])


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


def _halves(weight: Tensor, layout: Any) -> bool:
    """Whether this is a 4×4 convolution of stride 2, or the transpose of one."""
    stride, padding, dilation, _, output_padding, groups = layout
    return weight.shape[2:] == (4, 4) and [*stride, *padding, *dilation, *output_padding, groups] == HALVING


def _patches(images: Tensor) -> Tensor:
    """(N · H/2 · W/2, 16 C). oneDNN pads an image's few channels to a whole vector, so listing these is faster."""
    return torch.ops.relvae.patches(images)


def _downsample(patches: Tensor, weight: Tensor, large: torch.Size) -> Tensor:
    return (patches @ weight.flatten(1).t()).view(large[0], large[2] // 2, large[3] // 2, -1).permute(0, 3, 1, 2)


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def _convolution(source: Tensor, weight: Tensor, bias: Tensor | None, *layout: Any) -> Any:
    """Without its bias, and with channels last, is how oneDNN runs one fastest."""
    if source.ndim != 4 or bias is None:
        return NotImplemented
    transposed, thin, halves = layout[3], weight.shape[1] <= THIN_CHANNELS, _halves(weight, layout)
    if halves and transposed and (thin or _capability() == "AVX512"):
        result = _upsample(source, weight)
    elif halves and thin and source.shape[3] % 2 == 0:
        result = _downsample(_patches(source), weight, source.shape)
    else:
        result = aten.convolution(_channels_last(source), weight, None, *layout)
    return result + bias[:, None, None]


def _convolution_backward(gradient: Tensor, source: Tensor, weight: Tensor, bias_sizes: Any, *rest: Any) -> Any:
    *layout, (of_source, of_weight, of_bias) = rest
    if source.ndim != 4 or not (of_weight and of_bias):
        return NotImplemented
    transposed = layout[3]
    small, large = (source, gradient) if transposed else (gradient, source)
    halves = _halves(weight, layout) and large.shape[2] % 2 == large.shape[3] % 2 == 0
    if halves and weight.shape[1] <= THIN_CHANNELS:
        patches = _patches(large)
        to_source = _downsample(patches, weight, large.shape) if transposed else _upsample(gradient, weight)
        to_weight = (small.permute(0, 2, 3, 1).flatten(0, 2).t() @ patches).view(weight.shape)
    else:
        by_phases = halves and not transposed and _capability() == "AVX512"
        to_source, to_weight, _ = aten.convolution_backward(
            _channels_last(gradient),
            _channels_last(source),
            weight,
            None,
            *layout,
            [of_source and not by_phases, True, False],
        )
        to_source = _upsample(gradient, weight) if by_phases else to_source
    return to_source if of_source else None, to_weight, gradient.sum(dim=(0, 2, 3))
