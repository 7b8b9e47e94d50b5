"""Winners at the edge of a range, and the changes that widen it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from relvae.config import RunConfig
from relvae.parsing.documents import FieldError
from sweeps.results.standings import Standing
from sweeps.results.wording import cell_title
from sweeps.spec.ranges import Range, shown

EDGE = 0.1  # The share of a range, at each end, that counts as its edge.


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
    """The winner's values in the outer tenth of a range, or at an end of three or more numbers.

    An end past which the field cannot go is no edge.
    """
    if not result.winner:
        return
    for field, value in result.cell.point(result.winner.config).items():
        bounds = result.cell.search[field]
        side = None if field == "seed" else _side(bounds, value)
        if side is None:
            continue
        config = RunConfig.parse(result.winner.config)
        valid = [end for end in _further(bounds, side) if _is_valid(config, field, end)]
        if valid:
            yield Edge(cell_title(result.cell), field, value, bounds, side, valid[0])


def positions(result: Standing) -> str:
    """A sentence that sets the winner's values beside their ranges. It is empty if only choices were searched."""
    point = result.cell.point(result.ranked[0].config)
    ranges = {field: result.cell.search[field] for field in point}
    values = [
        f"{field}={shown(point[field])} in a range of {shown(bounds.low)} to {shown(bounds.high)}"
        for field, bounds in ranges.items()
        if not bounds.choices
    ]
    return f"Its winner has {', and '.join(values)}." if values else ""


def _side(bounds: Range, value: Any) -> str | None:
    """`low` or `high`, if the value lies at that edge."""
    ends = bounds.ends()
    are_numbers = all(isinstance(number, int | float) for number in (value, *ends))
    if not are_numbers or not bounds.holds(value) or (bounds.choices and len(ends) < 3):
        return None
    scale = math.log if bounds.log else float
    low = scale(min(ends))
    high = scale(max(ends))
    position = (scale(value) - low) / (high - low)
    edge = 0 if bounds.choices else EDGE
    if position <= edge:
        return "low"
    return "high" if 1 - position <= edge else None


def _further(bounds: Range, side: str) -> Iterator[Any]:
    """New places for an end: half the range's width past its end, and then less."""
    low = min(bounds.ends())
    high = max(bounds.ends())
    end = low if side == "low" else high
    sign = -1 if side == "low" else 1
    for share in (1 / 2, 1 / 4, 1 / 8, 1 / 16):
        distance = share * (high - low)
        would_cross_zero = side == "low" and 0 < low <= distance
        if bounds.step:
            value = bounds.tidy(end + sign * bounds.step * math.ceil(distance / bounds.step))
        elif bounds.log or would_cross_zero:
            value = float(f"{end * (high / low) ** (sign * share):.3g}")
        else:
            value = float(f"{end + sign * distance:.3g}")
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
