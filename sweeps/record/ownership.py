"""Which folders and files are relvae's own. It writes in no other folder, and deletes no other file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from relvae.config.data import SAVED_ARRAYS
from relvae.errors import InputError
from relvae.runs import folders
from sweeps.record import datasets, lock, run_ids
from sweeps.record.journal import JOURNAL, has_begun
from sweeps.record.manifest import FILE, Manifest, read_manifest, sweep_names
from sweeps.record.roots import DATABASE, ROOT_ID
from sweeps.record.storage import MARKER, PARTIAL

LOCKS = (lock.LOCK, lock.HEARTBEAT)
SWEEP_FILES = (JOURNAL, run_ids.FILE, MARKER, "report.html", "results.csv", "ray.log", "mlflow-error.log")
RUN_FILES = (*folders.RESULTS, folders.INFO, folders.CHECKPOINT, "figures/*.png")
UNFINISHED = f"*.{'[0-9a-f]' * 8}{PARTIAL}"  # A write that a crash cut short.


def check_folder(folder: Path) -> None:
    """Refuse a sweep's folder unless it is new, empty or a sweep's already."""
    if (folder / FILE).is_file():
        read_manifest(folder)
    elif has_begun(folder):
        raise InputError(f"{folder} has a journal but no {FILE}. Restore that file, or use --set name=NEW.")
    elif folder.exists():
        names = [path.name for path in folder.iterdir() if not path.match(UNFINISHED)] if folder.is_dir() else [""]
        # Another driver may have written the manifest just now.
        if set(names).difference(LOCKS) and FILE not in names:
            raise InputError(
                f"{folder} holds files of its own and is not a sweep, so relvae does not write there. "
                "Use --set name=NEW, or another --root."
            )


def check_store(root: Path) -> None:
    """Refuse a root whose MLflow store is someone else's, such as a project's own."""
    if (root / DATABASE).exists() and not (root / ROOT_ID).exists() and not sweep_names(root):
        raise InputError(
            f"relvae did not make {root / DATABASE}, so it does not write there unasked. "
            f"Choose another --root, or to log there pass --tracking-uri sqlite:///{root / DATABASE}."
        )


def delete_files(folder: Path, manifest: Manifest) -> None:
    """Delete what relvae wrote in a sweep's folder, but for its locks. The manifest goes last."""
    files = [path for path in _written(folder, manifest) if path.is_file()]
    for path in files:
        path.unlink(missing_ok=True)
    runs = [run for cell in manifest.cells for run in folder.glob(f"trials/{cell.slug}/*")]
    subfolders = {*runs, *(parent for path in (*files, *runs) for parent in path.parents if folder in parent.parents)}
    for path in sorted(subfolders, reverse=True):
        with suppress(OSError):  # It is not an empty folder.
            path.rmdir()
    (folder / FILE).unlink()


def delete_if_empty(folder: Path) -> None:
    """Delete the locks, and the folder unless it holds files of the user's."""
    for name in LOCKS:
        (folder / name).unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.resolve().rmdir()
        folder.unlink(missing_ok=True)  # If it was a link.


def _written(folder: Path, manifest: Manifest) -> Iterator[Path]:
    yield from (folder / name for name in SWEEP_FILES)
    yield from folder.glob(UNFINISHED)
    if manifest.saved_arrays:
        yield folder / SAVED_ARRAYS
    for preview in folder.glob(f"{datasets.FOLDER}/*/{datasets.PREVIEW}"):
        yield from (preview.with_name(folders.SPLITS), preview)
    for cell in manifest.cells:
        for pattern in (*RUN_FILES, f"**/{UNFINISHED}"):
            yield from folder.glob(f"trials/{cell.slug}/*/{pattern}")
