"""Numbers, values and commands as the terminal, the report and MLflow show them."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from relvae.errors import last_line
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.roots import default_root, without_password
from sweeps.record.storage import trial_folder
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import Standing
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def searched_values(cell: Cell, trial: Trial) -> str:
    return " ".join(f"{field}={shown(value)}" for field, value in cell.point(trial.config).items())


def cell_title(cell: Cell) -> str:
    """A cell's name in a sentence, where "none" would read as "no cell"."""
    if not cell.choices and cell.name == "all":
        return "the only cell"
    parts = cell.name.split("/")
    if not cell.config.context:
        parts = ["no relations" if part == "none" else part for part in parts]
    return "/".join(parts)


def better(maximise: bool) -> str:
    return "higher is better" if maximise else "lower is better"


def progress(record: Record, results: Iterable[Standing]) -> str:
    """How many of these cells' trials have ended, as in "6 of 9 trials"."""
    done = 0
    planned = 0
    for result in results:
        done += sum(trial.settled and trial.retrains is None for trial in result.trials)
        cell = result.cell
        planned += record.budget(cell) if record.early_end(cell) else cell.budget(record.manifest.spec)
    return f"{done:,} of {counted(planned, 'trial')}"


def seeds(result: Standing) -> str:
    """How many of a winner's confirmation runs finished, as in "3 of 5 seeds"."""
    return f"{len(result.confirmations)} of {counted(result.seeds_tried, 'seed')}"


def run_label(trial: Trial) -> str:
    if trial.role is Role.SEARCH:
        return f"#{trial.number}"
    if trial.role is Role.FINAL:
        return f"#{trial.retrains} final seed={trial.config['seed']}"
    return f"#{trial.retrains} seed={trial.config['seed']}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def command(record: Record, *words: str, tracking: bool = False, anywhere: bool = False) -> str:
    """A relvae command on this sweep's root, ready to paste. Only with `anywhere` does it work in any folder."""
    root = record.folder.parent
    uri = record.manifest.tracking_uri if tracking else None
    options = ["--tracking-uri", without_password(uri)] if uri else []
    if anywhere or (root != default_root() and not uri):
        options += ["--root", str(root)]
    return shlex.join(["relvae", *words, *options])


def resume_command(record: Record, changes: Mapping[str, Any] | None = None, retry: bool = False) -> str:
    """The command that goes on with the sweep in any folder, with these changes to its spec."""
    options = [word for key, value in (changes or {}).items() for word in ("--set", f"{key}={json.dumps(value)}")]
    if retry:
        options.append("--retry-failed")
    return command(record, "resume", record.folder.name, *options, anywhere=True)


def _out(record: Record, trial: Trial) -> str:
    """A folder's name that no other run's commands use."""
    return "-".join([record.folder.name, *trial_folder(record, trial).split("/")[1:]])


def _reference(record: Record, trial: Trial) -> str:
    """The REF of a run: its id, or its place in the root while MLflow has yet to hear of it."""
    return record.run_ids.get(trial.key) or f"{record.folder.name}/{trial.cell}/{trial.number}"


def rerun_command(record: Record, trial: Trial, anywhere: bool = False) -> str:
    options = ["--out", f"rerun-{_out(record, trial)}"]
    options += [word for entry in record.manifest.include for word in ("--include", entry)]
    is_logged = trial.key in record.run_ids
    return command(record, "rerun", _reference(record, trial), *options, tracking=is_logged, anywhere=anywhere)


def get_command(record: Record, trial: Trial) -> str:
    """The command that fetches a trial's weights, in any folder."""
    words = ("get", _reference(record, trial), "--out", _out(record, trial))
    return command(record, *words, tracking=trial.key in record.run_ids, anywhere=True)


def reason(record: Record, trial: Trial) -> str:
    """Why a trial did not finish."""
    objective = record.manifest.spec.objective
    if trial.state is not State.PRUNED:
        return last_line(trial.error or "")
    score = trial.latest(objective.val)
    if score is not None and objective.is_trivial(score):
        return f"{number(score)} was the trivial score at step {trial.step}"
    return f"{number(score)} was behind others of its cell at step {trial.step}"
