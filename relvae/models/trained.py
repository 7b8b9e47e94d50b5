"""A trained model, as `relvae.load` gives it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from relvae.backbones.backbone import load_stored_backbone
from relvae.config import RunConfig
from relvae.config.classes import ClassName
from relvae.data.inputs import CHUNK, Inputs, Shape
from relvae.engine.hardware import float_precision
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.images.pixels import Scale
from relvae.metrics import Metrics
from relvae.models.intake import Intake, NewImages, is_pandas
from relvae.models.joint import JointModel, build_decoder
from relvae.models.kept import KeptFeatures, kept_width
from relvae.parsing.fields import one_of
from relvae.prediction.kinds import Predictions, as_table
from relvae.prediction.predictor import Predictor
from relvae.progress import SILENT, Progress
from relvae.relations import LONG_NAMES

if TYPE_CHECKING:
    from pandas import DataFrame

UNREADABLE = "unreadable"  # The column that says why an image has no answers.
PAIRS_AT_ONCE = 16_384


@torch.no_grad()
def posterior_means(joint: JointModel, inputs: Inputs) -> Tensor:
    """The inputs' codes, on the model's device."""
    return torch.cat([joint.posterior(chunk)[0] for chunk in inputs.chunks(next(joint.parameters()).device)])


def all_pairs(logits: Callable[[Tensor, Tensor], Tensor], latents: Tensor) -> Tensor:
    """A relation's logit from each of these images to each, (N, N)."""
    rows = []
    for some in latents.split(max(1, PAIRS_AT_ONCE // len(latents))):
        a, b = torch.broadcast_tensors(some[:, None], latents[None])
        rows.append(logits(a.flatten(0, 1), b.flatten(0, 1)).view(len(some), -1))
    return torch.cat(rows)


class TrainedModel(nn.Module):
    """A trained encoder, with its decoder, its relations and its predictor.

    `images` may be a folder, a table, an array or a tensor, or a sequence of paths, PIL images or arrays, of any size.
    Arrays are uint8, or floats in 0 to 1, unless the model was trained on other values: then they are like those.
    A model of features also takes those, as (N, D). Tensors that it returns are on the CPU.
    A file that cannot be read gets a row of NaN, and a warning names all such files.

    Attributes:
        config: The run config, with an attribute for each field. `lambda` is `lambda_`.
        classes: The classes' names, lowest first.
        metrics: The run's final metrics by name, such as `val/probe_accuracy`.
        baseline: The Eq decoder that was fitted afterwards, if the context lacks Eq and a run was scored on it.
        kept: With `feature_share`, what gives the units of the codes that follow the latents.
    """

    def __init__(
        self,
        config: RunConfig,
        intake: Intake,
        classes: tuple[ClassName, ...],
        joint: JointModel,
        baseline: nn.Module | None = None,
        kept: KeptFeatures | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self.intake = intake
        self.classes = classes
        self.joint = joint
        self.baseline = baseline
        self.kept = kept
        self.predictor: Predictor | None = None
        self.metrics: Metrics = {}
        self.eval()

    @classmethod
    def untrained(cls, config: RunConfig, intake: Intake, classes: tuple[ClassName, ...]) -> Self:
        """A model of the right form, for `load_state_dict`."""
        with seeded("load"):
            baseline = build_decoder(config, 1) if config.fits_baseline else None
            kept = KeptFeatures(intake.shape[0]) if config.feature_share else None
            return cls(config, intake, classes, JointModel(config, intake.shape), baseline, kept)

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
        """The relations that it answers: the context's or its source's, and Eq if it was fitted afterwards."""
        return self.config.decoded_relations + (("Eq",) if self.baseline is not None else ())

    @property
    def code_size(self) -> int:
        """How many units a code has: the latents, and then the kept features."""
        return self.config.latent_size + (kept_width(self.shape[0]) if self.kept is not None else 0)

    def codes(self, inputs: Tensor) -> Tensor:
        """The codes of inputs as the networks take them."""
        latents = self.joint.posterior(inputs)[0]
        return latents if self.kept is None else torch.cat([latents, self.kept(inputs)], dim=1)

    def latents_of(self, codes: Tensor) -> Tensor:
        return codes if self.kept is None else codes[:, : self.config.latent_size]

    @torch.no_grad()
    def embed(self, inputs: Inputs) -> Tensor:
        """The inputs' codes, on the model's device."""
        return torch.cat([self.codes(chunk) for chunk in inputs.chunks(self.device)])

    def use_backbone(self, name: str) -> None:
        """Load the backbone from another place, such as `local-dir:FOLDER`. It must be the one that was trained on."""
        if self.intake.backbone_info is None:
            raise InputError("this model has no backbone, so none can be named for it.")
        self.intake.hold(load_stored_backbone(name, self.intake.backbone_info))

    def encode(self, images: Any) -> Tensor:
        """The images' codes, (N, code_size): their posterior means and, with `feature_share`, the kept features."""
        return self.encode_named(images)[1]

    def encode_named(self, images: Any, progress: Progress = SILENT) -> tuple[list[str], Tensor]:
        """Each image's name, and the codes."""
        if torch.jit.is_tracing():
            raise InputError(
                "a trace of this method would return the example's result for every input. "
                "`relvae export DIR --out FILE` writes the encoder as .onnx or .pt2."
            )
        return self.intake.answer(self._named_codes, images, self.device, progress)

    def _named_codes(self, new: NewImages) -> tuple[list[str], Tensor]:
        with float_precision(self.config.precision):
            readable = torch.cat([self.embed(part).cpu() for part in new.inputs])
        if not new.broken:
            return new.names, readable
        codes = readable.new_full((len(new.names), self.code_size), torch.nan)
        codes[new.readable(range(len(codes)))] = readable
        return new.names, codes

    def predict(self, images: Any, progress: Progress = SILENT) -> "DataFrame":
        """A row an image: `file`, `label`, `confidence`, `p_CLASS`, `score` and each factor, where they apply.

        The table has the index of a Series or a DataFrame that it is given. If some files cannot be read, their
        answers are missing, and the column `unreadable` says why.
        """
        self.check_can_predict()

        def whole_table(new: NewImages) -> "DataFrame":
            return _table(self.predictions(new.inputs), new, range(len(new.names)))

        table = self.intake.answer(whole_table, images, self.device, progress)
        if is_pandas(images):
            table.index = images.index
        return table

    def check_can_predict(self) -> None:
        if self.predictor is None:
            raise InputError(
                "this run has no predictor. If its data has labels, factors or judged pairs, "
                "`relvae evaluate DIR` fits one."
            )

    def tables(self, new: NewImages) -> Iterator["DataFrame"]:
        """The table of `predict`, a few rows at a time."""
        count = len(new.names)
        readable = new.readable(range(count))
        ends = [*readable[1:], count]  # The broken files go with the readable one before them.
        answered = 0
        start = 0
        for part in new.inputs:
            for chunk in part.chunks(self.device):
                answered += len(chunk)
                end = ends[answered - 1]
                yield _table(self._predictions([chunk]), new, range(start, end))
                start = end

    def predictions(self, parts: Iterable[Inputs]) -> Predictions:
        return self._predictions(chunk for part in parts for chunk in part.chunks(self.device))

    def _predictions(self, chunks: Iterable[Tensor]) -> Predictions:
        assert self.predictor is not None
        with float_precision(self.config.precision):
            rows = (self.predictor_rows(chunk, self.joint.posterior(chunk)[0]) for chunk in chunks)
            return self.predictor.predict(rows)

    def predictor_rows(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """What the predictor reads: the latents and, if it was fitted on those too, the features beside them."""
        assert self.predictor is not None
        latents = self.latents_of(codes)
        return latents if self.predictor.width == latents.shape[1] else torch.cat([latents, inputs], dim=1)

    @torch.no_grad()
    def encode_unit(self, images: Any) -> Tensor:
        """The codes of floats (N, C, H, W) in 0 to 1, whatever values a model of pixels was trained on."""
        floats = torch.from_numpy(np.array(images, dtype=np.float32))
        if floats.shape[1:] != self.shape or not ((floats >= 0) & (floats <= 1)).all():
            raise InputError(f"this model takes floats in 0 to 1, of shape {('N', *self.shape)}.")
        return torch.cat([self.codes(part.to(self.device)).cpu() for part in floats.split(CHUNK)])

    @torch.no_grad()
    def decode(self, codes: Any) -> Tensor:
        """The images (N, C, H, W) in 0 to 1 that these codes stand for, or their features (N, D)."""
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        if codes.shape[1:] != (self.code_size,):
            raise InputError(f"codes have shape {tuple(codes.shape)}, not (N, {self.code_size}).")
        with float_precision(self.config.precision):
            return torch.cat([self.joint.reconstruct(part).cpu() for part in self.latents_of(codes).split(CHUNK)])

    @torch.no_grad()
    def relate(self, relation: str, images_a: Any, images_b: Any = None) -> Tensor:
        """The probability (N,) that `relation` holds from each of `images_a` to its match in `images_b`.

        Without `images_b`, it is the matrix (N, N) from each of `images_a` to each.
        """
        if not self.relations:
            raise InputError("this model has no relation decoders: its context is empty.")
        spellings = {long: short for long, short in LONG_NAMES.items() if short in self.relations}
        try:
            name = one_of(self.relations, spellings)(relation)
        except ValueError:
            raise InputError(f"this model has {', '.join(self.relations)}, and no '{relation}'.") from None
        a = self.latents_of(self.encode(images_a)).to(self.device)
        if images_b is None:
            with float_precision(self.config.precision):
                return all_pairs(partial(self.relation_logits, name), a).sigmoid().cpu()
        b = self.latents_of(self.encode(images_b)).to(self.device)
        if len(a) != len(b) and 1 not in (len(a), len(b)):
            raise InputError(f"there are {len(a)} and {len(b)} images. Give equally many, or one on a side.")
        with float_precision(self.config.precision):
            return self.relation_logits(name, *torch.broadcast_tensors(a, b)).sigmoid().cpu()

    def relation_logits(self, relation: str, a: Tensor, b: Tensor) -> Tensor:
        if relation in self.config.decoded_relations:
            return self.joint.logits(relation, a, b)
        assert self.baseline is not None
        return self.baseline(a, b)[:, 0]


def _table(predictions: Predictions, new: NewImages, rows: range) -> "DataFrame":
    """These rows of the table. The `predictions` are for those whose images could be read."""
    readable = new.readable(rows)
    table = as_table(predictions, [new.names[row] for row in readable])
    if not new.broken:
        return table
    # Beside a missing value, pandas would turn the label 7 into 7.0.
    table = table.astype({name: object for name in table if table[name].dtype.kind in "biu"})
    table = table.set_axis(readable).reindex(rows)
    table["file"] = [new.names[row] for row in rows]
    table[UNREADABLE] = [new.broken.get(row) for row in rows]
    return table
