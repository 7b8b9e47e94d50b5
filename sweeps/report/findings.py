"""What the report says below its answers, and results.csv."""

from relvae.spreadsheets import csv_bytes
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.results.listing import winner_rows
from sweeps.results.standings import Standings
from sweeps.spec.ranges import shown


def protocol(record: Record, table: Standings) -> str | None:
    configs = [result.winner.config for result in table.results if result.winner]
    if not any(name.startswith("val/zero_shot") for t in record.trials.values() for name in t.metrics):
        return None
    if not any(part.startswith("zero_shot") for part in record.manifest.spec.objective.parts):
        return "The objective is not a zero-shot score, so the search was not tuned on Eq for the held-out classes."
    if configs and all(config["selection_held_out"] for config in configs):
        return "Strictly zero-shot: the search was tuned on selection_held_out, and not on the held-out classes."
    return (
        "The search was tuned on the held-out classes: its objective uses their labels, on validation images. "
        "For a strictly zero-shot figure, set selection_held_out."
    )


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
