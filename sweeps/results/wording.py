"""Numbers, values and commands as the terminal, the report and MLflow show them."""

import shlex
from pathlib import Path

from relvae.errors import last_line
from sweeps.record.journal import Record
from sweeps.record.messages import State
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
    return f"{len(result.confirmations)} of {counted(result.seeds_tried, 'seed')}"


def run_label(trial: Trial) -> str:
    if trial.role is Role.SEARCH:
        return f"#{trial.number}"
    return f"#{trial.retrains} {'final ' if trial.role is Role.FINAL else ''}seed={trial.config['seed']}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def command(record: Record, *words: str, tracking: bool = False, anywhere: bool = False) -> str:
    """A relvae command on this sweep's root, ready to paste. Only with `anywhere` does it work in any folder."""
    root, uri = record.folder.parent, record.manifest.tracking_uri if tracking else None
    store = ["--tracking-uri", without_password(uri)] if uri else []
    needs_root = anywhere or (root != default_root() and not uri)
    return shlex.join(["relvae", *words, *store, *(["--root", str(root)] if needs_root else [])])


def _includes(record: Record) -> list[str]:
    return [word for entry in record.manifest.include for word in ("--include", entry)]


def rerun_command(record: Record, trial: Trial, anywhere: bool = False) -> str:
    """By way of MLflow, or from the trial's own folder while MLflow has yet to hear of it."""
    folder = trial_folder(record, trial)
    options = ["--out", f"rerun-{record.folder.name}-{Path(folder).parent.name}", *_includes(record)]
    if run_id := record.run_ids.get(trial.key):
        return command(record, "rerun", run_id, *options, tracking=True, anywhere=anywhere)
    return shlex.join(["relvae", "train", f"{Storage.of(record).uri}/{folder}/config.yaml", *options])


def using_commands(record: Record, trial: Trial) -> list[str]:
    """Those that fetch a trial's weights, and encode the user's IMAGES with them, in any folder."""
    _, slug, name = trial_folder(record, trial).split("/")
    out, run_id = f"{record.folder.name}-{slug}-{name}", record.run_ids.get(trial.key)
    reference = run_id or f"{record.folder.name}/{trial.cell}/{trial.number}"
    return [
        command(record, "get", reference, "--out", out, tracking=bool(run_id), anywhere=True),
        shlex.join(["relvae", "encode", out, "IMAGES", "--out", "embeddings.csv", *_includes(record)]),
    ]


def reason(record: Record, trial: Trial) -> str:
    """Why a trial did not finish."""
    objective = record.manifest.spec.objective
    if trial.state is not State.PRUNED:
        return last_line(trial.error or "")
    score = trial.latest(objective.val)
    trivial = score is not None and objective.is_trivial(score)
    return f"{number(score)} was {'the trivial score' if trivial else 'behind others of its cell'} at step {trial.step}"
