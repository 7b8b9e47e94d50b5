"""The fields that build the networks: the VAE and its relation decoders."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from relvae.config.decoders import DECODERS, DecoderOptions
from relvae.extensions import is_import_path
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Number, Strict, Whole, as_list, one_of
from relvae.relations import PREDICATES, Relation, relation_name

ARCHITECTURES = ("mlp", "conv", "conv-mlp", "linear")
PRECISIONS = ("float32", "tf32", "bf16")


def _context(value: Any) -> tuple[str, ...]:
    given = {relation_name(item) for item in as_list(value)}
    return (*(name for name in PREDICATES if name in given), *sorted(given.difference(PREDICATES)))


class _Networks(Strict):
    architecture: Annotated[str, BeforeValidator(one_of(ARCHITECTURES, importable=True))] = Field(
        default="mlp", description="`mlp`, `conv`, `conv-mlp`, `linear` or `module:Class`"
    )
    latent_size: Whole = Field(default=10, ge=1, le=1024, description="The number of latent units")
    latent_levels: Whole = Field(
        default=0,
        ge=0,
        le=256,
        description="Make each unit's mean a soft choice among this many levels. 0 is a linear layer.",
    )
    centre: bool = Field(
        default=True, description="Give the encoder its inputs less their training mean, over their deviation"
    )
    standardise: bool = Field(
        default=False, description="Also give each image a mean of 0 and a deviation of 1, which hides its lighting"
    )
    initial_log_variance: Number = Field(
        default=0.0,
        ge=-16,
        le=12,
        description="Added to the encoder's log-variance. Lower, it keeps noise from drowning the first codes.",
    )
    precision: Annotated[str, BeforeValidator(one_of(PRECISIONS))] = Field(
        default="float32", description="Or `tf32` (CUDA only) or `bf16`"
    )
    context: Annotated[tuple[str, ...], BeforeValidator(_context)] = Field(
        default=("Eq", "Gr", "Su"),
        description="The supervised relations: `Eq`, `Gr`, `Su`, `Ls` or `Pr`, also on a factor as in `Gr.angle`; "
        "a name in the pairs; or `module:function`. `[]` is unsupervised.",
    )
    source_relations: Annotated[tuple[str, ...], BeforeValidator(_context)] = Field(
        default=(), description="The relations that have a decoder, if not only the context. `relations_from` sets it."
    )
    decoder: Annotated[str, BeforeValidator(one_of(DECODERS, {"ntn+": "ntn"}, importable=True))] = Field(
        default="dc", description="The relation decoder: `dc`, `ntn`, `dc-shared`, `distance` or `module:Class`"
    )


class ModelConfig(DecoderOptions, _Networks):
    """Configs that agree in these fields build the same networks."""

    @model_validator(mode="after")
    def _levels_are_usable(self) -> Self:
        if self.latent_levels == 1:
            raise FieldError(("latent_levels",), "one level gives every image the same code. Use more, or 0 for none")
        if self.latent_levels and is_import_path(self.architecture):
            raise FieldError(("latent_levels",), f"cannot change the encoder of {self.architecture}. Set it to 0")
        return self

    @property
    def relations(self) -> list[Relation]:
        """The context, parsed."""
        return [Relation.parse(name) for name in self.context]

    @property
    def decoded_relations(self) -> tuple[str, ...]:
        """The relations that the model answers, in the order of its decoder's logits."""
        return self.source_relations or self.context

    @property
    def untaught_relations(self) -> list[str]:
        return [name for name in self.source_relations if name not in self.context]

    @property
    def decoder_options(self) -> list[str]:
        """The fields that this config's decoder reads. One of the user's own reads none."""
        return DECODERS[self.decoder].names() if self.decoder in DECODERS else []
