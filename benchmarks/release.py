"""The first release's quickstart, run by that release's code and by today's."""

import io
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.sweeping import REPOSITORY, run_command
from benchmarks.timing import Row

RELEASE = "9e9b77b"


def _times(code: Path, spec: Path, short: bool = False) -> tuple[float, float]:
    """The seconds to the first trial's result, and to the end."""
    results: list[float] = []
    one_a_cell = ["--set", "trials=1", "--set", "confirm_seeds=0"] if short else []
    with tempfile.TemporaryDirectory() as root:
        began = time.monotonic()
        run_command(spec, Path(root), lambda *_: results.append(time.monotonic()), one_a_cell, PYTHONPATH=str(code))
        return results[0] - began, time.monotonic() - began


def quickstart() -> Iterator[Row]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch, filter="data")
        spec, sides = Path(scratch, "search_spaces/quickstart.yaml"), (Path(scratch), REPOSITORY)
        for code in sides:
            _times(code, spec, short=True)  # So that neither side pays for a cold disk or for byte-compiling.
        (first_then, all_then), (first_now, all_now) = (_times(code, spec) for code in sides)
    what = "the first release's quickstart, wall time, against that release"
    yield Row(what, "1.5×", f"{all_then / all_now:.2f}×", f"{all_now:.0f} s against {all_then:.0f}")
    what = "the same, from the command to the first trial's result"
    yield Row(what, "2×", f"{first_then / first_now:.2f}×", f"{first_now:.1f} s against {first_then:.1f}")
