"""The names of classes, as configs and datasets both spell them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from relvae.names import folded
from relvae.parsing.fields import as_list

ClassName = bool | int | float | str


def class_name(value: Any) -> ClassName:
    """A class as a config stores it: a whole number such as `"02"` or `2.0` as an int, and any other as text."""
    text = unicodedata.normalize("NFC", str(value).strip())
    return int(text.split(".")[0]) if re.fullmatch(r"[-+]?\d{1,18}(\.0*)?", text) else text


def class_key(value: Any) -> str:
    """A key that is equal for names that differ only in letter case, spacing or the way a whole number is written."""
    return folded(str(class_name(value)))


def find_class(name: ClassName, classes: Sequence[ClassName]) -> int | None:
    """The position of the class that a name means: the one that is spelled the same, or else the first with its key."""
    for key in (str, class_name, class_key):
        keys = [key(known) for known in classes]
        if key(name) in keys:
            return keys.index(key(name))
    return None


def _class_order(value: Any) -> tuple[ClassName, ...]:
    names = tuple(class_name(item) for item in as_list(value))
    if len(set(names)) < len(names):
        raise ValueError(f"{list(names)} names a class twice. List each once")
    return names


def _class_set(value: Any) -> tuple[ClassName, ...]:
    return tuple(sorted(_class_order(value), key=lambda name: (isinstance(name, str), name)))


ClassOrder = Annotated[tuple[ClassName, ...], BeforeValidator(_class_order)]
ClassSet = Annotated[tuple[ClassName, ...], BeforeValidator(_class_set)]
