"""Tables for the terminal."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.record.journal import Record
from sweeps.results import caveats, rounds
from sweeps.results.advice import searching_more
from sweeps.results.standings import Standings
from sweeps.results.verdicts import verdict, verdicts
from sweeps.results.wording import better, cell_title, number, searched_values, seeds


def console() -> Console:
    """A console without markup, since names come from users. Off a terminal, nothing is cut to fit."""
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
    objective, judged = record.manifest.spec.objective, verdicts(record, standings)
    is_retrained = any(result.retrainings for result in standings.results)
    retrained = ["retrained: val", "retrained: test", "on"] if is_retrained else []
    view = table("cell", "standing", "trial", "values", "own score", *retrained)
    for group in standings.groups.values():
        for result in group:
            if not result.winner:
                view.add_row(result.cell.name, "no fit model" if result.searched else "no finished trial")
                continue
            winner = judged[result.cell.name]
            row = [winner.standing, str(result.winner.number), searched_values(result.cell, result.winner)]
            row.append(number(winner.score))
            if is_retrained:
                row += [*(str(result.confirmed(name) or "") for name in (objective.val, objective.test)), seeds(result)]
            view.add_row(result.cell.name, *row)
        view.add_section()
    order = (
        "Cells are ranked by the retrained validation mean, shown ± its 95% interval over fresh seeds."
        if standings.confirmed
        else "Cells are ranked by their winners' own scores."
    )
    view.caption = f"Scores are {objective.metric} ({better(objective.maximise)}). {order}"
    return view


def afterword(record: Record, standings: Standings) -> list[str]:
    """The lines under the table of winners: the champion's verdict, the notes, and whether to search more."""
    lines = []
    if best := standings.champion:
        scores = " ".join(verdict(record, standings, best).scores)
        lines += ["", f"The best model is trial {best.ranked[0].number} of {cell_title(best.cell)}. {scores}"]
    more = searching_more(record, standings)
    lines += [*caveats.notes(record, standings), "", f"Search more? {more.verdict}", *more.evidence]
    lines.append(f"  {more.command}")
    if curve := rounds.so_far(record):
        labelling = rounds.more_labels(record, curve)
        lines += ["", f"Will more labels pay? {labelling.verdict}", *labelling.evidence]
    return lines


def sweeps_table(rows: list[dict[str, Any]]) -> Table:
    view = table("name", "state", "trials done", "champion")
    for row in rows:
        done = f"{row['trials_done']} of {row['trials']}" if row["trials"] else ""
        view.add_row(row["name"], row["state"], done, row["champion"] or row.get("error", ""))
    return view
