"""One driver to a sweep.

The system frees a file lock however its process ends, but some shared file systems keep locks on each host apart. So a
driver also keeps a heartbeat in the sweep's folder, by which those on other hosts know of it.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from relvae import atomic
from relvae.errors import InputError, RunError, notice

LOCK = "driver.lock"
HEARTBEAT = "driver.heartbeat"
HOST = socket.gethostname()  # Asked once, since a laptop's name can change with its network.
BEAT_SECONDS = 2.0
SILENCE_SECONDS = 20.0
CLOCK_SKEW_SECONDS = 600.0


class Busy(InputError):
    """Another driver has the sweep."""


class _Beat(NamedTuple):
    host: str
    time: float


def _foreign_beat(folder: Path) -> _Beat | None:
    """The last beat, if it is from another host. On this one the lock tells."""
    with suppress(OSError, ValueError):
        host, when = (folder / HEARTBEAT).read_text().rsplit(maxsplit=1)
        if host != HOST:
            return _Beat(host, float(when))
    return None


def check_not_replaced(folder: Path) -> None:
    """Raise if another driver has taken over, as one may after this one has stalled for long."""
    beat = _foreign_beat(folder)
    if beat:
        raise RunError(f"a driver on {beat.host} has taken over the sweep in {folder}, so this one stops.")


def has_driver(folder: Path) -> bool:
    beat = _foreign_beat(folder)
    if beat and time.time() - beat.time < SILENCE_SECONDS:
        return True
    try:
        with filelock.FileLock(folder / LOCK, timeout=0.1):
            return False
    except filelock.Timeout:
        return True
    except OSError:
        return False


@contextmanager
def held(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / LOCK).acquire(timeout=1))
            _await_silence(folder)
            stack.enter_context(_beating(folder))
        except filelock.Timeout:
            raise _busy(folder, "") from None
        except OSError as error:
            raise InputError(f"cannot write in {folder}: {error.strerror}. Choose another --root.") from error
        yield


def _busy(folder: Path, where: str) -> Busy:
    return Busy(
        f"another driver{where} is running the sweep in {folder}. Watch it with `relvae trials`, or stop it first."
    )


def _await_silence(folder: Path) -> None:
    """Wait until another host's heartbeat has stopped. It watches for a change, as clocks need not agree."""
    last = _foreign_beat(folder)
    if last is None or time.time() - last.time > CLOCK_SKEW_SECONDS:
        return
    notice(f"a driver on {last.host} had this sweep. Waiting up to {SILENCE_SECONDS:g} s to see if it still lives.")
    deadline = time.monotonic() + SILENCE_SECONDS
    while time.monotonic() < deadline:
        beat = _foreign_beat(folder)
        if beat is None:
            return
        if beat != last:
            raise _busy(folder, f" on {beat.host}")
        time.sleep(0.2)


@contextmanager
def _beating(folder: Path) -> Iterator[None]:
    def beat() -> None:
        atomic.write(folder / HEARTBEAT, f"{HOST} {time.time()}\n".encode())

    def keep_beating() -> None:
        while not ended.wait(BEAT_SECONDS) and not _foreign_beat(folder):
            with suppress(OSError):
                beat()

    ended = threading.Event()
    thread = threading.Thread(target=keep_beating, daemon=True)
    beat()
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if not _foreign_beat(folder):
            with suppress(OSError):
                (folder / HEARTBEAT).unlink()
