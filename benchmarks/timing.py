"""Timings taken in turns, so that a machine's changing load falls on all of them alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil
import torch


class Row(NamedTuple):
    """A line of the benchmarks' table."""

    measure: str
    target: str
    measured: str
    detail: str

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def cost_of(*arguments: object, cache: Path, code: Path | None = None) -> Cost:
    """Of Python with these arguments and this cache of features, in the folder of some other `code`."""
    began = time.monotonic()
    environment = os.environ | {"RELVAE_CACHE": str(cache)}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=code, env=environment, stdout=subprocess.DEVNULL)
    peak = 0  # Its usage has a peak too, but that starts from this process's own size.
    while True:
        peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            assert status == 0, arguments
            return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, peak)
        time.sleep(0.05)


def _after_the_gpu() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def milliseconds(
    steps: Mapping[str, Callable[[], object]], calls: int, rounds: int = 9, on_gpu: bool = False
) -> dict[str, float]:
    """The median time of a call, after one round to warm up. It is CPU time, but on a GPU the time that has passed."""
    clock = _after_the_gpu if on_gpu else time.process_time
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds + 1):
        for name, step in steps.items():
            began = clock()
            for _ in range(calls):
                step()
            times[name].append((clock() - began) / calls * 1000)
    return {name: statistics.median(values[1:]) for name, values in times.items()}
