"""Tables for the terminal."""

import statistics
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.record.journal import Record
from sweeps.results import caveats, edges
from sweeps.results.standings import Standings
from sweeps.results.wording import number, searched_values, seeds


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
    objective, results = record.manifest.spec.objective, standings.results
    confirmed = [objective.val, objective.test] if any(result.retrainings for result in results) else []
    final = ["mean in the final"] if any(result.finalists for result in results) else []
    headers = [*final, *(f"confirmed {name}" for name in confirmed), *["on"] * bool(confirmed)]
    view = table("cell", "trial", "values", f"search {objective}", *headers)
    for sitters in standings.groups.values():
        for result in sitters:
            if not result.winner:
                view.add_row(result.cell.name, "", "no finished trial")
                continue
            row = [
                result.cell.name + (" (tie)" if result in standings.tied else ""),
                str(result.winner.number),
                searched_values(result.cell, result.winner),
                number(result.winner.latest(objective.val)),
            ]
            if final:
                over = result.finalists and result.decided
                row.append(number(statistics.fmean(result.finalists[0].scores(objective))) if over else "")
            if confirmed:
                row += [*(str(result.confirmed(name) or "") for name in confirmed), seeds(result)]
            view.add_row(*row)
        view.add_section()
    first = "the first row of its exam" if len(standings.groups) > 1 else "the first row"
    view.caption = (
        f"Mean ± 95% interval over fresh seeds. A tie is within the noise of {first}."
        if standings.confirmed
        else "Ordered by search score, which flatters the winners. confirm_seeds retrains winners on fresh seeds."
    )
    return view


def afterword(record: Record, standings: Standings) -> list[str]:
    """The lines under the table of winners."""
    lines = caveats.notes(record, standings)
    if standings.complete and (found := edges.edges(standings)):
        lines += [*map(str, found), f"A wider range may do better:\n  {edges.widening(record, found)}"]
    return lines


def sweeps_table(rows: list[dict[str, Any]]) -> Table:
    view = table("name", "state", "trials done", "champion")
    for row in rows:
        done = f"{row['trials_done']} of {row['trials']}" if row["trials"] else ""
        view.add_row(row["name"], row["state"], done, row["champion"] or row.get("error", ""))
    return view
