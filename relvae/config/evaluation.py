"""The fields that say how a trained model is scored and handed over."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from relvae.config.training import Steps
from relvae.parsing.fields import Strict, set_of

# Each is a module of relvae.evaluation.
EVALUATIONS = ("transductive", "inductive", "latents", "relations", "transfer", "consistency")
REASONERS = ("rows", "wren")


class EvaluationConfig(Strict):
    """These fields do not change the VAE, so they can be changed after training."""

    evaluations: Annotated[tuple[str, ...], BeforeValidator(set_of(EVALUATIONS, importable=True))] = Field(
        default=("transductive", "inductive", "latents"),
        description="Any of `transductive`, `inductive`, `latents`, `relations`, `transfer`, `consistency` "
        "and `module:function`",
    )
    baseline_steps: Steps = Field(
        default=1500, description="Steps to fit Eq on the frozen encoder, if the context lacks it"
    )
    reasoners: Annotated[tuple[str, ...], BeforeValidator(set_of(REASONERS))] = Field(
        default=("rows",), description="Who solves the Raven matrices: any of `rows` and `wren`"
    )
    rows_steps: Steps = Field(default=3000, description="Steps to train `rows`")
    wren_steps: Steps = Field(default=24_000, description="Steps to train `wren`")
    takes_photographs: bool = Field(
        default=False,
        description="Export and register a model of pixels as one with a backbone: from photographs to predictions",
    )
