"""The sweeps of a root: listing them, reading one's spec back, and deleting one."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from relvae.config.data import SAVED_ARRAYS
from relvae.errors import InputError, RunError, last_line
from sweeps import tracking
from sweeps.record import lock
from sweeps.record.journal import Record
from sweeps.record.manifest import FILE, Manifest, read_manifest, sweep_names
from sweeps.record.roots import store_uri, without_password
from sweeps.record.storage import Storage
from sweeps.results.standings import standings
from sweeps.tracking.removal import remove


def summaries(root: Path) -> list[dict[str, Any]]:
    return [_summary(root / name) for name in sweep_names(root)]


def _summary(folder: Path) -> dict[str, Any]:
    row = {"name": folder.name, "state": "damaged", "trials_done": None, "trials": None, "champion": None}
    try:
        record = Record.read(folder)
    except InputError as error:
        return row | {"error": str(error)}
    table = standings(record)
    state = "running" if lock.has_driver(folder) else "interrupted"
    if state != "running" and table.complete:
        state = "finished" if all(result.winner for result in table.results) else "failed"
    best = table.champion
    return row | {
        "state": state,
        "trials_done": sum(t.settled and t.retrains is None for result in table.results for t in result.trials),
        "trials": sum(cell.budget(record.manifest.spec) for cell in record.manifest.cells),
        "champion": f"{folder.name}/{best.cell.name}/{best.winner.number}" if best and best.winner else None,
    }


def stored_spec(folder: Path, manifest: Manifest) -> dict[str, Any]:
    """As a caller would give it. The root may have moved since it was stored."""
    spec: dict[str, Any] = manifest.spec.plain() | {"name": folder.name}
    if Path(spec["base"].get("dataset", "")).name == SAVED_ARRAYS and (folder / SAVED_ARRAYS).exists():
        spec["base"]["dataset"] = str(folder / SAVED_ARRAYS)
    return spec


def delete(folder: Path, named_uri: str | None, agreed: Callable[[str], bool]) -> bool:
    """The folder goes last, so that after an error the same command deletes the rest."""
    manifest = read_manifest(folder)
    if manifest.spec.name != folder.name:
        raise InputError(
            f"{folder} is a copy of the sweep '{manifest.spec.name}', or was renamed, and shares its storage and its "
            "runs in MLflow. Remove the folder by hand, or give it that name again."
        )
    same_store = named_uri and without_password(named_uri) == manifest.tracking_uri
    uri = store_uri(folder.parent, named_uri if same_store else manifest.tracking_uri)
    storage = Storage.shared(manifest)
    places = [str(folder), *([storage.uri] if storage else []), f"its runs and its model in {without_password(uri)}"]
    with lock.held(folder):
        if not agreed("This deletes for good:\n  " + "\n  ".join(places)):
            return False
        try:
            with tracking.settings():
                remove(manifest, uri)
        except Exception as error:
            raise RunError(
                f"MLflow at {without_password(uri)} failed ({last_line(str(error))}), so the folder stays. "
                "Try again when it is back."
            ) from error
        if storage:
            storage.delete_all()
        (folder / FILE).unlink()
    shutil.rmtree(folder.resolve())
    folder.unlink(missing_ok=True)  # If it was a link.
    return True
