"""A frozen network with its preprocessing."""

import copy
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from relvae import extensions
from relvae.backbones import pattern
from relvae.backbones.pretrained import Pretrained, load_pretrained
from relvae.engine.randomness import CPU, seeded
from relvae.errors import InputError, last_line
from relvae.images.raster import draft_side

OWN_SIZE = (224, 224)
OWN_INTERPOLATION = "bicubic"
FEATURES_VERSION = 1  # Raise it if the same weights and image come to give other features.
GPU_BATCH = 32
FEATURES_CHANGED = (
    "the backbone has the same weights as in training, but now gives other features for a fixed test pattern, so the "
    "answers would be wrong. The usual cause is another release of timm, or an edit to the backbone's code or "
    "config.json. Go back to what was used in training, or train again."
)


@dataclass(frozen=True)
class BackboneInfo:
    """What a run stores of its backbone.

    Attributes:
        weights: The SHA-256 of the network's weights.
        size: The height and width to which each whole image is resized.
        interpolation: Pillow's filter for that.
        jpeg_draft: Whether a large JPEG is decoded at a fraction of its size.
        pattern_features: The test pattern's features, which older runs lack. Their last digits depend on the
            machine, so they belong in no hash. `computes_like` compares them.
    """

    weights: str
    size: tuple[int, int]
    interpolation: str
    jpeg_draft: bool = False
    pattern_features: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> "BackboneInfo":
        return cls(**{**stored, "size": tuple(stored["size"])})

    @property
    def least_side(self) -> int | None:
        """How few pixels a side are enough to decode of a JPEG. None if it must be decoded whole."""
        return draft_side(self.size) if self.jpeg_draft else None

    def computes_like(self, other: "BackboneInfo") -> bool:
        """Whether two backbones give an image the same features, as far as that is known."""
        if self != other:
            return False
        if self.pattern_features is None or other.pattern_features is None:
            return True
        return pattern.agree(self.pattern_features, other.pattern_features)

    def resize(self, image: np.ndarray) -> np.ndarray:
        """Grey or colour bytes (C, H, W) of any size, as RGB bytes (*size, 3)."""
        if len(image) not in (1, 3):
            raise InputError(
                f"a backbone takes grey or colour images, and these have {len(image)} bands. "
                "Set `backbone: null` to learn from their pixels."
            )
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        height, width = self.size
        resampling = Image.Resampling[self.interpolation.upper()]
        # Pillow rounds between the axes, and would choose their order by the sizes. An exported model has one order.
        picture = picture.resize((width, picture.height), resampling).resize((width, height), resampling)
        return np.array(picture.convert("RGB"))


class Backbone(nn.Module):
    """Maps resized RGB bytes (N, H, W, 3) to features (N, width).

    Attributes:
        identity: A hash of all that decides an image's features.
        width: How many features an image has.
        precision: That in which `features` computes. `forward` and the test pattern are always in float32.
    """

    precision = "float32"

    def __init__(self, network: nn.Module, info: BackboneInfo, code: object) -> None:
        """`code` tells this network from another with the same weights."""
        super().__init__()
        self.network = network
        self.info = info
        preprocessing: dict[str, object] = {
            "weights": info.weights,
            "size": info.size,
            "interpolation": info.interpolation,
        }
        if info.jpeg_draft:
            preprocessing["least_side"] = info.least_side
        self.identity = hashlib.sha256(json.dumps([FEATURES_VERSION, preprocessing, code]).encode()).hexdigest()
        self.eval().requires_grad_(False)
        features = self._features_of_pattern()
        self.width = len(features)
        self.info = replace(info, pattern_features=pattern.as_text(features))

    def in_precision(self, precision: str) -> "Backbone":
        """Of a float32 backbone, one with the same weights. Its identity keeps their features apart in the cache."""
        if precision == self.precision:
            return self
        other = copy.copy(self)
        other.precision = precision
        other.identity = hashlib.sha256(f"{self.identity} {precision}".encode()).hexdigest()
        return other

    @property
    def pooled_width(self) -> int | None:
        """How many of the features are the network's pooled output, if those of its early layers follow them."""
        return self.network.pooled_width(self.info.size) if isinstance(self.network, Pretrained) else None

    def _features_of_pattern(self) -> np.ndarray:
        return self.in_precision("float32").features([self.info.resize(pattern.image())], CPU)[0]

    def check_unchanged(self) -> None:
        """Refuse an unpickled backbone, still on the CPU, if the libraries here make it compute other features."""
        current = replace(self.info, pattern_features=pattern.as_text(self._features_of_pattern()))
        if not current.computes_like(self.info):
            raise InputError(FEATURES_CHANGED)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.permute(0, 3, 1, 2).contiguous().float() / 255).flatten(1).float()

    @torch.no_grad()
    def features(self, images: Sequence[np.ndarray], device: torch.device) -> np.ndarray:
        """The features of resized images, by a backbone that is on `device`.

        Kernels round by the size of the batch, so that is fixed: an image's features depend on that image alone.
        """
        size = batch_size(device)
        parts = []
        with _arithmetic(device, self.precision):
            for start in range(0, len(images), size):
                batch = list(images[start : start + size])
                padding = batch[:1] * (size - len(batch))
                padded = torch.from_numpy(np.stack(batch + padding))
                parts.append(self(padded.to(device))[: len(batch)].cpu().numpy())
        return np.concatenate(parts)


def batch_size(device: torch.device) -> int:
    """How many images go through the network at once. On a CPU, more than one would be no faster."""
    return GPU_BATCH if device.type == "cuda" else 1


def _arithmetic(device: torch.device, precision: str) -> AbstractContextManager[object]:
    if precision == "bf16":
        return torch.autocast(device.type, torch.bfloat16)
    uses_mkl = device.type == "cpu" and torch.backends.mkl.is_available()
    return _FastLinear() if uses_mkl else nullcontext()


class _FastLinear(TorchFunctionMode):
    """Sends a CPU's linear layers to oneDNN. torch's choice, MKL, takes nearly twice as long on AMD's with AVX-512.

    With AVX2, MKL is about a tenth quicker. But it rounds in another way, so stored runs would no longer repeat.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_linear = func is nn.functional.linear and len(args) == 3
        if is_linear and args[0].dtype == torch.float32:
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **kwargs or {})


def load_backbone(name: str, size: Sequence[int] | None = None, jpeg_draft: bool = True) -> Backbone:
    """A timm network, or the `nn.Module` that the function `module:name` returns. `size` is height and width."""
    with seeded("backbone"):
        network = _own_network(name) if extensions.is_import_path(name) else load_pretrained(name)
    weights = _hash_of(network)  # Before resizing, whose rounding depends on the machine.
    if isinstance(network, Pretrained):
        height, width = size or network.default_size()
        network.set_size((height, width))
        interpolation = network.interpolation
        code = network.model.pretrained_cfg["architecture"]
    else:
        height, width = size or OWN_SIZE
        interpolation = OWN_INTERPOLATION
        code = repr((name, extensions.hashes(extensions.own_modules([name]))))
    try:
        return Backbone(network, BackboneInfo(weights, (height, width), interpolation, jpeg_draft), code)
    except Exception as error:
        raise InputError(
            f"backbone {name} must map images (N, 3, {height}, {width}) to a tensor of features (N, D), but: "
            f"{type(error).__name__}: {last_line(str(error))}. If it takes another size, set image_size."
        ) from error


def load_stored_backbone(name: str, stored: BackboneInfo) -> Backbone:
    """The backbone that a run was trained on. Other weights would give wrong answers without any sign."""
    backbone = load_backbone(name, stored.size, stored.jpeg_draft)
    if backbone.info.weights != stored.weights:
        raise InputError(
            f"the weights of {name} are not those that this run was trained on: their hash starts with "
            f"{backbone.info.weights[:12]}, not {stored.weights[:12]}. Restore those weights, or train again."
        )
    if not backbone.info.computes_like(stored):
        raise InputError(FEATURES_CHANGED)
    return backbone


def _own_network(name: str) -> nn.Module:
    function = extensions.resolve(name)
    contract = "It must take no arguments and return a torch.nn.Module, which maps images to features."
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise InputError(f"backbone {name} needs arguments. {contract}") from error
    try:
        network = function()
    except Exception as error:
        raise InputError(f"backbone {name} failed: {type(error).__name__}: {last_line(str(error))}") from error
    if not isinstance(network, nn.Module):
        raise InputError(f"backbone {name} returned {type(network).__name__}. {contract}")
    return network.cpu()


def _hash_of(network: nn.Module) -> str:
    """Names are left out, since a library's release may change them."""
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()
