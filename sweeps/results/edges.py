"""Winners at the edge of a range, and the changes that widen it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from relvae.config import RunConfig
from relvae.parsing.documents import FieldError
from sweeps.results.standings import Standing
from sweeps.results.wording import cell_title
from sweeps.spec.ranges import Range, shown

EDGE = 0.05


class Edge(NamedTuple):
    """A winner's value at an end of its range. `side` is `low` or `high`, and `beyond` is where that end could move."""

    cell: str
    field: str
    value: float
    bounds: Range
    side: str
    beyond: float

    def __str__(self) -> str:
        ends = self.bounds.ends()
        return (
            f"{self.cell}: {self.field}={shown(self.value)} lies at the {self.side} edge of its range, "
            f"{shown(min(ends))} to {shown(max(ends))}."
        )


def edges(result: Standing) -> Iterator[Edge]:
    """The winner's values in the outer twentieth of a range, or at an end of three or more numbers.

    An end past which the field cannot go is no edge.
    """
    if not result.winner:
        return
    for field, value in result.cell.point(result.winner.config).items():
        bounds = result.cell.search[field]
        ends = bounds.ends()
        numbers = all(isinstance(end, int | float) for end in (value, *ends))
        if not numbers or field == "seed" or (bounds.choices and len(ends) < 3) or not bounds.holds(value):
            continue
        scale = math.log if bounds.log else float
        position = (scale(value) - scale(min(ends))) / (scale(max(ends)) - scale(min(ends)))
        if min(position, 1 - position) <= (0 if bounds.choices else EDGE):
            side, config = "low" if position < 0.5 else "high", RunConfig.parse(result.winner.config)
            if (beyond := next((v for v in _further(bounds, side) if _is_valid(config, field, v)), None)) is not None:
                yield Edge(cell_title(result.cell), field, value, bounds, side, beyond)


def _further(bounds: Range, side: str) -> Iterator[Any]:
    """New places for an end: half the range's width past its end, and then less."""
    low, high = min(bounds.ends()), max(bounds.ends())
    end, sign = (low, -1) if side == "low" else (high, 1)
    for share in (1 / 2, 1 / 4, 1 / 8, 1 / 16):
        if bounds.step:
            value = bounds.tidy(end + sign * bounds.step * math.ceil(share * (high - low) / bounds.step))
        elif bounds.log or (side == "low" and low > 0 and low - share * (high - low) <= 0):
            value = float(f"{end * (high / low) ** (sign * share):.3g}")
        else:
            value = float(f"{end + sign * share * (high - low):.3g}")
        if isinstance(end, int):
            value = math.floor(value) if side == "low" else math.ceil(value)
        if sign * (value - end) > 0 and (value > 0 or not bounds.log):
            yield value


def _is_valid(config: RunConfig, field: str, value: Any) -> bool:
    try:
        config.replace({field: value})
    except FieldError:
        return False
    return True


def widening(at_edges: list[Edge]) -> dict[str, Any]:
    """The changes to a spec that widen these ranges, by dotted key."""
    changes: dict[str, Any] = {}
    for edge in at_edges:
        if edge.bounds.choices:
            key = f"search.{edge.field}.choices"
            changes[key] = sorted({*changes.get(key, edge.bounds.choices), edge.beyond})
        else:
            changes[f"search.{edge.field}.{edge.side}"] = edge.beyond
    return changes
