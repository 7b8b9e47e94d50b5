"""Tables for the terminal."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.record.journal import Record
from sweeps.results.standings import Standings
from sweeps.results.wording import number, searched_values


def console() -> Console:
    """Without markup, since names come from users. Off a terminal, nothing is cut to fit."""
    width = None if sys.stdout.isatty() else 240
    terminal = False if "ipykernel" in sys.modules else None  # A notebook asks for colour, and cannot move a cursor.
    return Console(
        markup=False, highlight=False, emoji=False, force_jupyter=False, force_terminal=terminal, width=width
    )


def table(*headers: str) -> Table:
    view = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, caption_justify="left")
    for header in headers:
        view.add_column(header, overflow="fold")
    return view


def trials_table(record: Record) -> Table:
    objective = record.manifest.spec.objective.val
    view = table("cell", "trial", "state", "step", objective, "values")
    for cell in record.manifest.cells:
        for trial in record.of(cell):
            score = number(trial.latest(objective))
            view.add_row(
                cell.name,
                str(trial.number),
                trial.state,
                str(trial.step),
                score,
                searched_values(cell, trial),
            )
    return view


def winners_table(record: Record, standings: Standings) -> Table:
    objective = record.manifest.spec.objective
    confirmed = [objective.val, objective.test] if any(result.confirmations for result in standings.results) else []
    view = table("cell", "trial", "values", f"search {objective}", *(f"confirmed {name}" for name in confirmed))
    for result in standings.results:
        if result.winner:
            view.add_row(
                result.cell.name + (" (tie)" if result in standings.tied else ""),
                str(result.winner.number),
                searched_values(result.cell, result.winner),
                number(result.winner.latest(objective.val)),
                *(str(result.confirmed(name) or "") for name in confirmed),
            )
        else:
            view.add_row(result.cell.name, "", "no finished trial")
    view.caption = (
        "Mean ± 95% interval over fresh seeds. A tie is within the noise of the first row."
        if standings.confirmed
        else "Ordered by search score, which is biased upward. confirm_seeds retrains winners on fresh seeds."
    )
    return view
