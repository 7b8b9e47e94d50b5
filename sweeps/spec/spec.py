"""A sweep spec: its fields, and the rules between them."""

import math
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from relvae.config import RunConfig
from relvae.errors import suggest
from relvae.metrics import built_in
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Number, Strict, Whole, one_of
from sweeps.spec import written
from sweeps.spec.axes import fields_of, parse_axis
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import Range, canonical, without_repeats

MAX_CELLS = 1000
MAX_TRIALS = 100_000


class Asha(Strict):
    """Where the rungs are, and how many trials pass each."""

    grace_steps: Annotated[Whole, Field(ge=1)] | None = None
    reduction_factor: Whole = Field(default=2, ge=2)

    def rungs(self, steps: int) -> list[int]:
        """The steps at which trials of this length are compared."""
        rungs = []
        rung = self.grace_steps or math.ceil(steps / 4)
        while rung < steps:
            rungs.append(rung)
            rung *= self.reduction_factor
        return rungs


class Resources(Strict):
    """What one trial takes of a node."""

    cpu: Number = Field(default=1.0, ge=0.01)
    gpu: Annotated[Number, Field(ge=0, le=1)] | None = None


def _usual_finalists(spec: dict[str, Any]) -> int:
    """The default of `finalists`. A final would take too much from a small search."""
    if spec["trials"] <= 15:
        return 1
    finalists = 2 if spec["trials"] <= 35 else 3
    return int(min(finalists, spec["keep_best"]))


def _excluded(axes: dict[str, Any], name: str, value: Any) -> Any:
    """One value of a rule of `exclude`, as a cell's choices have it."""
    if name not in axes:
        raise FieldError((), f"{name} is not a key of cells: {suggest(name, axes)}")
    if isinstance(axes[name], list):
        return canonical(name, value, (name,))
    if str(value) not in axes[name]:
        raise FieldError((name,), f"has no set named {value}: {suggest(value, axes[name])}")
    return str(value)


def _set_twice(axis: str) -> str:
    return f"is set under cells.{axis} too. Keep it in one of the two: `--set cells.{axis}=null` takes that one out."


Fields = Annotated[dict[str, Any], BeforeValidator(written.or_empty)]


class Spec(Strict):
    """A sweep as its user describes it."""

    name: Annotated[str, BeforeValidator(written.check_name)] = Field(
        description="The sweep's folder, its MLflow experiment and its registered model. By default the file's name."
    )
    base: Fields = Field(default_factory=dict, description="Run config fields that all cells share")
    axes: Annotated[dict[str, Any], BeforeValidator(written.without_nulls)] = Field(
        default_factory=dict,
        alias="cells",
        description="What to compare: a list of values for any field, or named sets of fields. "
        "Each combination is a cell.",
    )
    exclude: list[dict[str, Any]] = Field(
        default_factory=list, description="Cells to leave out, such as `[{context: [Eq], decoder: dc-shared}]`"
    )
    optional: list[str] = Field(
        default_factory=list,
        description="Named sets whose cells are left out, not refused, if they do not suit the data",
    )
    search: Annotated[dict[str, Range], BeforeValidator(written.without_nulls)] = Field(
        default_factory=dict,
        description="A range for any run config field: `{low, high, log}`, `{low, high, step}` or a list of choices",
    )
    start_from: Annotated[list[dict[str, Any]] | str, BeforeValidator(written.points_or_name)] = Field(
        default_factory=list,
        description="Each cell's first trials, such as `[{beta: 0.4, lambda: 60}]`. Fields left out are sampled. "
        "Or the name of an earlier sweep, whose winners go first and whose split is kept.",
    )
    objective_name: Annotated[str | list[str], BeforeValidator(written.objective_names)] = Field(
        default="val/zero_shot_f1",
        alias="objective",
        description="A metric on validation images, built in or your own. Of a list of two, the mean decides. "
        "Left out, it is one that the data supports.",
    )
    direction: Annotated[str, BeforeValidator(written.direction)] | None = Field(
        default=None, description="`maximise` or `minimise`, for an objective of your own. A built-in one knows."
    )
    trials: Whole = Field(
        default=24, ge=1, le=MAX_TRIALS, description="Trials per cell. A cell with nothing to search runs one."
    )
    keep_first: bool = Field(
        default=False,
        description="The first trial and the first cell lead until another beats them beyond the noise",
    )
    patience: Annotated[Whole, Field(ge=1)] | None = Field(
        default=None, description="End a cell's search after this many trials in a row without a gain"
    )
    target: Number | None = Field(
        default=None, description="End a cell's search once a trial has finished with this score, or a better one"
    )
    sampler: Annotated[str, BeforeValidator(one_of(("tpe", "random", "qmc")))] = Field(
        default="tpe", description="Or `random` or `qmc`. TPE's first third of the trials is random (3 to 10 of them)."
    )
    asha: Annotated[Asha | None, BeforeValidator(written.or_off)] = Field(
        default=Asha(), description="Where the rungs are, and how many trials pass each. `null` turns pruning off."
    )
    keep_best: Whole = Field(
        default=5,
        ge=1,
        description="How many of a cell's trials keep their weights, and get every metric. Any other can be re-run.",
    )
    finalists: Whole = Field(
        default_factory=_usual_finalists,
        ge=1,
        le=100,
        description="So many of a cell's best trials run on two more seeds, and the mean decides. "
        "Left out, it is 1 for up to 15 trials, 2 for up to 35, and else 3.",
    )
    confirm_seeds: Whole = Field(
        default=0, ge=0, le=100, description="Retrain each winner on this many seeds, from its own seed + 1000"
    )
    confirm: Fields = Field(
        default_factory=dict, description="Run config fields for those runs alone, such as `{reasoners: [rows, wren]}`"
    )
    time_limit: Annotated[str, BeforeValidator(written.duration)] | None = Field(
        default=None, description="Of one launch, such as `8h`. The search ends early enough to confirm its winners."
    )
    resources: Annotated[Resources, BeforeValidator(written.or_empty)] = Field(
        default=Resources(), description="Per trial. `gpu` runs from 0 to 1. Left out, it is 0.25 if there are GPUs."
    )
    checkpoint_seconds: Number = Field(default=20.0, gt=0, description="How much training a crash can cost")

    @model_validator(mode="before")
    @classmethod
    def _fields_in_their_place(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "seed_per_trial" in data:
            raise FieldError(
                ("seed_per_trial",),
                "is no longer a field, so remove it. Each trial has its own seed. "
                "To give all trials one seed, write `seed: [0]` under search.",
            )
        for key in data:
            if key in RunConfig.names():
                raise FieldError((key,), f"is a run config field. Put it under base, as base.{key}.")
        return data

    @model_validator(mode="before")
    @classmethod
    def _optional_sets_exist(cls, data: Any) -> Any:
        """A set that `--set cells.model.pixels=null` has taken out still counts as known."""
        if not (isinstance(data, dict) and isinstance(data.get("optional"), list)):
            return data
        axes = data["cells"].values() if isinstance(data.get("cells"), dict) else ()
        known = [str(name) for sets in axes if isinstance(sets, dict) for name in sets]
        for index, name in enumerate(data["optional"]):
            if known and str(name) not in known:
                raise FieldError(("optional", index), f"no set under cells is named {name}: {suggest(name, known)}")
        return data

    @field_validator("base", "confirm")
    @classmethod
    def _values(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return written.canonical_fields(fields)

    @field_validator("axes")
    @classmethod
    def _axes(cls, axes: dict[str, Any]) -> dict[str, Any]:
        return {name: parse_axis(name, axis) for name, axis in axes.items()}

    @field_validator("exclude")
    @classmethod
    def _rules(cls, rules: list[dict[str, Any]], info: ValidationInfo) -> list[dict[str, Any]]:
        axes = info.data.get("axes", {})
        return [{name: _excluded(axes, name, value) for name, value in rule.items()} for rule in rules]

    @field_validator("search")
    @classmethod
    def _ranges(cls, search: dict[str, Range]) -> dict[str, Range]:
        return {field: bounds.checked(field) for field, bounds in search.items()}

    @model_validator(mode="after")
    def _consistent(self) -> "Spec":
        for name, axis in self.axes.items():
            for field in fields_of(name, axis):
                if self.axis_of(field) != name:
                    raise FieldError(("cells", name), f"{field} {_set_twice(str(self.axis_of(field)))}")
                if field in self.search:
                    raise FieldError(("search", field), _set_twice(name))
        for field in self.confirm:
            if field == "seed" or self.varies(field):
                raise FieldError(("confirm", field), "the winner decides this field. Remove it.")
        ranks_by_loss = "loss" in map(str.lower, self.objective.parts)
        if ranks_by_loss and (self.varies("beta") or self.varies("lambda")):
            raise FieldError(
                ("objective",),
                "beta and lambda rescale val/loss, so the search would only shrink them. "
                "Use val/zero_shot_f1, val/rpm_accuracy or val/reconstruction.",
            )
        if self.finalists > self.keep_best:
            raise FieldError(("finalists",), f"only {self.keep_best} trials keep their weights. Raise keep_best too.")
        return self

    @model_validator(mode="after")
    def _starts_within_the_search(self) -> "Spec":
        if len(self.points) > self.trials:
            raise FieldError(("start_from",), f"has {len(self.points)} points, for {self.trials} trials. Add trials.")
        for index, point in enumerate(self.points):
            for field, value in point.items():
                if field not in self.search:
                    raise FieldError(
                        ("start_from", index, field), "is not searched. Give it a range, or put it in base."
                    )
                bounds = self.search[field]
                if not bounds.holds(value):
                    raise FieldError(
                        ("start_from", index, field), f"{value} is not in its range, {bounds}. Widen that."
                    )
        return self

    def axis_of(self, field: str) -> str | None:
        """The key of `cells` under which a run config field is set, if there is one."""
        return next((name for name, axis in self.axes.items() if field in fields_of(name, axis)), None)

    def overrides(self, field: str) -> bool:
        """Whether no run has the base's value of a field. A named set that leaves the field out has."""
        axis = self.axes.get(self.axis_of(field) or "")
        if isinstance(axis, dict):
            return all(field in fields for fields in axis.values())
        return self.varies(field)

    def optional_sets(self) -> list[str]:
        """Those of `optional` that are among the cells, unless an axis has no other."""
        names = []
        for sets in self.axes.values():
            if isinstance(sets, dict) and not sets.keys() <= set(self.optional):
                names += [name for name in sets if name in self.optional]
        return names

    def without_sets(self, names: Collection[str]) -> "Spec":
        axes = dict(self.axes)
        for key, sets in self.axes.items():
            if isinstance(sets, dict):
                axes[key] = {name: fields for name, fields in sets.items() if name not in names}
        optional = [name for name in self.optional_sets() if name not in names]
        return self.model_copy(update={"axes": axes, "optional": optional})

    def varies(self, field: str) -> bool:
        return field in self.search or self.axis_of(field) is not None

    def fields_at(self, choices: dict[str, Any]) -> dict[str, Any]:
        """The run config fields that the spec gives a cell, from the value or the set that it has on each axis."""
        fields = dict(self.base)
        for name, choice in choices.items():
            axis = self.axes.get(name)
            fields |= axis[choice] if isinstance(axis, dict) else {name: choice}
        return fields

    @property
    def cells(self) -> dict[str, list[Any]]:
        """Each run config field that the cells set, with its values. A set that leaves it out has the base's."""
        values = {}
        for name, axis in self.axes.items():
            if isinstance(axis, list):
                values[name] = axis
                continue
            usual = RunConfig().plain() | self.base
            for field in fields_of(name, axis):
                in_sets = [fields.get(field, usual[field]) for fields in axis.values()]
                values[field] = without_repeats(in_sets)
        return values

    @property
    def points(self) -> list[dict[str, Any]]:
        """The points that `start_from` lists."""
        return [] if isinstance(self.start_from, str) else self.start_from

    def confirming(self, winner: RunConfig) -> RunConfig:
        """The config of a winner's confirmation runs, but for their seeds."""
        return winner.replace({"replicas": 1} | self.confirm)

    @property
    def seconds_allowed(self) -> float | None:
        return written.seconds_in(self.time_limit) if self.time_limit else None

    @property
    def objective(self) -> Objective:
        names = self.objective_name if isinstance(self.objective_name, list) else [self.objective_name]
        parts = tuple(name.removeprefix("val/") for name in names)
        metric = built_in(parts[0])
        maximise = metric.maximise if metric else self.direction != "minimise"
        return Objective(parts, maximise)
