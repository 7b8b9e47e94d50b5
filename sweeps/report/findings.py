"""What the report says below its answers, and results.csv."""

from relvae.metrics import built_in
from relvae.spreadsheets import csv_bytes
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.results.listing import winner_rows
from sweeps.results.standings import Standings
from sweeps.spec.ranges import shown

BLIND_TO_HELD_OUT = ("seen_f1", "reconstruction", "kl", "active_units")  # They read no label of a held-out class.


def protocol(record: Record, ranking: Standings) -> str | None:
    """Whether the zero-shot scores, if there are any, are of classes that had no part in choosing the model."""

    def is_zero_shot(name: str) -> bool:
        metric = built_in(name)
        return metric is not None and metric.is_zero_shot

    runs = [run for result in ranking.results for run in (*result.ranked[:1], *result.confirmations)]
    scored = [run for run in runs if any(is_zero_shot(name.removeprefix("val/")) for name in run.metrics)]
    if not scored:
        return None
    has_own_selection = all(run.config["selection_held_out"] for run in scored)
    for part in record.manifest.spec.objective.parts:
        if part in BLIND_TO_HELD_OUT or (is_zero_shot(part) and has_own_selection):
            continue
        reads = "uses" if built_in(part) else "can use"
        fix = " For a strict figure, set selection_held_out." if is_zero_shot(part) else ""
        return (
            f"The zero-shot scores are not strict: the models were chosen by val/{part}, which {reads} the labels "
            f"of the held-out classes on validation images.{fix}"
        )
    return "The zero-shot test scores are strict: no label of a held-out class had a part in choosing the models."


def steps_saved(record: Record) -> tuple[int, int, int]:
    """How many search trials were pruned, the steps that this saved, and all steps of those that have ended."""
    trials = [trial for cell in record.manifest.cells for trial in record.of(cell)]
    ended = [trial for trial in trials if trial.state in (State.FINISHED, State.PRUNED)]
    saved = sum(trial.config["steps"] - trial.step for trial in ended)
    return (
        sum(trial.state is State.PRUNED for trial in ended),
        saved,
        sum(trial.config["steps"] for trial in ended),
    )


def results_csv(record: Record, ranking: Standings) -> bytes:
    """The table of winners: one row a cell, best first."""
    rows = winner_rows(record, ranking)
    cells = record.manifest.spec.axes
    for row in rows:
        for key, value in row.items():
            if isinstance(value, list) or (key in cells and value is not None):
                row[key] = shown(value)
    return csv_bytes([rows[0], *(row.values() for row in rows)])
