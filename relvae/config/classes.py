"""The names of classes, as configs and datasets both spell them."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator

from relvae.parsing.fields import as_list

ClassName = int | str


def class_name(value: Any) -> ClassName:
    """`2`, `"2"`, `"02"` and `2.0` are one class, and so are an accented name as typed and as macOS stores it."""
    text = unicodedata.normalize("NFC", str(value).strip())
    return int(text.split(".")[0]) if re.fullmatch(r"[-+]?\d{1,18}(\.0*)?", text) else text


def _class_order(value: Any) -> tuple[ClassName, ...]:
    names = tuple(class_name(item) for item in as_list(value))
    if len(set(names)) < len(names):
        raise ValueError(f"{list(names)} names a class twice. List each once")
    return names


def _class_set(value: Any) -> tuple[ClassName, ...]:
    return tuple(sorted(_class_order(value), key=lambda name: (isinstance(name, str), name)))


ClassOrder = Annotated[tuple[ClassName, ...], BeforeValidator(_class_order)]
ClassSet = Annotated[tuple[ClassName, ...], BeforeValidator(_class_set)]
