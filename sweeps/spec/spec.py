"""A sweep spec, with every value in its one canonical form."""

import functools
import re
import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, field_validator, model_validator

from relvae.config import RunConfig
from relvae.errors import suggest
from relvae.metrics import LOSSES
from relvae.parsing.documents import FieldError, Keys
from relvae.parsing.fields import Number, Strict, Whole, field_error, one_of
from sweeps.spec.objective import Objective

MAX_CELLS = 1000
MAX_TRIALS = 100_000
RESERVED_NAMES = ("mlartifacts", "mlflow.db")


@functools.cache
def _adapter(field: str) -> TypeAdapter[Any]:
    info = list(RunConfig.model_fields.values())[RunConfig.names().index(field)]
    annotation: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    return TypeAdapter(annotation)


def canonical(field: str, value: Any, keys: Keys) -> Any:
    """A run config field's value, validated alone, as JSON holds it."""
    if field not in RunConfig.names():
        raise FieldError(keys, f"unknown key: {suggest(field, RunConfig.names())}")
    try:
        parsed = _adapter(field).validate_python(value)
    except ValidationError as error:
        raise field_error(error, keys) from None
    return list(parsed) if isinstance(parsed, tuple) else parsed


def _distinct(field: str, values: Any, keys: Keys) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise FieldError(keys, "needs a list of one or more values, such as [4, 10].")
    parsed = [canonical(field, value, (*keys, index)) for index, value in enumerate(values)]
    return list({repr(value): value for value in parsed}.values())


class Range(Strict):
    """Numbers from `low` to `high`, whole ones if the field takes only those, or else `choices`."""

    low: Any = None
    high: Any = None
    log: bool = False
    choices: Any = None

    def checked(self, field: str) -> "Range":
        canonical(field, RunConfig().plain().get(field), (field,))
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise FieldError((field,), "give either choices, or low and high, not both.")
            return Range(choices=_distinct(field, self.choices, (field, "choices")))
        if self.low is None or self.high is None:
            raise FieldError((field,), "needs both ends, as in {low: 1, high: 10}, or {choices: [1, 10]}.")
        low, high = canonical(field, self.low, (field, "low")), canonical(field, self.high, (field, "high"))
        if isinstance(low, bool) or not isinstance(low, int | float):
            raise FieldError((field,), "is not a number, so it has no range. Write {choices: [...]}.")
        if low >= high:
            raise FieldError((field,), f"low ({low:g}) must be under high ({high:g}). Put a fixed value in base.")
        if self.log and low <= 0:
            raise FieldError((field, "low"), f"a log range must start above 0, not at {low:g}.")
        return Range(low=low, high=high, log=self.log)

    def ends(self) -> list[Any]:
        return self.choices or [self.low, self.high]


class Asha(Strict):
    grace_steps: Annotated[Whole, Field(ge=1)] | None = None
    reduction_factor: Whole = Field(default=2, ge=2)

    def rungs(self, steps: int) -> list[int]:
        first = self.grace_steps or -(-steps // 4)
        return [rung for k in range(steps.bit_length()) if (rung := first * self.reduction_factor**k) < steps]


class Resources(Strict):
    cpu: Number = Field(default=1.0, ge=0.01)
    gpu: Annotated[Number, Field(ge=0, le=1)] | None = None


def check_name(name: Any) -> str:
    name = unicodedata.normalize("NFC", str(name or ""))
    if not re.fullmatch(r"\w([\w .+=@-]{0,78}\w)?", name) or ".." in name:
        raise FieldError(
            (),
            f"{name!r} cannot name a sweep's folder. Use up to 80 letters, digits, spaces, '.', '-' and '_'.",
        )
    if name.lower().startswith(RESERVED_NAMES):
        raise FieldError((), f"'{name}' is kept for MLflow's own files. Choose another name.")
    return name


def _objective(value: Any) -> str:
    """Whether there is such a metric depends on the evaluations and the data, so the preflight finds that out."""
    if not isinstance(value, str) or not value.strip():
        raise ValueError("needs a metric's name, such as val/zero_shot_f1")
    split, _, metric = value.strip().partition("/")
    if split.lower() == "test":
        raise ValueError(f"choosing on test images would bias every reported figure. Use val/{metric}")
    return f"val/{metric if split.lower() == 'val' else value.strip()}"


_direction = one_of(
    ("maximise", "minimise"), {"maximize": "maximise", "max": "maximise", "minimize": "minimise", "min": "minimise"}
)


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


def _without_nulls(value: Any) -> Any:
    """So that `--set search.beta=null` takes a field out."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else _or_empty(value)


def _or_off(value: Any) -> Any:
    return None if str(value).lower() in ("none", "false", "off", "no") else value


Fields = Annotated[dict[str, Any], BeforeValidator(_or_empty)]


class Spec(Strict):
    name: Annotated[str, BeforeValidator(check_name)] = Field(
        description="The sweep's folder, its MLflow experiment and its registered model. By default the file's name."
    )
    base: Fields = Field(default_factory=dict, description="Run config fields that all cells share")
    cells: Annotated[dict[str, Any], BeforeValidator(_without_nulls)] = Field(
        default_factory=dict, description="Lists of values, for any run config fields. The cells are their product."
    )
    exclude: list[dict[str, Any]] = Field(
        default_factory=list, description="Cells to leave out, such as `[{context: [Eq], decoder: dc-shared}]`"
    )
    search: Annotated[dict[str, Range], BeforeValidator(_without_nulls)] = Field(
        default_factory=dict, description="A range for any run config field: `{low, high, log}` or `{choices}`"
    )
    objective_name: Annotated[str, BeforeValidator(_objective)] = Field(
        default="val/zero_shot_f1", alias="objective", description="A metric on validation images, built in or your own"
    )
    direction: Annotated[str, BeforeValidator(_direction)] | None = Field(
        default=None, description="`maximise` or `minimise`, for an objective of your own. A built-in one knows."
    )
    trials: Whole = Field(
        default=24, ge=1, le=MAX_TRIALS, description="Trials per cell. A cell with nothing to search runs one."
    )
    sampler: Annotated[str, BeforeValidator(one_of(("tpe", "random", "qmc")))] = Field(
        default="tpe", description="Or `random` or `qmc`. TPE's first third of the trials is random (3 to 10 of them)."
    )
    asha: Annotated[Asha | None, BeforeValidator(_or_off)] = Field(
        default=Asha(), description="Where the rungs are, and how many trials pass each. `null` turns pruning off."
    )
    confirm_seeds: Whole = Field(
        default=0, ge=0, le=100, description="Retrain each winner on this many seeds, from its own seed + 1000"
    )
    confirm: Fields = Field(
        default_factory=dict, description="Run config fields for those runs alone, such as `{reasoners: [rows]}`"
    )
    resources: Annotated[Resources, BeforeValidator(_or_empty)] = Field(
        default=Resources(), description="Per trial. `gpu` runs from 0 to 1. Left out, it is 0.25 if there are GPUs."
    )
    keep_best: Whole = Field(
        default=5, ge=1, description="How many of a cell's trials keep their weights. Any other can be re-run."
    )
    checkpoint_seconds: Number = Field(default=20.0, gt=0, description="How much training a crash can cost")

    @model_validator(mode="before")
    @classmethod
    def _fields_in_their_place(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key in RunConfig.names():
                raise FieldError((key,), f"is a run config field. Put it under base, as base.{key}.")
        return data

    @field_validator("base", "confirm")
    @classmethod
    def _values(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {field: canonical(field, value, (field,)) for field, value in fields.items()}

    @field_validator("exclude")
    @classmethod
    def _exclusions(cls, rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{field: canonical(field, value, (field,)) for field, value in rule.items()} for rule in rules]

    @field_validator("cells")
    @classmethod
    def _lists(cls, cells: dict[str, Any]) -> dict[str, Any]:
        return {field: _distinct(field, values, (field,)) for field, values in cells.items()}

    @field_validator("search")
    @classmethod
    def _ranges(cls, search: dict[str, Range]) -> dict[str, Range]:
        return {field: bounds.checked(field) for field, bounds in search.items()}

    @model_validator(mode="after")
    def _consistent(self) -> "Spec":
        for field in self.search.keys() & self.cells.keys():
            raise FieldError(("search", field), "is in cells too. Keep it in one of the two.")
        for field in {field for rule in self.exclude for field in rule} - self.cells.keys():
            raise FieldError(("exclude",), f"{field} is not a key of cells: {suggest(field, self.cells)}")
        for field in self.confirm.keys() & {"seed", *self.search, *self.cells}:
            raise FieldError(("confirm", field), "the winner decides this field. Remove it.")
        if self.objective.metric.lower() == "loss" and {"beta", "lambda"} & {*self.search, *self.cells}:
            raise FieldError(
                ("objective",),
                "beta and lambda rescale val/loss, so the search would only shrink them. "
                "Use val/zero_shot_f1, val/rpm_accuracy or val/reconstruction.",
            )
        return self

    @property
    def objective(self) -> Objective:
        """A sweep of format 1 states no direction, and only its losses are minimised."""
        metric = self.objective_name.removeprefix("val/")
        return Objective(metric, self.direction == "maximise" if self.direction else metric not in LOSSES)
