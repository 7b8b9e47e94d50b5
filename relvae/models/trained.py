"""A trained model, as `relvae.load` gives it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import ClassName, RunConfig
from relvae.data.pixels import channels_first
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.metrics import Metrics
from relvae.models.joint import JointModel, build_decoder
from relvae.models.vae import Shape
from relvae.parsing.fields import one_of
from relvae.relations import LONG_NAMES

CHUNK = 500


@torch.no_grad()
def posterior_means(joint: JointModel, images: Tensor) -> Tensor:
    """Of uint8 images, or floats in 0 to 1, on the model's device."""
    scale, device = 1 / 255 if images.dtype == torch.uint8 else 1, next(joint.parameters()).device
    return torch.cat([joint.posterior(part.to(device).float() * scale)[0] for part in images.split(CHUNK)])


class TrainedModel(nn.Module):
    """A trained encoder, with its image decoder and its relations.

    Images are tensors or arrays shaped (N, C, H, W), as uint8 or as floats in 0 to 1. Results are tensors on the CPU.

    Attributes:
        config: The run config, with an attribute for each field. `lambda` is `lambda_`.
        classes: The classes' names, lowest first.
        metrics: The run's final metrics by name, such as `val/probe_accuracy`.
    """

    def __init__(
        self,
        config: RunConfig,
        shape: Shape,
        classes: tuple[ClassName, ...],
        joint: JointModel,
        baseline: nn.Module | None = None,
        metrics: Metrics | None = None,
    ) -> None:
        super().__init__()
        self.config, self.shape, self.classes, self.metrics = config, shape, classes, metrics or {}
        self.joint, self.baseline = joint, baseline
        self.eval()

    @classmethod
    def untrained(
        cls, config: RunConfig, shape: Shape, classes: tuple[ClassName, ...], metrics: Metrics | None = None
    ) -> "TrainedModel":
        """A model of the right form, for `load_state_dict`."""
        with seeded("load"):
            baseline = build_decoder(config, 1, shared=False) if config.fits_baseline else None
            return cls(config, shape, classes, JointModel(config, shape), baseline, metrics)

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
        return posterior_means(self.joint, self._checked(images)).cpu()

    @torch.no_grad()
    def decode(self, codes: Any) -> Tensor:
        """Images (N, C, H, W) in 0 to 1."""
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        if codes.shape[1:] != (self.config.latent_size,):
            raise InputError(f"codes have shape {tuple(codes.shape)}, not (N, {self.config.latent_size}).")
        return torch.cat([self.joint.vae.decode(part).sigmoid().cpu() for part in codes.split(CHUNK)])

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
        a, b = (posterior_means(self.joint, self._checked(images)) for images in (images_a, images_b))
        if len(a) != len(b) and 1 not in (len(a), len(b)):
            raise InputError(f"there are {len(a)} and {len(b)} images. Give equally many, or one on a side.")
        return self.relation_logits(name, *torch.broadcast_tensors(a, b)).sigmoid().cpu()

    def relation_logits(self, relation: str, a: Tensor, b: Tensor) -> Tensor:
        if relation in self.config.context and self.joint.relations is not None:
            return self.joint.relations(a, b)[:, self.config.context.index(relation)]
        assert self.baseline is not None
        return self.baseline(a, b)[:, 0]

    def _checked(self, images: Any) -> Tensor:
        array = images.detach().cpu().numpy() if isinstance(images, Tensor) else np.asarray(images)
        if array.shape[1:] != self.shape and (
            array.ndim not in (3, 4) or channels_first(array).shape[1:] != self.shape
        ):
            raise InputError(f"images have shape {array.shape}, and this model takes {('N', *self.shape)}.")
        array = array if array.shape[1:] == self.shape else channels_first(array)
        if array.dtype != np.uint8 and array.size and not (array.min() >= 0 and array.max() <= 1):
            raise InputError(
                f"{array.dtype} images run from {array.min()} to {array.max()}. Give uint8, or floats in 0 to 1."
            )
        return torch.from_numpy(np.array(array, dtype=np.uint8 if array.dtype == np.uint8 else np.float32, order="C"))
