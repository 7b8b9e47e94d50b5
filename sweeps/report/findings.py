"""What the report says in words and numbers."""

import warnings

import optuna

from relvae.spreadsheets import csv_bytes
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.results.history import study_of
from sweeps.results.intervals import difference
from sweeps.results.listing import winner_rows
from sweeps.results.standings import Standings
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown

MIN_TRIALS_FOR_IMPORTANCE = 5


def certainty(record: Record, table: Standings) -> str:
    assert table.champion
    objective, (best, *rivals) = record.manifest.spec.objective.val, table.exams[table.exam_of(table.champion)]
    if not table.confirmed:
        fix = "" if record.manifest.spec.confirm_seeds else " Set confirm_seeds and run the sweep again to test it."
        return f"This rests on one search score per cell, which is biased upward and has no interval.{fix}"
    seeds = f"Over {len(best.confirmations)} fresh seeds"
    if tied := [result.cell.name for result in rivals if result in table.tied]:
        return f"{seeds} it is tied with {', '.join(tied)}: the difference in {objective} is inside the noise."
    if best.confirmations and (others := [r for r in rivals if r.confirmations and not r.lost_seeds]):
        gap = difference(best.values(objective), others[0].values(objective))
        return (
            f"{seeds} it is clearly ahead of every other cell{' of its exam' if len(table.exams) > 1 else ''}. "
            f"Its {objective} differs from that of the next, {others[0].cell.name}, by {gap}."
        )
    return f"{seeds}, with no other sound cell to compare."


def protocol(record: Record, table: Standings) -> str | None:
    configs = [result.winner.config for result in table.results if result.winner]
    if not any(name.startswith("val/zero_shot") for t in record.trials.values() for name in t.metrics):
        return None
    if not any(part.startswith("zero_shot") for part in record.manifest.spec.objective.parts):
        return "The objective is not a zero-shot score, so the search was not tuned on Eq for the held-out digits."
    if configs and all(config["selection_held_out"] for config in configs):
        return "Strictly zero-shot: the search was tuned on selection_held_out, and not on the held-out digits."
    return (
        "The search was tuned on the held-out digits: its objective uses their labels, on validation images. "
        "For a strictly zero-shot figure, set selection_held_out."
    )


def importances(record: Record, cell: Cell) -> dict[str, float]:
    study = study_of(record, cell)
    if len(cell.search) < 2 or sum(trial.value is not None for trial in study.trials) < MIN_TRIALS_FOR_IMPORTANCE:
        return {}
    with warnings.catch_warnings(action="ignore"):
        # The default sets the best tenth against the rest, and gives equal shares if that is one trial.
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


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
