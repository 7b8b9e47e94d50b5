"""The fields that say how a model is trained."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from relvae.config.classes import ClassSet
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Number, Strict, Whole, one_of

MAX_REPLICAS = 256

Steps = Annotated[Whole, Field(ge=1, le=100_000_000)]
_compile = one_of(
    ("auto", "always", "never", "eager"), {"true": "always", "yes": "always", "false": "never", "no": "never"}
)


class WarpOptions(Strict):
    """How far a view may differ from its image."""

    view_rotation: Number = Field(default=20.0, ge=0, le=180, description="A view is turned by up to this many degrees")
    view_stretch: Number = Field(
        default=0.2, ge=0, le=0.5, description="A view is stretched and sheared by up to this share"
    )
    view_shift: Number = Field(default=0.1, ge=0, le=0.5, description="A view is moved by up to this share of its side")


class _Training(Strict):
    beta: Number = Field(default=1.0, ge=0, description="The weight of the KL term")
    lambda_: Number = Field(default=100.0, ge=0, alias="lambda", description="The weight of the relations' loss")
    steps: Steps = Field(default=12_000, description="The number of training steps")
    batch_size: Whole = Field(default=64, ge=2, le=4096, description="Images a step")
    learning_rate: Number = Field(default=1e-3, gt=0, description="The VAE's peak learning rate")
    relation_learning_rate: Number = Field(default=1e-2, gt=0, description="The relation decoders' peak learning rate")
    triples_per_image: Whole = Field(
        default=2, ge=2, le=64, multiple_of=2, description="Triples a step for each image. An even number."
    )
    labels_join_pairs: bool = Field(
        default=True, description="Whether the labels help to teach a relation that the judged pairs teach"
    )
    guess_labels: bool = Field(
        default=False, description="On features, let the unlabelled training images teach too, by guessed labels"
    )
    early_weight: Annotated[Number, Field(ge=0, le=4)] | None = Field(
        default=None,
        description="The weight of a backbone's early layers beside its pooled output, from 0 to 4. "
        "By default the training labels choose it.",
    )
    held_out: ClassSet = Field(default=(2, 5, 7), description="The classes that Eq never sees")
    selection_held_out: ClassSet = Field(
        default=(), description="More such classes, on which `val/zero_shot_*` is then scored"
    )
    seed: Whole = Field(default=0, ge=0, lt=2**48, description="Decides every random draw but the data's split")
    replicas: Whole = Field(
        default=1, ge=1, le=MAX_REPLICAS, description="Train this many seeds, from `seed` up, as one batched model"
    )
    threads: Whole = Field(default=1, ge=1, le=256, description="CPU threads. The count changes rounding.")
    compile: Annotated[str, BeforeValidator(_compile)] = Field(
        default="auto", description="`always`, `never` (traced, not compiled) or `eager` (plain autograd)"
    )
    shift: Whole = Field(default=0, ge=0, le=32, description="Move each training image by up to this many pixels")
    view_weight: Number = Field(
        default=0.0,
        ge=0,
        description="Also teach Eq on a warped view of each image, labelled or not, "
        "with this weight beside the triples'",
    )


class TrainingConfig(WarpOptions, _Training):
    """The loss's weights, the optimiser, the seeds, and what each step draws."""

    @model_validator(mode="after")
    def _held_out_once(self) -> Self:
        held_out = {str(name).lower() for name in self.held_out}
        for_selection = {str(name).lower() for name in self.selection_held_out}
        both = held_out & for_selection
        if both:
            raise FieldError(("selection_held_out",), f"{min(both)} is in held_out too. Use other classes")
        return self

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.replicas)
