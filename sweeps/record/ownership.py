"""Which folders and files are relvae's own. It writes in no other folder, and deletes no other file."""

import re
from contextlib import suppress
from pathlib import Path

from relvae.config.places import SAVED_ARRAYS
from relvae.errors import InputError
from relvae.runs import folders
from sweeps.record import datasets, lock, run_ids, sources
from sweeps.record.journal import JOURNAL, Record, has_begun
from sweeps.record.manifest import FILE, Manifest, read_manifest, sweep_names
from sweeps.record.roots import DATABASE, ROOT_ID
from sweeps.record.storage import MARKER, Storage, folder_of, is_run_file, is_unfinished

LOCKS = (lock.LOCK, lock.HEARTBEAT)
SWEEP_FILES = (JOURNAL, run_ids.FILE, "report.html", "results.csv", "ray.log", "mlflow-error.log")
DATA_HASH = re.compile("[0-9a-f]{16}")


def check_folder(folder: Path) -> None:
    """Refuse a sweep's folder unless it is new, empty or a sweep's already."""
    if (folder / FILE).is_file():
        read_manifest(folder)
    elif has_begun(folder):
        raise InputError(f"{folder} has a journal but no {FILE}. Restore that file, or use --set name=NEW.")
    elif folder.exists() and not _is_free(folder):
        raise InputError(
            f"{folder} holds files of its own and is not a sweep, so relvae does not write there. "
            "Use --set name=NEW, or another --root."
        )


def _is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    names = {path.name for path in folder.iterdir() if not is_unfinished(path.name)}
    # Another driver may have written the manifest just now.
    return FILE in names or names.issubset(LOCKS)


def check_store(root: Path) -> None:
    """Refuse a root whose MLflow store is someone else's, such as a project's own."""
    if (root / DATABASE).exists() and not (root / ROOT_ID).exists() and not sweep_names(root):
        raise InputError(
            f"relvae did not make {root / DATABASE}, so it does not write there unasked. "
            f"Choose another --root, or to log there pass --tracking-uri sqlite:///{root / DATABASE}."
        )


def trial_folders(folder: Path, manifest: Manifest) -> list[str]:
    """The run folders of the trials that the sweep is known to have had: by its journal, or by their runs in MLflow."""
    keys = set(run_ids.read(folder))
    with suppress(InputError):  # A sweep whose journal is damaged can be deleted too.
        keys.update(Record(folder, manifest).trials)
    cells = {cell.name for cell in manifest.cells}
    return [folder_of(manifest, key) for key in keys if key.cell in cells]


def delete_trials(storage: Storage, run_folders: list[str]) -> None:
    """Delete what relvae wrote in a storage, and the folders that this leaves empty."""
    for run in run_folders:
        for name in filter(is_run_file, storage.names(run)):
            storage.delete(f"{run}/{name}")
        storage.delete_if_empty(f"{run}/{folders.FIGURES}")
        storage.delete_if_empty(run)
    for cell in {run.rpartition("/")[0] for run in run_folders}:
        storage.delete_if_empty(cell)
    storage.delete_if_empty("trials")
    for name in filter(is_unfinished, storage.names(recursive=False)):
        storage.delete(name)
    storage.delete(MARKER)


def delete_files(folder: Path, manifest: Manifest, run_folders: list[str]) -> None:
    """Delete what relvae wrote in a sweep's folder, but for its locks. The manifest goes last."""
    own = Storage(str(folder))
    delete_trials(own, run_folders)
    for path in folder.glob(f"{datasets.FOLDER}/*"):
        if path.is_dir() and DATA_HASH.fullmatch(path.name):
            described = f"{datasets.FOLDER}/{path.name}"
            for name in own.names(described):
                if name in (*folders.DATA_FILES, datasets.PREVIEW) or is_unfinished(name):
                    own.delete(f"{described}/{name}")
            own.delete_if_empty(described)
    own.delete_if_empty(datasets.FOLDER)
    for name in own.names(folders.SOURCES):
        if sources.FILE_NAME.fullmatch(name) or is_unfinished(name):
            own.delete(f"{folders.SOURCES}/{name}")
    own.delete_if_empty(folders.SOURCES)
    if manifest.saved_arrays:
        own.delete(SAVED_ARRAYS)
    for name in SWEEP_FILES:
        if (folder / name).is_file():
            own.delete(name)
    own.delete(FILE)


def delete_if_empty(folder: Path) -> None:
    """Delete the locks, and the folder unless it holds files of the user's."""
    for name in LOCKS:
        (folder / name).unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.resolve().rmdir()
        folder.unlink(missing_ok=True)  # If it was a link.
