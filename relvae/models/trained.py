"""A trained model, as `relvae.load` gives it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.config.classes import ClassName
from relvae.data.inputs import Features, Inputs, Pixels, Shape
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.metrics import Metrics
from relvae.models.joint import JointModel, build_decoder
from relvae.parsing.fields import one_of
from relvae.reading.pixels import Extremes, Scale
from relvae.relations import LONG_NAMES

CHUNK = 500


@torch.no_grad()
def posterior_means(joint: JointModel, inputs: Inputs) -> Tensor:
    """The inputs' codes, on the model's device."""
    return torch.cat([joint.posterior(chunk)[0] for chunk in inputs.chunks(next(joint.parameters()).device)])


class TrainedModel(nn.Module):
    """A trained encoder, with its image decoder and its relations.

    Images are tensors or arrays shaped (N, C, H, W), as uint8, as floats in 0 to 1, or with values like those
    that the run was trained on. Results are tensors on the CPU.

    Attributes:
        config: The run config, with an attribute for each field. `lambda` is `lambda_`.
        classes: The classes' names, lowest first.
        scale: How the training images' values became bytes. A run folder of format 1 has none.
        metrics: The run's final metrics by name, such as `val/probe_accuracy`.
    """

    def __init__(
        self,
        config: RunConfig,
        shape: Shape,
        classes: tuple[ClassName, ...],
        scale: Scale | None,
        joint: JointModel,
        baseline: nn.Module | None = None,
        metrics: Metrics | None = None,
    ) -> None:
        super().__init__()
        self.config, self.shape, self.classes, self.metrics = config, shape, classes, metrics or {}
        self.scale, self.joint, self.baseline = scale, joint, baseline
        self.eval()

    @classmethod
    def untrained(
        cls,
        config: RunConfig,
        shape: Shape,
        classes: tuple[ClassName, ...],
        scale: Scale | None,
        metrics: Metrics | None = None,
    ) -> "TrainedModel":
        """A model of the right form, for `load_state_dict`."""
        with seeded("load"):
            baseline = build_decoder(config, 1) if config.fits_baseline else None
            return cls(config, shape, classes, scale, JointModel(config, shape), baseline, metrics)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def relations(self) -> tuple[str, ...]:
        """The context's relations, and Eq if it was fitted afterwards."""
        return self.config.context + (("Eq",) if self.baseline is not None else ())

    @torch.no_grad()
    def encode(self, images: Any) -> Tensor:
        """The posterior means, (N, latent_size)."""
        return self._codes(images).cpu()

    def _codes(self, images: Any) -> Tensor:
        values = self._checked(images).numpy()
        return posterior_means(self.joint, Pixels(values) if values.dtype == np.uint8 else Features(values))

    def encode_bytes(self, images: np.ndarray) -> Tensor:
        """As `encode`, of uint8 images that have been through `scale` already."""
        return posterior_means(self.joint, Pixels(np.ascontiguousarray(images))).cpu()

    @torch.no_grad()
    def decode(self, codes: Any) -> Tensor:
        """Images (N, C, H, W) in 0 to 1."""
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        if codes.shape[1:] != (self.config.latent_size,):
            raise InputError(f"codes have shape {tuple(codes.shape)}, not (N, {self.config.latent_size}).")
        return torch.cat([self.joint.reconstruct(part).cpu() for part in codes.split(CHUNK)])

    @torch.no_grad()
    def relate(self, relation: str, images_a: Any, images_b: Any) -> Tensor:
        """The probability (N,) that `relation` holds from each of `images_a` to its match in `images_b`."""
        if not self.relations:
            raise InputError("this model has no relation decoders: its context is empty.")
        spellings = {long: short for long, short in LONG_NAMES.items() if short in self.relations}
        try:
            name = one_of(self.relations, spellings)(relation)
        except ValueError:
            raise InputError(f"this model has {', '.join(self.relations)}, and no '{relation}'.") from None
        a, b = (self._codes(images) for images in (images_a, images_b))
        if len(a) != len(b) and 1 not in (len(a), len(b)):
            raise InputError(f"there are {len(a)} and {len(b)} images. Give equally many, or one on a side.")
        return self.relation_logits(name, *torch.broadcast_tensors(a, b)).sigmoid().cpu()

    def relation_logits(self, relation: str, a: Tensor, b: Tensor) -> Tensor:
        if relation in self.config.context:
            return self.joint.logits(relation, a, b)
        assert self.baseline is not None
        return self.baseline(a, b)[:, 0]

    def _checked(self, images: Any) -> Tensor:
        if torch.jit.is_tracing():
            raise InputError(
                "a trace of this method would return the example's result for every input. "
                "`relvae export DIR --out FILE` writes the encoder as .onnx or .pt2."
            )
        array = images.detach().cpu().numpy() if isinstance(images, Tensor) else np.asarray(images)
        array = self._channels_first(array)
        if array.size and array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
            if array.shape[1:] != self.shape and self.scale:
                array = self.scale.flattened(Scale(white=1).to_bytes(array))
        elif array.size:
            array = self._as_bytes(array)
        return torch.from_numpy(np.array(array, dtype=np.uint8 if array.dtype == np.uint8 else np.float32, order="C"))

    def _channels_first(self, array: np.ndarray) -> np.ndarray:
        """It may have one more channel than the model, if that is transparency."""
        channels, *size = self.shape
        shapes: list[tuple[int, ...]] = [self.shape]
        if self.scale and self.scale.has_alpha(channels + 1):
            shapes.append((channels + 1, *size))
        for shape in shapes:
            if array.shape[1:] == shape:
                return array
            if array.shape[1:] == (*size, shape[0]):
                return array.transpose(0, 3, 1, 2)
        if channels == 1 and list(array.shape[1:]) == size:
            return array[:, None]
        raise InputError(f"images have shape {array.shape}, and this model takes {('N', *self.shape)}.")

    def _as_bytes(self, array: np.ndarray) -> np.ndarray:
        scale = self.scale or Scale(white=1)
        if array.dtype != np.uint8:
            extremes = Extremes(array.min(axis=(1, 2, 3)), array.max(axis=(1, 2, 3)), array.dtype.kind != "f")
            low, high = extremes.lows.min(), extremes.highs.max()
            fits = np.isfinite([low, high]).all() and extremes.within(scale.black, scale.white)
            if not fits or (self.scale is None and not extremes.whole):
                like = f", or values in {scale.black:g} to {scale.white:g} as in training" if scale.white != 1 else ""
                raise InputError(
                    f"{array.dtype} images run from {low} to {high}. Give uint8, or floats in 0 to 1{like}."
                )
        parts = [scale.to_bytes(array)] if array.dtype == np.uint8 else map(scale.to_bytes, _chunks(array))
        return np.concatenate([scale.flattened(part) for part in parts])


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    return [array[start : start + CHUNK] for start in range(0, len(array), CHUNK)]
