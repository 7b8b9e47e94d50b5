"""The values that a spec may give a run config field: one, a list, or a range."""

import functools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from relvae.config import RunConfig
from relvae.errors import suggest
from relvae.parsing.documents import FieldError, Keys
from relvae.parsing.fields import Number, Strict, field_error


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


def distinct(field: str, values: Any, keys: Keys) -> list[Any]:
    """A list of a field's values, each in its canonical form and only once."""
    if not isinstance(values, list) or not values:
        raise FieldError(keys, "needs a list of one or more values, such as [4, 10].")
    return without_repeats([canonical(field, value, (*keys, index)) for index, value in enumerate(values)])


def without_repeats(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())  # By their text, since lists have no hash.


class Range(Strict):
    """Numbers from `low` to `high`, whole ones if the field takes only those, or else `choices`."""

    low: Any = None
    high: Any = None
    log: bool = False
    step: Annotated[Number, Field(gt=0)] | None = None
    choices: Any = None

    @model_validator(mode="before")
    @classmethod
    def _a_list_is_choices(cls, data: Any) -> Any:
        return {"choices": data} if isinstance(data, list) else data

    def checked(self, field: str) -> "Range":
        """This range with its values in the field's own form, or a `FieldError`."""
        canonical(field, RunConfig().plain().get(field), (field,))  # Refuses an unknown field.
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log or self.step:
                raise FieldError((field,), "give either choices, or low and high, not both.")
            return Range(choices=distinct(field, self.choices, (field, "choices")))
        if self.low is None or self.high is None:
            raise FieldError((field,), "needs both ends, as in {low: 1, high: 10}, or {choices: [1, 10]}.")
        low = canonical(field, self.low, (field, "low"))
        high = canonical(field, self.high, (field, "high"))
        if isinstance(low, bool) or not isinstance(low, int | float):
            raise FieldError((field,), "is not a number, so it has no range. Write {choices: [...]}.")
        if low >= high:
            raise FieldError((field,), f"low ({low:g}) must be under high ({high:g}). Put a fixed value in base.")
        if self.log and low <= 0:
            raise FieldError((field, "low"), f"a log range must start above 0, not at {low:g}.")
        bounds = Range(low=low, high=high, log=self.log, step=self.step)
        problem = bounds._problem_with_step()
        if problem:
            raise FieldError((field, "step"), problem)
        return bounds

    def _problem_with_step(self) -> str | None:
        if self.step is None:
            return None
        if self.log:
            return "a log range has no even steps. Leave one of the two out, or list the values."
        if self.whole and self.step % 1:
            return f"must be a whole number, as the field is, not {self.step:g}."
        steps = (Decimal(str(self.high)) - Decimal(str(self.low))) / Decimal(str(self.step))
        if steps != steps.to_integral_value():
            return f"steps of {self.step:g} from {self.low:g} do not end at {self.high:g}. Change step or high."
        return None

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def ends(self) -> list[Any]:
        return self.choices or [self.low, self.high]

    @property
    def size(self) -> float:
        """How many values it has, which may be infinity."""
        if self.choices:
            return len(self.choices)
        if not (self.step or self.whole):
            return math.inf
        step = self.step or 1
        steps: int = round((self.high - self.low) / step)
        return steps + 1

    def values(self) -> Sequence[Any]:
        """All the values of a range whose `size` is finite."""
        if self.whole:
            return range(self.low, self.high + 1, int(self.step or 1))
        if self.choices:
            return list(self.choices)
        step = self.step or 1
        return [self.tidy(self.low + index * step) for index in range(int(self.size))]

    def tidy(self, value: Any) -> Any:
        """A value without rounding noise: 0.3, where steps of 0.1 have added up to 0.30000000000000004."""
        return float(f"{value:.12g}") if self.step and not self.whole else value

    def holds(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / self.step if self.step else 0
        return abs(steps - round(steps)) < 1e-9

    def __str__(self) -> str:
        if self.choices:
            return ", ".join(map(shown, self.choices))
        ends = f"{shown(self.low)} to {shown(self.high)}"
        if self.log:
            return f"{ends} (log)"
        return f"{ends} in steps of {self.step:g}" if self.step else ends


def shown(value: Any) -> str:
    """A field's value as it is written in a cell's name or a table."""
    if isinstance(value, list | tuple):
        return "+".join(map(str, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
