"""Where a cell stands, as the tags and numbers that its run, its winner's and the sweep's show."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from relvae.metrics import Metrics, is_headline, is_per_unit
from sweeps.record.journal import Record
from sweeps.results import wording
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import verdict
from sweeps.spec.spec import Spec

FIELD = "config/"  # With a field's name, a metric. MLflow sorts params as text.
LOG_FIELD = "log10/"  # Its charts have no log scale.


class Summary(NamedTuple):
    tags: dict[str, str]
    numbers: Metrics


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def varied(spec: Spec) -> list[str]:
    return [*spec.search, *spec.cells]


def field_numbers(fields: Iterable[str], config: dict[str, Any]) -> Metrics:
    return {FIELD + field: config[field] for field in fields if is_number(config.get(field))}


def searched_numbers(spec: Spec, config: dict[str, Any]) -> Metrics:
    """A run's values of the fields that vary, and the logarithms of those that are searched on a log scale."""
    logged = [field for field, bounds in spec.search.items() if bounds.log and config[field] > 0]
    return field_numbers(varied(spec), config) | {LOG_FIELD + field: math.log10(config[field]) for field in logged}


def of_winner(record: Record, table: Standings, result: Standing) -> Summary:
    """A cell's verdict and its place among the others. A view sorts by one key, which is `rank`."""
    objective, is_confirmed = record.manifest.spec.objective, result.complete and result.confirmations
    tags = {"standing": "no fit model" if result.searched else ""}
    numbers: Metrics = {"rank": next(rank for rank, other in enumerate(table.results, 1) if other is result)}
    if group := table.group_of(result):
        tags["exam"] = group
    if result.seeds_tried:
        tags["confirmed_on"] = wording.seeds(result)
        for split, name in (("val", objective.val), ("test", objective.test)):
            tags[f"retrained_{split}"] = str(result.confirmed(name) or "") if is_confirmed else ""
    if result.winner:
        judged = verdict(record, table, result)
        tags |= {"standing": judged.standing, "score": wording.number(judged.score)}
        tags["warning"] = judged.finding.sentence if judged.finding else ""
        tags["winner_values"] = wording.searched_values(result.cell, result.winner)
    # A metric cannot be deleted, and an earlier winner's must not pass for this one's.
    earlier = [trial for trial in result.superseded if trial.finished]
    for run in (*earlier[-1:], *result.confirmations[-1:]) if is_confirmed or earlier else ():
        for name in filter(is_headline, run.metrics):
            over_seeds = result.confirmed(name) if is_confirmed else None
            numbers[f"confirmed/{name}"] = over_seeds.mean if over_seeds else math.nan
            if over_seeds is None or over_seeds.margin is not None:
                numbers[f"confirmed/{name}_ci95"] = (
                    over_seeds.margin if over_seeds and over_seeds.margin is not None else math.nan
                )
    return Summary(tags, numbers)


def with_winner(record: Record, table: Standings, result: Standing) -> Summary:
    tags, numbers = of_winner(record, table, result)
    if (winner := result.winner) and winner.key in record.run_ids:
        tags["winner_run_id"] = record.run_ids[winner.key]
        numbers |= {name: value for name, value in winner.metrics.items() if not is_per_unit(name)}
        numbers |= field_numbers(varied(record.manifest.spec), winner.config)
    return Summary(tags, numbers)
