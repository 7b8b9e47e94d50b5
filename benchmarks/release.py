"""The quickstart against the last release's, and 100 short trials against their bare steps."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.sweeping import REPOSITORY, run_command, run_sweep, spec_in_new_root
from benchmarks.timing import Row

RELEASE = "8ef2d4f"
TRIALS = 100
TRIAL = {"dataset": "digits", "steps": 300, "context": ["Eq", "Gr"], "evaluations": ["latents"], "compile": "never"}


@contextmanager
def released_code() -> Iterator[Path]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch, filter="data")
        yield Path(scratch)


def _times(code: Path, spec: Path, short: bool = False) -> tuple[float, float]:
    """The seconds to the first trial's result, and to the end."""
    results: list[float] = []
    one_a_cell = ["--set", "trials=1", "--set", "confirm_seeds=0"] if short else []
    with tempfile.TemporaryDirectory() as root:
        began = time.monotonic()
        run_command(spec, Path(root), lambda *_: results.append(time.monotonic()), one_a_cell, PYTHONPATH=str(code))
        return results[0] - began, time.monotonic() - began


def quickstart() -> Iterator[Row]:
    with released_code() as release:
        spec = release / "search_spaces/quickstart.yaml"
        for code in (release, REPOSITORY):
            _times(code, spec, short=True)  # So that neither side pays for a cold disk or for byte-compiling.
        first_then, all_then = _times(release, spec)
        first_now, all_now = _times(REPOSITORY, spec)
    what = "the release's quickstart, wall time, against that release"
    yield Row(what, "1×", f"{all_then / all_now:.2f}×", f"{all_now:.0f} s against {all_then:.0f}")
    what = "the same, from the command to the first trial's result"
    yield Row(what, "1×", f"{first_then / first_now:.2f}×", f"{first_now:.1f} s against {first_then:.1f}")


def _bare(trials: int) -> tuple[float, float]:
    """The seconds for a process a core to take the trials' steps, with their imports and without."""
    cores = len(psutil.Process().cpu_affinity())
    command = [sys.executable, "-P", Path(__file__).with_name("bare.py"), json.dumps(TRIAL)]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    began = time.monotonic()
    shares = [len(range(core, trials, cores)) for core in range(cores)]
    running = [subprocess.Popen([*command, str(share)], stdout=subprocess.PIPE, env=environment) for share in shares]
    stepping = max(float(process.communicate()[0]) for process in running)
    return time.monotonic() - began, stepping


def short_trials() -> Iterator[Row]:
    _bare(1)  # So that it pays for no cold disk and no byte-compiling.
    bare, stepping = _bare(TRIALS)
    search = {"beta": {"low": 0.1, "high": 4, "log": True}}
    with spec_in_new_root(base=TRIAL, search=search, trials=TRIALS, asha=None, finalists=1) as spec:
        began = time.monotonic()
        run_sweep(spec)
        ours = time.monotonic() - began
    what = f"{TRIALS} trials of 300 steps, start-up and MLflow included, over the same steps in bare processes"
    detail = f"{ours:.0f} s against {bare:.0f}, of which {stepping:.0f} are steps and the rest imports and tracing"
    yield Row(what, "at most 1.8×", f"{ours / bare:.2f}×", detail)
