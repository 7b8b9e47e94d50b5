"""Numbers, values and commands as the terminal, the report and MLflow show them."""

import shlex
from pathlib import Path

from sweeps.record.journal import Record
from sweeps.record.roots import default_root, without_password
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import Standing
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m {seconds:02}s"


def searched_values(cell: Cell, trial: Trial) -> str:
    return " ".join(f"{field}={shown(trial.config[field])}" for field in cell.search)


def seeds(result: Standing) -> str:
    return f"{len(result.confirmations)} of {result.seeds_tried} seeds"


def run_label(trial: Trial) -> str:
    if trial.role is Role.SEARCH:
        return f"#{trial.number}"
    return f"#{trial.retrains} {'final ' if trial.role is Role.FINAL else ''}seed={trial.config['seed']}"


def command(record: Record, *words: str, tracking: bool = False) -> str:
    """A relvae command on this sweep's root, ready to paste."""
    root, uri = record.folder.parent, record.manifest.tracking_uri
    if tracking and uri:
        return shlex.join(["relvae", *words, "--tracking-uri", without_password(uri)])
    return shlex.join(["relvae", *words, *([] if root == default_root() else ["--root", str(root)])])


def rerun_command(record: Record, trial: Trial) -> str:
    """By way of MLflow, or from the trial's own folder while MLflow has yet to hear of it."""
    folder = trial_folder(record, trial)
    includes = [word for entry in record.manifest.include for word in ("--include", entry)]
    options = ["--out", f"rerun-{record.folder.name}-{Path(folder).parent.name}", *includes]
    if run_id := record.run_ids.get(trial.key):
        return command(record, "rerun", run_id, *options, tracking=True)
    return shlex.join(["relvae", "train", f"{Storage.of(record).uri}/{folder}/config.yaml", *options])
