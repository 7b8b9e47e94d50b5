"""Where a cell stands, as the tags and numbers that its run, its winner's and the sweep's show."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from relvae.metrics import Metrics, is_headline, is_per_unit
from sweeps.record.journal import Record
from sweeps.results import wording
from sweeps.results.standings import Standing, Standings
from sweeps.spec.spec import Spec
from sweeps.tracking.descriptions import place

FIELD = "config/"  # With a field's name, a metric. MLflow sorts params as text.


class Summary(NamedTuple):
    tags: dict[str, str]
    numbers: Metrics


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def varied(spec: Spec) -> list[str]:
    return [*spec.search, *spec.cells]


def field_numbers(fields: Iterable[str], config: dict[str, Any]) -> Metrics:
    return {FIELD + field: config[field] for field in fields if is_number(config.get(field))}


def verdict(record: Record, table: Standings, result: Standing) -> Summary:
    """Its place among the cells. A view sorts by one key, which is `rank`."""
    tags = {"standing": place(table, result)}
    numbers: Metrics = {"rank": next(rank for rank, other in enumerate(table.results, 1) if other is result)}
    if exam := table.group_of(result):
        tags["exam"] = exam
    if result.seeds_tried:
        tags["confirmed_on"] = wording.seeds(result)
    is_confirmed = result.complete and result.confirmations
    if result.winner:
        objective = record.manifest.spec.objective.val
        searched = f"{result.winner.metrics[objective]:.3f} in the search"
        tags["score"] = str(result.confirmed(objective)) if is_confirmed else searched
    # A metric cannot be deleted, and an earlier winner's must not pass for this one's.
    earlier = [trial for trial in result.superseded if trial.finished]
    for run in (*earlier[-1:], *result.confirmations[-1:]) if is_confirmed or earlier else ():
        for name in filter(is_headline, run.metrics):
            found = result.confirmed(name) if is_confirmed else None
            numbers[f"confirmed/{name}"] = found.mean if found else math.nan
            if found is None or found.margin is not None:
                numbers[f"confirmed/{name}_ci95"] = found.margin if found and found.margin is not None else math.nan
    return Summary(tags, numbers)


def with_winner(record: Record, table: Standings, result: Standing) -> Summary:
    tags, numbers = verdict(record, table, result)
    if (winner := result.winner) and winner.key in record.run_ids:
        tags["winner_run_id"] = record.run_ids[winner.key]
        tags["winner_values"] = wording.searched_values(result.cell, winner)
        numbers |= {name: value for name, value in winner.metrics.items() if not is_per_unit(name)}
        numbers |= field_numbers(varied(record.manifest.spec), winner.config)
    return Summary(tags, numbers)


def progress(record: Record, results: Iterable[Standing]) -> str:
    done = planned = 0
    for result in results:
        done += sum(trial.settled and trial.retrains is None for trial in result.trials)
        planned += result.cell.budget(record.manifest.spec)
    return f"{done:,} of {wording.counted(planned, 'trial')}"
