"""Tables, numbers and commands as the terminal shows them."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.cells import Cell, shown
from sweeps.places import default_root, without_password

if TYPE_CHECKING:
    from sweeps.record import Record, Trial
    from sweeps.selection import Result, Standings


def console() -> Console:
    """Without markup, since names come from users. Off a terminal, nothing is cut to fit."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 240)


def table(*headers: str) -> Table:
    view = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, caption_justify="left")
    for header in headers:
        view.add_column(header, overflow="fold")
    return view


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m {seconds:02}s"


def searched_values(cell: Cell, trial: "Trial") -> str:
    return " ".join(f"{field}={shown(trial.config[field])}" for field in cell.search)


def command(record: "Record", *words: str, tracking: bool = False) -> str:
    """A relvae command on this sweep's root, ready to paste."""
    root, uri = record.folder.parent, record.manifest.tracking_uri
    if tracking and uri:
        return shlex.join(["relvae", *words, "--tracking-uri", without_password(uri)])
    return shlex.join(["relvae", *words, *([] if root == default_root() else ["--root", str(root)])])


def rerun_command(record: "Record", trial: "Trial") -> str:
    """By way of MLflow, or from the trial's own folder while MLflow has yet to hear of it."""
    from sweeps.storage import Storage, trial_folder

    folder = trial_folder(record, trial)
    includes = [word for entry in record.manifest.include for word in ("--include", entry)]
    options = ["--out", f"rerun-{record.folder.name}-{Path(folder).parent.name}", *includes]
    if run_id := record.run_ids.get(trial.key):
        return command(record, "rerun", run_id, *options, tracking=True)
    return shlex.join(["relvae", "train", f"{Storage.of(record).uri}/{folder}/config.yaml", *options])


def trial_json(record: "Record", trial: "Trial") -> dict[str, Any]:
    return {
        "cell": trial.cell,
        "trial": trial.number,
        "state": trial.state,
        "step": trial.step,
        "objective": trial.latest(record.manifest.spec.objective),
        "config": trial.config,
        "run_id": record.run_ids.get(trial.key),
    }


def trials_table(record: "Record") -> Table:
    objective = record.manifest.spec.objective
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


def winners_table(record: "Record", standings: "Standings") -> Table:
    objective = record.manifest.spec.objective
    confirmed = [objective, objective.replace("val/", "test/")] * any(r.confirmations for r in standings.results)
    view = table("cell", "trial", "values", f"search {objective}", *(f"confirmed {name}" for name in confirmed))
    for result in standings.results:
        if result.winner:
            view.add_row(
                result.cell.name + " (tie)" * (result in standings.tied),
                str(result.winner.number),
                searched_values(result.cell, result.winner),
                number(result.winner.latest(objective)),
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


def as_text(name: str) -> str:
    """A CSV value that a spreadsheet will not run as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def winner_json(record: "Record", standings: "Standings", result: "Result") -> dict[str, Any]:
    assert result.winner
    names = dict.fromkeys(name for trial in result.confirmations for name in trial.metrics if "/dim" not in name)
    confirmed = {
        name: {"mean": found.mean, "ci95": found.margin, "values": result.values(name)}
        for name in names
        if (found := result.confirmed(name))
    }
    return trial_json(record, result.winner) | {
        "confirmed": confirmed,
        "tied_with_best": result in standings.tied,
        "rerun": rerun_command(record, result.winner),
    }
