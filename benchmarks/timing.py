"""Timings taken in turns, so that a machine's changing load falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch


class Row(NamedTuple):
    """A line of the benchmarks' table."""

    measure: str
    target: str
    measured: str
    detail: str

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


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
