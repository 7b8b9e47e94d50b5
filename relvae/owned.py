"""What this user's relvae has written or been told to run, recorded where no copied folder can bring it along.

A command whose `--out` is a file calls `check_out` before it does any work, and then `write` or `writing`.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from relvae import atomic
from relvae.errors import InputError


def _mark(kind: str, digest: str) -> Path:
    return platformdirs.user_state_path("relvae") / kind / digest


def _leave(mark: Path) -> None:
    with suppress(OSError):  # Without a home to write in, relvae only refuses more.
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_written_by_us(path: Path) -> bool:
    """Whether a file holds, unchanged, something that `write` wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _mark("written", hashlib.file_digest(file, "sha256").hexdigest()).exists()


def check_replaceable(path: Path) -> None:
    if path.exists() and not is_written_by_us(path):
        raise InputError(
            f"{path} exists, and is not as relvae wrote it, so it is not replaced. Choose another --out, or remove it."
        )


def check_out(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse a file name that `write` would refuse or could not write, or that has none of these endings."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--out {path}: end the name in {' or '.join(suffixes)}.")
    check_replaceable(path)
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {path}, since {nearest} is not a writable folder. Choose another --out.")


def write(path: Path, content: bytes) -> None:
    with writing(path) as append:
        append(content)


@contextmanager
def writing(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Write a file whose name the user chose, piece by piece. Once whole, it replaces only an earlier one of ours."""
    check_replaceable(path)
    digest = hashlib.sha256()
    with atomic.writing(path) as file:

        def append(content: bytes) -> None:
            digest.update(content)
            file.write(content)

        yield append
        check_replaceable(path)  # Writing may have taken hours.
        _leave(_mark("written", digest.hexdigest()))


def _consent(code: Path) -> Path:
    return _mark("included", hashlib.sha256(os.fsencode(code.resolve())).hexdigest())


def record_included(code: Path) -> None:
    _leave(_consent(code))


def was_included(code: Path) -> bool:
    return _consent(code).exists()
