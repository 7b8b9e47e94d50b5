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
HALVING = [2, 2, 1, 1, 1, 1, 0, 0, 1]  # The stride, padding, dilation and output padding of both sides, and the groups.
aten = torch.ops.aten


def replacements(device: torch.device) -> dict[Any, Callable[..., Any]]:
    """The faster form of each operator that has one on this device."""
    processor = describe(device)["cpu"]
    if device.type != "cpu" or "(AVX" not in processor or not torch.backends.mkldnn.is_available():
        return {}
    table: dict[Any, Callable[..., Any]] = {
        aten.convolution.default: _convolution,
        aten.convolution_backward.default: _convolution_backward,
    }
    # torch's default BLAS, MKL, leaves AVX-512 unused on AMD processors. With AVX2 it is the faster one.
    if "AMD" in processor and "(AVX512)" in processor:
        table |= {aten.mm.default: _product, aten.addmm.default: _affine}
    return table


def onednn_product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b + bias`, by oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(a, b.t(), bias, "none", [], "")


@functools.lru_cache(16)
def _patch_places(channels: int, height: int, width: int) -> np.ndarray:
    """Where each patch's pixels lie in a padded image."""
    places = np.arange(channels * height * width).reshape(channels, height, width)
    windows = np.lib.stride_tricks.sliding_window_view(places, (4, 4), axis=(1, 2))[:, ::2, ::2]
    return windows.transpose(1, 2, 0, 3, 4).flatten()


def list_patches(images: Tensor) -> Tensor:
    """Each 4×4 patch as a row. oneDNN pads an image's few channels to a whole vector, so a product is faster."""
    padded = pad(images, [1] * 4)
    places = torch.from_numpy(_patch_places(*map(int, padded.shape[1:])))
    places_by_image = places.expand(len(images), -1)
    pixels = padded.flatten(1).gather(1, places_by_image)  # `index_select` is slower.
    patch_size = 16 * images.shape[1]
    return pixels.view(-1, patch_size)


def _empty_patches(images: Tensor) -> Tensor:
    """An empty tensor with the shape of `list_patches(images)`."""
    count, channels, height, width = images.shape
    return images.new_empty(count * (height // 2) * (width // 2), 16 * channels)


# Operators of our own, which Inductor calls without looking inside. It accepts oneDNN's product only with constant
# weights, and its own loop for listing patches makes a step nearly twice as slow.
_library = torch.library.Library("relvae", "DEF")
_library.define("product(Tensor a, Tensor b, Tensor? bias) -> Tensor")
_library.impl("product", onednn_product, "CPU")
_library.impl("product", lambda a, b, bias: a.new_empty(len(a), b.shape[1]), "Meta")
_library.define("patches(Tensor images) -> Tensor")
_library.impl("patches", list_patches, "CPU")
_library.impl("patches", _empty_patches, "Meta")
ours = torch.ops.relvae


def share_patches(graph: torch.fx.Graph) -> None:
    """Let the backward pass use the patches that the forward pass has listed."""
    first: dict[Any, torch.fx.Node] = {}
    for node in graph.find_nodes(op="call_function", target=ours.patches.default):
        if first.setdefault(node.args[0], node) is not node:
            node.replace_all_uses_with(first[node.args[0]])


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    is_large = a.dtype == torch.float32 and a.numel() * b.shape[1] >= LARGE_PRODUCT
    return ours.product(a, b, bias) if is_large else NotImplemented


def _affine(bias: Tensor, a: Tensor, b: Tensor, **scales: float) -> Any:
    return NotImplemented if scales or bias.shape != b.shape[1:] else _product(a, b, bias)


def _upsample(small: Tensor, weight: Tensor) -> Tensor:
    """A transposed convolution as a plain one for each of the four output phases, which oneDNN does faster."""
    inputs, outputs = weight.shape[:2]
    phases = weight.reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
    mixed = conv2d(small, phases.reshape(4 * outputs, inputs, 2, 2), padding=1)
    count, _, height, width = mixed.shape
    pixels = mixed.reshape(count, 2, 2, outputs, height, width).permute(0, 4, 1, 5, 2, 3)
    padded = pixels.reshape(count, 2 * height, 2 * width, outputs)
    return padded[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2)


def _is_thin(weight: Tensor, layout: Any) -> bool:
    """Whether this is a 4×4 convolution of stride 2, or the transpose of one, on an image's few channels."""
    stride, padding, dilation, _, output_padding, groups = layout
    halves = weight.shape[2:] == (4, 4) and [*stride, *padding, *dilation, *output_padding, groups] == HALVING
    return halves and weight.shape[1] <= THIN_CHANNELS


def _downsample(patches: Tensor, weight: Tensor, large: torch.Size) -> Tensor:
    """A convolution of stride 2 as one product on the listed patches. `large` is the shape of its input."""
    count, _, height, width = large
    pixels = patches @ weight.flatten(1).t()
    return pixels.view(count, height // 2, width // 2, -1).permute(0, 3, 1, 2)


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def _convolution(source: Tensor, weight: Tensor, bias: Tensor | None, *layout: Any) -> Any:
    """A convolution without its bias and with channels last, as oneDNN runs it fastest, or a thin one's own form."""
    if source.ndim != 4 or bias is None:
        return NotImplemented
    transposed = layout[3]
    is_thin = _is_thin(weight, layout)
    if is_thin and transposed:
        result = _upsample(source, weight)
    elif is_thin and source.shape[3] % 2 == 0:
        result = _downsample(ours.patches(source), weight, source.shape)
    else:
        result = aten.convolution(_channels_last(source), weight, None, *layout)
    return result + bias[:, None, None]


def _convolution_backward(gradient: Tensor, source: Tensor, weight: Tensor, bias_sizes: Any, *rest: Any) -> Any:
    """The gradients for a convolution's source, weight and bias, in the forms of `_convolution`."""
    *layout, (wants_source, wants_weight, wants_bias) = rest
    if source.ndim != 4 or not (wants_weight and wants_bias):
        return NotImplemented
    transposed = layout[3]
    small, large = (source, gradient) if transposed else (gradient, source)
    if _is_thin(weight, layout) and large.shape[2] % 2 == large.shape[3] % 2 == 0:
        patches = ours.patches(large)
        to_source = _downsample(patches, weight, large.shape) if transposed else _upsample(gradient, weight)
        pixels = small.permute(0, 2, 3, 1).flatten(0, 2)
        to_weight = (pixels.t() @ patches).view(weight.shape)
    else:
        gradient = _channels_last(gradient)
        source = _channels_last(source)
        wanted = [wants_source, True, False]
        to_source, to_weight, _ = aten.convolution_backward(gradient, source, weight, None, *layout, wanted)
    to_bias = gradient.sum(dim=(0, 2, 3))
    return (to_source if wants_source else None), to_weight, to_bias
