"""What the report says in words and numbers."""

import math
import warnings
from collections.abc import Iterator

import optuna

from relvae.spreadsheets import csv_bytes
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.results.intervals import difference
from sweeps.results.listing import winner_rows
from sweeps.results.standings import Standing, Standings, standing
from sweeps.spec.cells import Cell, shown

EDGE = 0.05
MIN_TRIALS_FOR_IMPORTANCE = 5


def certainty(record: Record, table: Standings) -> str:
    objective, best = record.manifest.spec.objective.val, table.results[0]
    if not table.confirmed:
        fix = "" if record.manifest.spec.confirm_seeds else " Set confirm_seeds and run the sweep again to test it."
        return f"This rests on one search score per cell, which is biased upward and has no interval.{fix}"
    seeds = f"Over {len(best.confirmations)} fresh seeds"
    if table.tied:
        names = ", ".join(result.cell.name for result in table.tied)
        return f"{seeds} it is tied with {names}: the difference in {objective} is inside the noise."
    if others := [result for result in table.results[1:] if result.confirmations]:
        gap = difference(best.values(objective), others[0].values(objective))
        return (
            f"{seeds} it is clearly ahead of every other cell. Its {objective} differs from that of "
            f"the next, {others[0].cell.name}, by {gap}."
        )
    return f"{seeds}, with no other cell to compare."


def protocol(record: Record, table: Standings) -> str | None:
    configs = [result.winner.config for result in table.results if result.winner]
    if not any(name.startswith("val/zero_shot") for t in record.trials.values() for name in t.metrics):
        return None
    if not record.manifest.spec.objective.metric.startswith("zero_shot"):
        return "The objective is not a zero-shot score, so the search was not tuned on Eq for the held-out digits."
    if configs and all(config["selection_held_out"] for config in configs):
        return "Strictly zero-shot: the search was tuned on selection_held_out, and not on the held-out digits."
    return (
        "The search was tuned on the held-out digits: its objective uses their labels, on validation images. "
        "For a strictly zero-shot figure, set selection_held_out."
    )


def edges(result: Standing) -> Iterator[str]:
    """Searched values in the outer twentieth of their range, or at an end of three or more numbers."""
    if not result.winner:
        return
    for field, bounds in result.cell.search.items():
        value, ends = result.winner.config[field], bounds.ends()
        if not isinstance(value, int | float) or field == "seed" or (bounds.choices and len(ends) < 3):
            continue
        scale = math.log if bounds.log else float
        position = (scale(value) - scale(min(ends))) / (scale(max(ends)) - scale(min(ends)))
        if min(position, 1 - position) <= (0 if bounds.choices else EDGE):
            side = "low" if position < 0.5 else "high"
            yield (
                f"{result.cell.name}: {field}={shown(value)} lies at the {side} edge of its range, "
                f"{shown(min(ends))} to {shown(max(ends))}. A wider range may do better."
            )


def importances(record: Record, cell: Cell) -> dict[str, float]:
    if len(cell.search) < 2 or len(standing(record, cell).ranked) < MIN_TRIALS_FOR_IMPORTANCE:
        return {}
    with warnings.catch_warnings(action="ignore"):
        # The default sets the best tenth against the rest, and gives equal shares if that is one trial.
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        return optuna.importance.get_param_importances(record.study(cell.name), evaluator=evaluator)


def steps_saved(record: Record) -> tuple[int, int, int]:
    """Among the search trials that have ended: how many were pruned, their steps not taken, and all steps."""
    ended = [t for cell in record.manifest.cells for t in record.of(cell) if t.state in (State.FINISHED, State.PRUNED)]
    saved = sum(trial.config["steps"] - trial.step for trial in ended)
    return (
        sum(trial.state is State.PRUNED for trial in ended),
        saved,
        sum(trial.config["steps"] for trial in ended),
    )


def results_csv(record: Record, table: Standings) -> bytes:
    """One row a cell, best first."""
    rows, cells = winner_rows(record, table), record.manifest.spec.cells
    for row in rows:
        for key, value in row.items():
            if isinstance(value, list) or (key in cells and value is not None):
                row[key] = shown(value)
    return csv_bytes([rows[0], *(row.values() for row in rows)])
