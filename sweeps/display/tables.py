"""Tables for the terminal."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.record.journal import Record
from sweeps.results import caveats, fields, rounds
from sweeps.results.advice import searching_more
from sweeps.results.standings import Standings
from sweeps.results.verdicts import standing_without_winner, verdict, verdicts
from sweeps.results.wording import better, cell_title, number, searched_values, seeds


def console() -> Console:
    """A console without markup, since names come from users. Off a terminal, nothing is cut to fit."""
    width = None if sys.stdout.isatty() else 240
    terminal = False if "ipykernel" in sys.modules else None  # A notebook asks for colour, and cannot move a cursor.
    return Console(
        markup=False, highlight=False, emoji=False, force_jupyter=False, force_terminal=terminal, width=width
    )


def table(*headers: str) -> Table:
    """An empty table with these columns, in the one style that all have."""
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
    judged = verdicts(record, standings)
    retrained = {
        f"retrained: {split}": name
        for split, name in (("val", objective.val), ("test", objective.test))
        if any(result.values(name) for result in standings.results)
    }
    is_retrained = any(result.retrainings for result in standings.results)
    view = table("cell", "standing", "trial", "values", "own score", *retrained, *(["on"] if is_retrained else []))
    for group in standings.groups.values():
        for result in group:
            if not result.winner:
                view.add_row(result.cell.name, standing_without_winner(record, result))
                continue
            winner = judged[result.cell.name]
            row = [winner.standing, str(result.winner.number), searched_values(result.cell, result.winner)]
            row.append(number(winner.score))
            row += [str(result.confirmed(name) or "") for name in retrained.values()]
            if is_retrained:
                row.append(seeds(result) if result.seeds_tried else "")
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
    best = standings.champion
    if best:
        judged = verdict(record, standings, best)
        subject = "The best model" if standings.complete else "The best model so far"
        lines += ["", f"{subject} is trial {best.ranked[0].number} of {cell_title(best.cell)}."]
        lines += [*judged.against_the_probe, " ".join(judged.scores)]
        if judged.is_useless and standings.complete:
            lines.append(f"Do not use it: it is {judged.flaw}.")
    lines += map(str, fields.effects(record, standings))
    more = searching_more(record, standings)
    lines += [*caveats.notes(record, standings), "", f"Search more? {more.verdict}", *more.evidence]
    lines.append(f"  {more.command}")
    curve = rounds.so_far(record)
    if curve:
        labelling = rounds.more_labels(record, curve)
        lines += ["", f"Will more labels pay? {labelling.verdict}", *labelling.evidence]
    return lines


def sweeps_table(rows: list[dict[str, Any]]) -> Table:
    view = table("name", "state", "trials done", "champion")
    for row in rows:
        done = f"{row['trials_done']} of {row['trials']}" if row["trials"] else ""
        view.add_row(row["name"], row["state"], done, row["champion"] or row.get("error", ""))
    return view
