"""Field types that read values as people write them, and pydantic's errors in plain words."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from relvae.errors import suggest
from relvae.extensions import is_import_path
from relvae.parsing.documents import FieldError, Keys


def _decimal(value: Any) -> Decimal:
    text = str(value).strip().replace("−", "-")
    if re.fullmatch(r"[-+]?[\d.]+(,[\d.]+)+", text):
        raise ValueError(f"'{value}' has a comma, which is ambiguous. Write numbers as 0.5 or 12000")
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"needs a number, such as 12000, 0.5 or 1e-3, not {_shown(value)}") from None
    if not number.is_finite() or number.adjusted() > 30:
        raise ValueError(f"needs a finite number under 1e31, not {_shown(value)}")
    return number


def _whole(value: Any) -> int:
    number = _decimal(value)
    if number != number.to_integral_value() or re.fullmatch(r"\d{1,3}\.000", str(value)):
        raise ValueError(f"needs a whole number without a point, not {_shown(value)}")
    return int(number)


def _shown(value: Any) -> str:
    return "an empty value" if value is None or value == "" else repr(value)[:80]


Number = Annotated[float, BeforeValidator(lambda value: float(_decimal(value)))]
Whole = Annotated[int, BeforeValidator(_whole)]


def one_of(
    names: Iterable[str], spellings: Mapping[str, str] | None = None, importable: bool = False
) -> Callable[[Any], str]:
    """A parser of one of `names`, in any letter case or by another of its `spellings`."""
    names = list(names)
    lookup = {name.lower(): name for name in names}
    for spelling, name in (spellings or {}).items():
        lookup[spelling.lower()] = name

    def parse(value: Any) -> str:
        if importable and is_import_path(value):
            return str(value)
        for text in (str(value).lower(), str(value).lower().replace("_", "-")):
            if text in lookup:
                return lookup[text]
        or_yours = " (or module:name for your own)" if importable else ""
        raise ValueError(f"{_shown(value)} is unknown{or_yours}: {suggest(value, names)}")

    return parse


def as_list(value: Any) -> list[Any]:
    """A list, also from `a, b`, from set notation such as `{Eq, Gr}`, or from `∅` or `none`."""
    if value is None or (isinstance(value, str) and value.lower() in ("", "∅", "none")):
        return []
    if isinstance(value, dict) and not any(value.values()):
        return list(value)
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    items = list(value) if isinstance(value, list | tuple) else [value]
    if any(item is None or isinstance(item, list | dict) for item in items):
        raise ValueError(f"needs a flat list such as [a, b], not {_shown(value)}")
    return items


def set_of(
    names: Iterable[str], spellings: Mapping[str, str] | None = None, importable: bool = False
) -> Callable[[Any], tuple[str, ...]]:
    """A parser of several of `names`, which puts them in one order however they were written."""
    order = list(names)
    parse_one = one_of(order, spellings, importable)

    def parse(value: Any) -> tuple[str, ...]:
        given = {parse_one(item) for item in as_list(value)}
        built_in = [name for name in order if name in given]
        return (*built_in, *sorted(given.difference(order)))

    return parse


Self = TypeVar("Self", bound="Strict")


class Strict(BaseModel):
    """A frozen model that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    @classmethod
    def names(cls) -> list[str]:
        return [info.alias or name for name, info in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict | cls):
            raise ValueError(f"needs keys among {', '.join(cls.names())}, not {_shown(data)}")
        if isinstance(data, dict):
            for key in data:
                if key not in cls.names():
                    raise FieldError((key,), f"unknown key: {suggest(key, cls.names())}")
        return data

    @classmethod
    def parse(cls: type[Self], data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise field_error(error) from None

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def field_error(error: ValidationError, prefix: Keys = ()) -> FieldError:
    first = error.errors()[0]
    keys = (*prefix, *first["loc"])
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return FieldError((*keys, *cause.keys), cause.problem)
    if cause:
        return FieldError(keys, str(cause))
    if first["type"] == "missing":
        return FieldError(keys, "is missing. Add it.")
    wanted = first["msg"].replace("Input should", "must").replace("a valid dictionary", "`key: value` lines")
    return FieldError(keys, f"{wanted}, not {_shown(first['input'])}")
