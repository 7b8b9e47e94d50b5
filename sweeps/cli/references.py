"""A REF: a run id or `models:/NAME@ALIAS` in MLflow, or `NAME`, `NAME/CELL` or `NAME/CELL/TRIAL` in the root."""

import tempfile
from pathlib import Path

from relvae.errors import InputError
from relvae.runs import folders
from sweeps import tracking
from sweeps.record.journal import Record
from sweeps.record.manifest import find_sweep, sweep_names
from sweeps.record.trial import Trial
from sweeps.results.standings import standings
from sweeps.results.stored import are_sound, find_trial, stored_files, whole_files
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
    if (found := _in_the_root(reference, root)) is None:
        with tracking.settings():
            return fetch(reference, uri, folder)
    record, trial = found
    folders.write(folder, stored_files(record, trial))
    objective = record.manifest.spec.objective.val
    won = [result for result in standings(record).results if result.winner and result.winner.key == trial.key]
    return Logged(
        record.run_ids.get(trial.key, reference),
        f"{trial.cell} {run_label(trial)}",
        trial.state,
        record.folder.name,
        trial.environment.get("data_hash"),
        trial.environment.get("device"),
        trial.metrics,
        objective,
        won[0].values(objective) if won else [],
    )


def get(reference: str, root: Path, uri: str, out: Path) -> str:
    """Write the run's folder with its weights, and return the run's name."""
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out} is already a file, or a folder with files in it. Choose another --out, or remove it.")
    if found := _in_the_root(reference, root):
        name, files = f"{found[1].cell} {run_label(found[1])}", whole_files(*found)
    else:
        with tempfile.TemporaryDirectory() as scratch, tracking.settings():
            name = fetch(reference, uri, Path(scratch)).name
            files = {str(p.relative_to(scratch)): p.read_bytes() for p in Path(scratch).rglob("*") if p.is_file()}
        if not are_sound(files):
            raise InputError(
                f"MLflow has no whole weights of {name}: only a cell's best `keep_best` finished trials keep theirs. "
                "`relvae rerun` with the same REF trains them again."
            )
    info = files.pop(folders.INFO)
    folders.write(out, files | {folders.INFO: info})  # Last, since it marks a folder as whole.
    return name
