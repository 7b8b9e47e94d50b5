"""The keys of a spec's `cells`. Each is an axis: a field with a list of values, or a name with named sets of fields."""

import re
from typing import Any

from relvae.config import RunConfig
from relvae.parsing.documents import FieldError
from sweeps.spec.ranges import canonical, distinct

NamedSets = dict[str, dict[str, Any]]
Axis = list[Any] | NamedSets

# An axis becomes a tag in MLflow and a column of results.csv, beside these.
RESERVED_NAMES = ("cell", "champion", "error", "exam", "kind", "run_id", "state", "trial", "warning", "winner")


def parse_axis(name: str, written: Any) -> Axis:
    """An axis with every value in its canonical form."""
    if name in RunConfig.names() or not isinstance(written, dict):
        return distinct(name, written, (name,))
    if name.lower() in RESERVED_NAMES or not re.fullmatch(r"[A-Za-z]\w*", name):
        raise FieldError((name,), "cannot name sets of fields. Use another single word, such as network.")
    written = {label: fields for label, fields in written.items() if fields is not None}  # `--set` took those out.
    if not written:
        raise FieldError((name,), "needs one or more named sets of fields, such as {small: {latent_size: 4}}.")
    return {str(label): _parse_set(fields, (name, str(label))) for label, fields in written.items()}


def _parse_set(fields: Any, keys: tuple[str, str]) -> dict[str, Any]:
    if not re.fullmatch(r"\w[\w+-]*", keys[1]):
        raise FieldError(keys, "cannot name a set of fields. Use letters, digits, '-', '+' and '_'.")
    if not isinstance(fields, dict):
        raise FieldError(keys, "needs fields with their values, such as {latent_size: 4}, or {} for none.")
    return {field: canonical(field, value, (*keys, field)) for field, value in fields.items()}


def fields_of(name: str, axis: Axis) -> list[str]:
    """The run config fields that an axis sets."""
    if isinstance(axis, list):
        return [name]
    return list(dict.fromkeys(field for fields in axis.values() for field in fields))
