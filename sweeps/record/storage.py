"""Where trials keep their checkpoints and run folders: a folder that all nodes share, or S3."""

import os
import re
import uuid
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from relvae import atomic
from relvae.errors import InputError
from relvae.runs import folders
from sweeps.record.journal import JOURNAL, Record
from sweeps.record.manifest import Manifest
from sweeps.record.trial import Key, Role, Trial

MARKER = "sweep-id"  # It holds the `signature` of the sweep's folder that last trained here.
PARTIAL = ".partial"  # The ending of a file that does not count yet.
PREFIXES = {Role.SEARCH: "", Role.FINAL: "final-", Role.CONFIRMATION: "confirm-"}
FIGURE_NAMES = (
    "confusion",
    "errors",
    "factors",
    "latents",
    "mistakes",
    "number_line",
    "order",
    "puzzle",
    "reconstructions",
    "relations",
    "traversals",
)
FIGURE_FILES = tuple(f"{folders.FIGURES}/{name}.png" for name in FIGURE_NAMES)
RUN_FILES = (*folders.RESULTS, folders.INFO, folders.CHECKPOINT, *FIGURE_FILES)


def is_unfinished(name: str) -> bool:
    """Whether a file is one that a worker has staged, or a write of ours that a crash cut short."""
    return re.search(rf"\.[0-9a-f]{{8}}{re.escape(PARTIAL)}$", name) is not None


def is_run_file(name: str) -> bool:
    """Whether relvae writes a file of this name in a trial's folder."""
    return name in RUN_FILES or is_unfinished(name)


def normalise(given: str | Path | None) -> str | None:
    if given is None:
        return None
    uri = str(given)
    if uri.lower().startswith("s3://") and uri[5:].strip("/") and "?" not in uri:
        return "s3://" + uri[5:].rstrip("/")
    if "://" in uri.removeprefix("file://"):
        raise InputError(
            f"--storage {uri}: give a shared folder or s3://BUCKET/PREFIX. "
            "Name an S3 server of your own in AWS_ENDPOINT_URL."
        )
    return str(Path(uri.removeprefix("file://")).expanduser().resolve())


def signature(folder: Path) -> str:
    """What tells a sweep's folder from its copies. It stays when the folder is renamed, or mounted elsewhere."""
    inodes = [path.stat().st_ino for path in (folder, folder / JOURNAL) if path.exists()]
    return f"{zlib.crc32(repr(inodes).encode()):08x}"


class Storage:
    """A folder or an S3 prefix, and the files in it. Every failure is an OSError. A write is whole or absent."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.remote = uri.startswith("s3://")

    @classmethod
    def of(cls, record: Record) -> "Storage":
        return cls.shared(record.manifest) or cls(str(record.folder))

    @classmethod
    def shared(cls, manifest: Manifest) -> "Storage | None":
        """The sweep's part of its `--storage`, if it was given one."""
        return cls(f"{manifest.storage}/{manifest.storage_folder}") if manifest.storage else None

    @cached_property
    def _files(self) -> Any:
        from pyarrow import fs

        if not self.remote:
            return fs.LocalFileSystem()
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if not region and os.environ.get("AWS_ENDPOINT_URL"):
            region = "us-east-1"  # Without any, pyarrow asks Amazon where the bucket is.
        options = urlencode({"region": region} if region else {})
        return fs.FileSystem.from_uri(f"s3://{quote(urlsplit(self.uri).netloc)}?{options}")[0]

    def _path(self, name: str) -> str:
        """A file's path, with forward slashes on Windows too, as pyarrow lists files."""
        return f"{self.uri.removeprefix('s3://').replace(os.sep, '/')}/{name}"

    def write(self, name: str, content: bytes) -> None:
        if self.remote:
            with self._files.open_output_stream(self._path(name), compression=None) as stream:
                stream.write(content)
        else:
            atomic.write(Path(self._path(name)), content)

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_stream(self._path(name), compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None

    def move(self, name: str, target: str) -> None:
        self._files.move(self._path(name), self._path(target))

    def check_is_there(self) -> None:
        """Raise unless the marker is there. A shared folder that is not mounted looks like an empty one."""
        if self.read(MARKER) is None:
            raise FileNotFoundError("the file that the driver wrote there is not to be seen")

    def is_of_another_copy(self, folder: Path, manifest: Manifest) -> bool:
        """Whether another copy of the sweep in `folder` writes here. A marker with the sweep's id names no copy."""
        return self.read(MARKER) not in (None, manifest.id.encode(), signature(folder).encode())

    def try_out(self) -> None:
        """Raises unless this process can do all that a worker does here."""
        self.check_is_there()
        unique = uuid.uuid4().hex[:8]
        written = f"probe.{unique}{PARTIAL}"
        moved = f"moved-{written}"
        self.write(written, b"")
        self.move(written, moved)
        self.delete(moved)

    def names(self, folder: str = "", recursive: bool = True) -> list[str]:
        """The files under a folder, relative to it."""
        from pyarrow.fs import FileSelector

        path = self._path(folder).removesuffix("/")
        infos = self._files.get_file_info(FileSelector(path, allow_not_found=True, recursive=recursive))
        return sorted(info.path.removeprefix(f"{path}/") for info in infos if info.is_file)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(self._path(name))

    def delete_if_empty(self, folder: str = "") -> None:
        """Delete a folder, unless something is in it."""
        path = self._path(folder).removesuffix("/")
        if not self.remote:
            with suppress(OSError):  # It is not an empty folder.
                Path(path).rmdir()
        elif not self.names(folder):
            with suppress(FileNotFoundError):
                self._files.delete_dir(path)


def trial_folder(record: Record, trial: Trial) -> str:
    return folder_of(record.manifest, trial.key)


def folder_of(manifest: Manifest, key: Key) -> str:
    """A trial's run folder, within the storage."""
    slug = next(cell.slug for cell in manifest.cells if cell.name == key.cell)
    return f"trials/{slug}/{PREFIXES[key.role]}{key.number}"
