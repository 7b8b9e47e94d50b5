"""Relations between labels. A label is a class's position in the class order."""

from collections.abc import Callable
from typing import Any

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


def predicate(name: str) -> Predicate:
    return PREDICATES[name] if name in PREDICATES else extensions.resolve(name)
