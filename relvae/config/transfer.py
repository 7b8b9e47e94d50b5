"""The fields that take a model to other data."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from relvae.parsing.fields import Number, Strict, set_of

ENCODER = "encoder"
RELATIONS = "relations"
SOURCE_FIELDS = {ENCODER: "encoder_from", RELATIONS: "relations_from"}  # By the part of a model that each gives.


def _model_name(value: Any) -> str:
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError(f"needs a run folder or a REF, not {value!r:.80}")
    return str(value)


ModelName = Annotated[str, BeforeValidator(_model_name)]


class TransferConfig(Strict):
    """Where a run's first weights come from, which of them stay fixed, and what its codes keep of the features."""

    encoder_from: ModelName | None = Field(
        default=None, description="A run folder or a REF whose VAE this run starts from"
    )
    relations_from: ModelName | None = Field(
        default=None, description="A run folder or a REF whose relation decoders this run starts from"
    )
    freeze: Annotated[tuple[str, ...], BeforeValidator(set_of(SOURCE_FIELDS))] = Field(
        default=(), description="Which of those stay fixed: any of `encoder` and `relations`"
    )
    feature_share: Number = Field(
        default=0.0,
        ge=0,
        le=0.99,
        description="Append the features' main directions to the codes, with this share of their variance",
    )

    @property
    def source_names(self) -> dict[str, str]:
        """By part, the name of the model that it comes from."""
        names = {part: getattr(self, field) for part, field in SOURCE_FIELDS.items()}
        return {part: name for part, name in names.items() if name}

    @property
    def frozen_parts(self) -> tuple[str, ...]:
        """The parts that stay fixed. One that starts from scratch always learns."""
        return tuple(part for part in self.freeze if part in self.source_names)
