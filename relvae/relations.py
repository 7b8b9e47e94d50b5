"""Relations, and what they may be on: the label, as in `Gr`, or a factor, as in `Gr.angle`.

A label is a class's position in the class order.
"""

import re
import unicodedata
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from relvae import extensions

Predicate = Callable[[Any, Any], Any]

PREDICATES: dict[str, Predicate] = {
    "Eq": lambda a, b: a == b,
    "Gr": lambda a, b: a > b,
    "Su": lambda a, b: a == b + 1,
    "Ls": lambda a, b: a < b,
    "Pr": lambda a, b: a + 1 == b,
}
LONG_NAMES = {"isEqual": "Eq", "isGreater": "Gr", "isSuccessor": "Su", "isLess": "Ls", "isPredecessor": "Pr"}
ORDERS = ("Gr", "Ls")
NO_TAG = "none"  # In a column of tags, where an empty cell means that they are unknown.


class FactorKind(StrEnum):
    ORDERED = "ordered"
    CONTINUOUS = "continuous"
    CATEGORIES = "categories"
    TAG = "tag"  # An image has it or lacks it.
    MEASUREMENT = "measurement"  # A continuous label.

    @property
    def is_continuous(self) -> bool:
        return "Eq" not in MEANINGFUL[self]


# The relations that have a meaning on each kind. The first is the one that teaches it by default.
MEANINGFUL = {
    FactorKind.ORDERED: ("Gr", "Eq", "Su", "Ls", "Pr"),
    FactorKind.CONTINUOUS: ORDERS,
    FactorKind.CATEGORIES: ("Eq",),
    FactorKind.TAG: ("Gr", "Eq", "Ls"),
    FactorKind.MEASUREMENT: ORDERS,
}
# Tags and measurements have fields of their own.
KINDS_OF_FACTORS = [kind for kind in FactorKind if kind not in (FactorKind.TAG, FactorKind.MEASUREMENT)]


class FactorSpec(NamedTuple):
    """An item of `factors`: `angle`, `site=categories` or `stage=mild<severe`. Without a kind, the values decide."""

    column: str
    kind: FactorKind | None = None
    levels: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "FactorSpec":
        column, equals, kind = (part.strip() for part in text.partition("="))
        if not equals and column:
            return cls(column)
        if column and kind.lower() in KINDS_OF_FACTORS:
            return cls(column, FactorKind(kind.lower()))
        levels = tuple(level.strip() for level in kind.split("<"))
        distinct = {level.casefold() for level in levels if level}
        is_an_order = len(levels) >= 2 and len(distinct) == len(levels)
        if not column or not is_an_order:
            kinds = ", ".join(f"NAME={kind}" for kind in KINDS_OF_FACTORS)
            raise ValueError(f"'{text}' is not a factor. Write a column's NAME, {kinds} or NAME=low<middle<high")
        return cls(column, FactorKind.ORDERED, levels)

    def __str__(self) -> str:
        return f"{self.column}={'<'.join(self.levels) or self.kind}" if self.kind else self.column


def relation_name(value: Any) -> str:
    """A built-in relation as it is spelled here, alone or on a factor. Any other name stays: the pairs may have it."""
    text = unicodedata.normalize("NFKC", str(value).strip())
    name, dot, factor = text.partition(".")
    spellings = {short.lower(): short for short in PREDICATES}
    spellings |= {long.lower(): short for long, short in LONG_NAMES.items()}
    if extensions.is_import_path(text):
        return text
    if name.lower() in spellings and (factor or not dot):
        return spellings[name.lower()] + dot + factor
    if not re.fullmatch(r"[^\W\d][\w -]{0,79}", text):
        raise ValueError(f"'{text:.80}' cannot name a relation. Write Gr, Gr.FACTOR, module:function or a plain word")
    return text


class Relation(NamedTuple):
    """An item of a context.

    Attributes:
        predicate: A built-in one such as `Gr`, a `module:function`, or a name that only the judged pairs know.
        factor: The factor whose values it compares. Without one it compares labels.
    """

    predicate: str
    factor: str | None = None

    @classmethod
    def parse(cls, name: str) -> "Relation":
        predicate, dot, factor = name.partition(".")
        return cls(predicate, factor) if dot and predicate in PREDICATES else cls(name)

    def __str__(self) -> str:
        return f"{self.predicate}.{self.factor}" if self.factor else self.predicate

    @property
    def is_order(self) -> bool:
        return self.predicate in ORDERS

    @property
    def has_rule(self) -> bool:
        """Whether it can be worked out from two values. Any other relation needs judged pairs."""
        return self.predicate in PREDICATES or extensions.is_import_path(self.predicate)

    def holds(self, a: Any, b: Any) -> Any:
        """Where it holds between two arrays or tensors of values."""
        rule = PREDICATES.get(self.predicate) or extensions.resolve(self.predicate)
        return rule(a, b)
