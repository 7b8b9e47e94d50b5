"""`optuna.log`, in Optuna's own format, with a checksum on each line that covers the lines before it too."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend

from relvae.errors import RunError
from sweeps.record import lock

CHECKED_LINE = re.compile(rb'(.*),"checksum":(\d+)}\s*')


class JournalFile(BaseJournalBackend):
    """Optuna's backend for the journal. It takes no lock of its own, since only the sweep's driver writes.

    Optuna ignores the checksums, so its tools can open the file. A line without one is taken as it is.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # These three are of what has been read.
        self._lines = 0
        self._bytes = 0
        self._checksum = 0
        self._failure: OSError | None = None

    def read_logs(self, log_number_from: int) -> Iterator[dict[str, Any]]:
        """The lines that are new since the last call, which are those that Optuna asks for."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    return  # It is being written, or a crash cut it short.
                self._lines += 1
                self._bytes += len(line)
                yield self._parse(line)

    def _parse(self, line: bytes) -> dict[str, Any]:
        checked = CHECKED_LINE.fullmatch(line)
        if checked:
            self._checksum = zlib.crc32(checked[1], self._checksum)
            if self._checksum != int(checked[2]):
                raise ValueError(f"line {self._lines} has changed, or one before it is lost")
        try:
            return dict(json.loads(line))
        except ValueError:
            raise ValueError(f"line {self._lines} cannot be read") from None

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lock.check_not_replaced(self.path.parent)
        checksum = self._checksum
        lines = b""
        for log in logs:
            body = json.dumps(log, separators=(",", ":")).encode().removesuffix(b"}")
            checksum = zlib.crc32(body, checksum)
            lines += b'%s,"checksum":%d}\n' % (body, checksum)
        # A failed write may have left half a line, and nothing may follow that.
        if self._failure is None:
            try:
                with self.path.open("ab") as file:
                    file.write(lines)
                    file.flush()
                    os.fsync(file.fileno())
                return
            except OSError as error:
                self._failure = error
        raise RunError(f"cannot write {self.path}: {self._failure}. Free some space, then resume.")


def drop_partial_line(path: Path) -> None:
    """Cut off what a crash left of a last line."""
    if path.exists():
        with path.open("rb+") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
