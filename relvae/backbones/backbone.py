"""A frozen network with its preprocessing."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from relvae import extensions
from relvae.backbones.pretrained import Pretrained, load_pretrained
from relvae.engine.randomness import CPU, seeded
from relvae.errors import InputError, last_line

OWN_SIZE, OWN_INTERPOLATION = (224, 224), "bicubic"
FEATURES_VERSION = 1  # Raise it if the same weights and image come to give other features.
GPU_BATCH = 32


@dataclass(frozen=True)
class BackboneInfo:
    """What a run stores of its backbone.

    Attributes:
        weights: The SHA-256 of the network's weights.
        size: The height and width to which each whole image is resized.
        interpolation: Pillow's filter for that.
    """

    weights: str
    size: tuple[int, int]
    interpolation: str

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> "BackboneInfo":
        return cls(**{**stored, "size": tuple(stored["size"])})

    def resize(self, image: np.ndarray) -> np.ndarray:
        """Grey or colour bytes (C, H, W) of any size, as RGB bytes (*size, 3)."""
        if len(image) not in (1, 3):
            raise InputError(
                f"a backbone takes grey or colour images, and these have {len(image)} bands. "
                "Set `backbone: null` to learn from their pixels."
            )
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        (height, width), resampling = self.size, Image.Resampling[self.interpolation.upper()]
        # Pillow rounds between the axes, and would choose their order by the sizes. An exported model has one order.
        picture = picture.resize((width, picture.height), resampling).resize((width, height), resampling)
        return np.array(picture.convert("RGB"))


class Backbone(nn.Module):
    """Maps resized RGB bytes (N, H, W, 3) to features (N, width).

    Attributes:
        identity: A hash of all that decides an image's features.
        width: How many features an image has.
    """

    def __init__(self, network: nn.Module, info: BackboneInfo, code: object) -> None:
        """`code` tells this network from another with the same weights."""
        super().__init__()
        self.network, self.info = network, info
        self.identity = hashlib.sha256(json.dumps([FEATURES_VERSION, asdict(info), code]).encode()).hexdigest()
        self.eval().requires_grad_(False)
        self.width = self.features([np.zeros((*info.size, 3), np.uint8)], CPU).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.permute(0, 3, 1, 2).contiguous().float() / 255).flatten(1).float()

    @torch.no_grad()
    def features(self, images: Sequence[np.ndarray], device: torch.device) -> np.ndarray:
        """The features of resized images, by a backbone that is on `device`.

        Kernels round by the size of the batch, so that is fixed: an image's features depend on that image alone.
        """
        size, parts = batch_size(device), []
        with _FastLinear() if device.type == "cpu" and torch.backends.mkl.is_available() else nullcontext():
            for start in range(0, len(images), size):
                batch = list(images[start : start + size])
                padded = torch.from_numpy(np.stack(batch + batch[:1] * (size - len(batch))))
                parts.append(self(padded.to(device))[: len(batch)].cpu().numpy())
        return np.concatenate(parts)


def batch_size(device: torch.device) -> int:
    """One image keeps a core busy."""
    return GPU_BATCH if device.type == "cuda" else 1


class _FastLinear(TorchFunctionMode):
    """Sends a CPU's linear layers to oneDNN. torch's choice, MKL, takes nearly twice as long on AMD processors."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_linear = func is nn.functional.linear and len(args) == 3
        if is_linear and args[0].dtype == torch.float32:
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **kwargs or {})


def load_backbone(name: str, size: Sequence[int] | None = None) -> Backbone:
    """A timm network, or the `nn.Module` that the function `module:name` returns. `size` is height and width."""
    with seeded("backbone"):
        network = _own_network(name) if extensions.is_import_path(name) else load_pretrained(name)
    weights = _hash_of(network)  # Before resizing, whose rounding depends on the machine.
    if isinstance(network, Pretrained):
        height, width = size or network.default_size()
        network.set_size((height, width))
        interpolation, code = network.interpolation, network.model.pretrained_cfg["architecture"]
    else:
        height, width = size or OWN_SIZE
        interpolation, code = OWN_INTERPOLATION, repr((name, extensions.hashes(extensions.own_modules([name]))))
    try:
        return Backbone(network, BackboneInfo(weights, (height, width), interpolation), code)
    except Exception as error:
        raise InputError(
            f"backbone {name} must map images (N, 3, {height}, {width}) to a tensor of features (N, D), but: "
            f"{type(error).__name__}: {last_line(str(error))}. If it takes another size, set image_size."
        ) from error


def load_stored_backbone(name: str, stored: BackboneInfo) -> Backbone:
    """The backbone that a run was trained on. Other weights would give wrong answers without any sign."""
    backbone = load_backbone(name, stored.size)
    if backbone.info.weights != stored.weights:
        raise InputError(
            f"the weights of {name} are not those that this run was trained on: their hash starts with "
            f"{backbone.info.weights[:12]}, not {stored.weights[:12]}. Restore those weights, or train again."
        )
    return backbone


def _own_network(name: str) -> nn.Module:
    function = extensions.resolve(name)
    contract = "It must take no arguments and return a torch.nn.Module, which maps images to features."
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise InputError(f"backbone {name} needs arguments. {contract}") from error
    if not isinstance(network := function(), nn.Module):
        raise InputError(f"backbone {name} returned {type(network).__name__}. {contract}")
    return network.cpu()


def _hash_of(network: nn.Module) -> str:
    """Names are left out, since a library's release may change them."""
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()
