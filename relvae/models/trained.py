"""A trained model, as `relvae.load` gives it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.config.classes import ClassName
from relvae.data.inputs import CHUNK, Inputs, Shape
from relvae.engine.hardware import float_precision
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.metrics import Metrics
from relvae.models.intake import Intake
from relvae.models.joint import JointModel, build_decoder
from relvae.parsing.fields import one_of
from relvae.prediction.predictor import Predictor, as_table
from relvae.progress import SILENT, Progress
from relvae.reading.pixels import Scale
from relvae.relations import LONG_NAMES

if TYPE_CHECKING:
    from pandas import DataFrame


@torch.no_grad()
def posterior_means(joint: JointModel, inputs: Inputs) -> Tensor:
    """The inputs' codes, on the model's device."""
    return torch.cat([joint.posterior(chunk)[0] for chunk in inputs.chunks(next(joint.parameters()).device)])


class TrainedModel(nn.Module):
    """A trained encoder, with its decoder, its relations and its predictor.

    `images` may be a folder, a table, an array or a tensor, or a sequence of paths, PIL images or arrays, of any size.
    Arrays are uint8, or floats in 0 to 1, unless the model was trained on other values: then they are like those.
    A model of features also takes those, as (N, D). Tensors that it returns are on the CPU.

    Attributes:
        config: The run config, with an attribute for each field. `lambda` is `lambda_`.
        classes: The classes' names, lowest first.
        metrics: The run's final metrics by name, such as `val/probe_accuracy`.
        baseline: The Eq decoder that was fitted afterwards, if the context lacks Eq and a run was scored on it.
    """

    def __init__(
        self,
        config: RunConfig,
        intake: Intake,
        classes: tuple[ClassName, ...],
        joint: JointModel,
        baseline: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.config, self.intake, self.classes = config, intake, classes
        self.joint, self.baseline = joint, baseline
        self.predictor: Predictor | None = None
        self.metrics: Metrics = {}
        self.eval()

    @classmethod
    def untrained(cls, config: RunConfig, intake: Intake, classes: tuple[ClassName, ...]) -> "TrainedModel":
        """A model of the right form, for `load_state_dict`."""
        with seeded("load"):
            baseline = build_decoder(config, 1) if config.fits_baseline else None
            return cls(config, intake, classes, JointModel(config, intake.shape), baseline)

    @property
    def shape(self) -> Shape:
        return self.intake.shape

    @property
    def scale(self) -> Scale:
        return self.intake.scale

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def relations(self) -> tuple[str, ...]:
        """The context's relations, and Eq if it was fitted afterwards."""
        return self.config.context + (("Eq",) if self.baseline is not None else ())

    def encode(self, images: Any) -> Tensor:
        """The images' codes, which are their posterior means, (N, latent_size)."""
        return self.encode_named(images)[1]

    def encode_named(self, images: Any, progress: Progress = SILENT) -> tuple[list[str], Tensor]:
        """Each image's name, and the codes."""
        if torch.jit.is_tracing():
            raise InputError(
                "a trace of this method would return the example's result for every input. "
                "`relvae export DIR --out FILE` writes the encoder as .onnx or .pt2."
            )
        names, parts = self.intake.take(images, self.device, progress)
        with float_precision(self.config.precision):
            return names, torch.cat([posterior_means(self.joint, part).cpu() for part in parts])

    def predict(self, images: Any, progress: Progress = SILENT) -> "DataFrame":
        """A row an image: `file`, `label`, `confidence`, `p_CLASS`, `score` and each factor, where they apply."""
        if self.predictor is None:
            raise InputError(
                "this run has no predictor. If its data has labels, factors or judged pairs, "
                "`relvae evaluate DIR` fits one."
            )
        names, parts = self.intake.take(images, self.device, progress)
        with float_precision(self.config.precision):
            chunks = (chunk for part in parts for chunk in part.chunks(self.device))
            predictions = self.predictor.predict(
                self.predictor_rows(chunk, self.joint.posterior(chunk)[0]) for chunk in chunks
            )
        return as_table(predictions, names)

    def predictor_rows(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """What the predictor reads: the codes and, if it was fitted on those too, the features beside them."""
        assert self.predictor is not None
        return codes if self.predictor.width == codes.shape[1] else torch.cat([codes, inputs], dim=1)

    @torch.no_grad()
    def encode_unit(self, images: Any) -> Tensor:
        """The codes of floats (N, C, H, W) in 0 to 1, whatever values a model of pixels was trained on."""
        floats = torch.from_numpy(np.array(images, dtype=np.float32))
        if floats.shape[1:] != self.shape or not ((floats >= 0) & (floats <= 1)).all():
            raise InputError(f"this model takes floats in 0 to 1, of shape {('N', *self.shape)}.")
        return torch.cat([self.joint.posterior(part.to(self.device))[0].cpu() for part in floats.split(CHUNK)])

    @torch.no_grad()
    def decode(self, codes: Any) -> Tensor:
        """The images (N, C, H, W) in 0 to 1 that these codes stand for, or their features (N, D)."""
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        if codes.shape[1:] != (self.config.latent_size,):
            raise InputError(f"codes have shape {tuple(codes.shape)}, not (N, {self.config.latent_size}).")
        with float_precision(self.config.precision):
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
        a, b = (self.encode(images).to(self.device) for images in (images_a, images_b))
        if len(a) != len(b) and 1 not in (len(a), len(b)):
            raise InputError(f"there are {len(a)} and {len(b)} images. Give equally many, or one on a side.")
        with float_precision(self.config.precision):
            return self.relation_logits(name, *torch.broadcast_tensors(a, b)).sigmoid().cpu()

    def relation_logits(self, relation: str, a: Tensor, b: Tensor) -> Tensor:
        if relation in self.config.context:
            return self.joint.logits(relation, a, b)
        assert self.baseline is not None
        return self.baseline(a, b)[:, 0]
