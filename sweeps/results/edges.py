"""Winners at the edge of a range, and the command that widens it."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from relvae.config import RunConfig
from relvae.parsing.documents import FieldError
from sweeps.record.journal import Record
from sweeps.results.standings import Standing, Standings
from sweeps.results.wording import command
from sweeps.spec.ranges import Range, shown

EDGE = 0.05


class Edge(NamedTuple):
    """`side` is `low` or `high`, and `beyond` is where that end could move."""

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


def edges(table: Standings) -> list[Edge]:
    return [edge for result in table.results for edge in _edges(result)]


def _edges(result: Standing) -> Iterator[Edge]:
    """In the outer twentieth of a range, or at an end of three or more numbers, unless the field ends there too."""
    if not result.winner:
        return
    for field, bounds in result.cell.search.items():
        value, ends = result.winner.config[field], bounds.ends()
        numbers = all(isinstance(end, int | float) for end in (value, *ends))
        if not numbers or field == "seed" or (bounds.choices and len(ends) < 3) or not bounds.holds(value):
            continue
        scale = math.log if bounds.log else float
        position = (scale(value) - scale(min(ends))) / (scale(max(ends)) - scale(min(ends)))
        if min(position, 1 - position) <= (0 if bounds.choices else EDGE):
            side, config = "low" if position < 0.5 else "high", RunConfig.parse(result.winner.config)
            if (beyond := next((v for v in _further(bounds, side) if _is_valid(config, field, v)), None)) is not None:
                yield Edge(result.cell.name, field, value, bounds, side, beyond)


def _further(bounds: Range, side: str) -> Iterator[Any]:
    """Half the range's width past its end, and then less."""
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


def widening(record: Record, found: list[Edge], anywhere: bool = False) -> str:
    """The command that widens these ranges, if any, and adds half as many trials again."""
    spec, changes = record.manifest.spec, dict[str, Any]()
    for edge in found:
        if edge.bounds.choices:
            key = f"search.{edge.field}.choices"
            changes[key] = sorted({*changes.get(key, edge.bounds.choices), edge.beyond})
        else:
            changes[f"search.{edge.field}.{edge.side}"] = edge.beyond
    if not record.manifest.trials_in_time:
        changes["trials"] = spec.trials + max(2, spec.trials // 2)
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    return command(record, "resume", record.folder.name, *words, anywhere=anywhere)
