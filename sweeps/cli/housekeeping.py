"""The sweeps of a root: listing them, reading one's spec back, and deleting one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from relvae import extensions
from relvae.config.places import SAVED_ARRAYS
from relvae.errors import InputError, RunError, last_line
from sweeps import tracking
from sweeps.record import lock, ownership
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest, read_manifest, sweep_names
from sweeps.record.roots import root_id, store_uri, without_password
from sweeps.record.storage import Storage
from sweeps.results.standings import standings
from sweeps.spec.cells import Cell, import_paths
from sweeps.tracking.removal import remove


def summaries(root: Path) -> list[dict[str, Any]]:
    return [_summary(root / name) for name in sweep_names(root)]


def _summary(folder: Path) -> dict[str, Any]:
    row = {"name": folder.name, "state": "damaged", "trials_done": None, "trials": None, "champion": None}
    try:
        record = Record.read(folder)
    except InputError as error:
        return row | {"error": str(error)}
    ranking = standings(record)
    if lock.has_driver(folder):
        state = "running"
    elif not ranking.complete:
        state = "interrupted"
    else:
        state = "failed" if ranking.failure else "finished"
    trials = [trial for result in ranking.results for trial in result.trials if trial.retrains is None]
    best = ranking.champion
    return row | {
        "state": state,
        "trials_done": sum(trial.settled for trial in trials),
        "trials": sum(_planned_trials(record, cell) for cell in record.manifest.cells),
        "champion": f"{folder.name}/{best.cell.name}/{best.winner.number}" if best and best.winner else None,
    }


def _planned_trials(record: Record, cell: Cell) -> int:
    return record.spent(cell) if record.early_end(cell) else cell.budget(record.manifest.spec)


def stored_spec(folder: Path, manifest: Manifest) -> dict[str, Any]:
    """A sweep's spec, as a caller would give it. The root may have moved since it was stored."""
    spec: dict[str, Any] = manifest.spec.plain() | {"name": folder.name}
    for field in ("dataset", "features"):
        if Path(spec["base"].get(field) or "").name == SAVED_ARRAYS and (folder / SAVED_ARRAYS).exists():
            spec["base"][field] = str(folder / SAVED_ARRAYS)
    return spec


def stored_code(folder: Path, manifest: Manifest, given: list[str]) -> list[str]:
    """What `resume` includes. Code that came with the root runs only if this user has included it, now or before."""
    extensions.include(given)
    entries = given or manifest.include
    extensions.check_trusted([*entries, *import_paths(manifest.spec, manifest.cells)], folder.parent)
    return entries


def delete(folder: Path, named_uri: str | None, agreed: Callable[[str], bool]) -> bool:
    """Delete a sweep. Its folder goes last, so that after an error the same command deletes the rest."""
    manifest = read_manifest(folder)
    if manifest.spec.name != folder.name:
        raise InputError(
            f"{folder} is a copy of the sweep '{manifest.spec.name}', or was renamed, and shares its storage and its "
            "runs in MLflow. Remove the folder by hand, or give it that name again."
        )
    same_store = named_uri and without_password(named_uri) == manifest.tracking_uri
    uri = store_uri(folder.parent, named_uri if same_store else manifest.tracking_uri)
    storage = Storage.shared(manifest)
    with lock.held(folder):
        is_copy = storage is not None and storage.is_of_another_copy(folder, manifest)
        shares_mlflow = is_copy and manifest.tracking_uri is not None
        is_shared = {f"its files in {folder}": False}
        if storage:
            is_shared[f"its files in {storage.uri}"] = is_copy
        is_shared[f"its runs and its model in {without_password(uri)}"] = shares_mlflow
        if not agreed(_question(is_shared)):
            return False
        if not shares_mlflow:
            _remove_from_mlflow(manifest, uri)
        run_folders = ownership.trial_folders(folder, manifest)
        if storage and not is_copy:
            ownership.delete_trials(storage, run_folders)
            storage.delete_if_empty()
        root_id(folder.parent)  # The root's store stays known as ours, also once its last sweep is gone.
        ownership.delete_files(folder, manifest, run_folders)
    ownership.delete_if_empty(folder)
    return True


def _question(is_shared: dict[str, bool]) -> str:
    """What `delete` asks about, from each part of the sweep and whether another copy uses it too."""
    deleted = [f"  {part}" for part, shared in is_shared.items() if not shared]
    kept = [f"  {part}" for part, shared in is_shared.items() if shared]
    lines = ["This deletes for good:", *deleted]
    if kept:
        lines += ["This stays, since another copy of the sweep uses it:", *kept]
    return "\n".join(lines)


def _remove_from_mlflow(manifest: Manifest, uri: str) -> None:
    try:
        with tracking.settings():
            remove(manifest, uri)
    except Exception as error:
        raise RunError(
            f"MLflow at {without_password(uri)} failed ({last_line(str(error))}), so the folder stays. "
            "Try again when it is back."
        ) from error
