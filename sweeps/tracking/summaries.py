"""Where a cell stands, as the tags and numbers that its run, its winner's and the sweep's show."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from relvae.metrics import Metrics, is_headline, is_per_unit
from sweeps.record.journal import Record
from sweeps.results import wording
from sweeps.results.intervals import estimate
from sweeps.results.probe import what_to_take
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import last_trouble, standing_without_winner, verdict
from sweeps.spec.spec import Spec

FIELD = "config/"  # With a field's name, a metric. MLflow sorts params as text.
LOG_FIELD = "log10/"  # Its charts have no log scale.
SEARCH_SCORE = "search/"  # With the objective, the last score of a finished or pruned trial. An unfit one has none.


class Summary(NamedTuple):
    """Tags and metrics for a run."""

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


def of_winner(record: Record, ranking: Standings, result: Standing) -> Summary:
    """A cell's verdict and its place among the others. A view sorts by one key, which is `rank`."""
    objective = record.manifest.spec.objective
    is_confirmed = result.complete and result.confirmations
    tags = {}
    numbers: Metrics = {"rank": next(rank for rank, other in enumerate(ranking.results, 1) if other is result)}
    group = ranking.group_of(result)
    if group:
        tags["exam"] = group
    if result.seeds_tried:
        tags["confirmed_on"] = wording.seeds(result)
        for split, name in (("val", objective.val), ("test", objective.test)):
            tags[f"retrained_{split}"] = str(result.confirmed(name) or "") if is_confirmed else ""
    if result.winner:
        judged = verdict(record, ranking, result)
        tags |= {"standing": judged.standing, "score": wording.number(judged.score)}
        tags["warning"] = judged.finding.sentence if judged.finding else ""
        take = what_to_take(judged.probe)
        if take:
            tags["take"] = take
        tags["winner_values"] = wording.searched_values(result.cell, result.winner)
    else:
        tags["standing"] = standing_without_winner(record, result)
        tags["warning"] = last_trouble(result)
    return Summary(tags, numbers | _confirmed_numbers(result))


def _confirmed_numbers(result: Standing) -> Metrics:
    """The winner's means over fresh seeds, and their margins."""
    numbers = {}
    # A metric cannot be deleted, and an earlier winner's must not pass for this one's.
    earlier = [run for run in result.superseded if run.finished]
    if earlier:
        for name in filter(is_headline, earlier[-1].metrics):
            numbers[f"confirmed/{name}"] = math.nan
            numbers[f"confirmed/{name}_ci95"] = math.nan
    if result.complete and result.confirmations:
        for name in filter(is_headline, result.confirmations[-1].metrics):
            over_seeds = estimate(result.values(name))
            numbers[f"confirmed/{name}"] = over_seeds.mean
            if over_seeds.margin is not None:
                numbers[f"confirmed/{name}_ci95"] = over_seeds.margin
    return numbers


def with_winner(record: Record, ranking: Standings, result: Standing) -> Summary:
    """The same, with the winner's own scores and values, for a run that stands for it."""
    tags, numbers = of_winner(record, ranking, result)
    winner = result.winner
    if winner and winner.key in record.run_ids:
        tags["winner_run_id"] = record.run_ids[winner.key]
        numbers |= {name: value for name, value in winner.metrics.items() if not is_per_unit(name)}
        numbers |= field_numbers(varied(record.manifest.spec), winner.config)
    return Summary(tags, numbers)
