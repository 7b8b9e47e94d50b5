"""A REF: a run id or `models:/NAME@ALIAS` in MLflow, or `NAME`, `NAME/CELL` or `NAME/CELL/TRIAL` in the root."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from relvae.errors import InputError, RunError, notice
from relvae.runs import folders
from sweeps import tracking
from sweeps.record.journal import Record
from sweeps.record.manifest import find_sweep, sweep_names
from sweeps.record.trial import Trial
from sweeps.results.standings import standing
from sweeps.results.stored import NoWeights, are_of, are_sound, find_trial, stored_files, whole_files
from sweeps.results.verdicts import finding
from sweeps.results.wording import run_label
from sweeps.tracking.fetch import RUN_ID, Logged, fetch


def _in_the_root(reference: str, root: Path) -> tuple[Record, Trial] | None:
    name, _, rest = reference.rstrip("/").partition("/")
    if name not in sweep_names(root) and (":" in name or RUN_ID.fullmatch(reference)):
        return None
    try:
        record = Record.read(find_sweep(root, name))
    except InputError as error:
        raise InputError(f"{error}\nA REF is NAME, NAME/CELL/TRIAL, a run id or models:/NAME@ALIAS.") from error
    cell, _, last = rest.rpartition("/")
    if last.removeprefix("#").isdecimal() and rest not in (cell.name for cell in record.manifest.cells):
        if not cell and len(record.manifest.cells) > 1:
            raise InputError(f"each cell numbers its own trials. Write {name}/{record.manifest.cells[0].name}/{last}.")
        return record, find_trial(record, cell or None, int(last.removeprefix("#")))
    return record, find_trial(record, rest or None, None)


def download(reference: str, root: Path, uri: str, folder: Path) -> Logged:
    """Write what there is of the run's folder."""
    if (located := _in_the_root(reference, root)) is None:
        with tracking.settings():
            return fetch(reference, uri, folder)
    record, trial = located
    folders.write(folder, stored_files(record, trial))
    return _logged(record, trial)


def _logged(record: Record, trial: Trial) -> Logged:
    objective = record.manifest.spec.objective.val
    result = standing(record, next(cell for cell in record.manifest.cells if cell.name == trial.cell))
    wrong = finding(record, result, trial)
    return Logged(
        record.run_ids.get(trial.key, f"{record.folder.name}/{trial.cell}/{trial.number}"),
        f"{trial.cell} {run_label(trial)}",
        trial.state,
        record.folder.name,
        trial.environment.get("data_hash"),
        trial.environment.get("device"),
        trial.metrics,
        objective,
        result.values(objective) if trial is result.winner else [],
        wrong.sentence if wrong else None,
    )


def as_source(reference: str, root: Path, uri: str, out: Path) -> str | None:
    """Write the run's folder with its weights, and return its id in MLflow, if it has one yet."""
    run_id = get(reference, root, uri, out).run_id
    return run_id if RUN_ID.fullmatch(run_id) else None


def get(reference: str, root: Path, uri: str, out: Path) -> Logged:
    """Write the run's folder with its weights."""
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out} is already a file, or a folder with files in it. Choose another --out, or remove it.")
    if located := _in_the_root(reference, root):
        record, trial = located
        logged = _logged(record, trial)
        files = _from_the_storage_or_mlflow(record, trial, uri)
    else:
        logged, files = _from_mlflow(reference, uri)
    info = files.pop(folders.INFO)
    is_new = not out.exists()
    try:
        folders.write(out, files | {folders.INFO: info})  # Last, since it marks a folder as whole.
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # It was new or empty, and a part would block the same command.
        if not is_new:
            out.mkdir(exist_ok=True)
        raise
    if logged.warning:
        notice(f"{logged.name}: {logged.warning}")
    return logged


def _from_the_storage_or_mlflow(record: Record, trial: Trial, uri: str) -> dict[str, bytes]:
    """A root that was copied away from its `--storage` still has the weights in MLflow."""
    try:
        return whole_files(record, trial)
    except (NoWeights, OSError):
        if run_id := record.run_ids.get(trial.key):
            with suppress(InputError, RunError):
                if are_of(trial, files := _from_mlflow(run_id, uri)[1]):
                    return files
        raise


def _from_mlflow(reference: str, uri: str) -> tuple[Logged, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as scratch, tracking.settings():
        logged = fetch(reference, uri, Path(scratch))
        paths = Path(scratch).rglob("*")
        files = {path.relative_to(scratch).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    if not are_sound(files):
        raise InputError(
            f"MLflow has no whole weights of {logged.name}: only a cell's best `keep_best` finished trials keep "
            "theirs. `relvae rerun` with the same REF trains them again."
        )
    return logged, files
