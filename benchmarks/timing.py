"""Timings taken in turns, so that a machine's changing load falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Row(NamedTuple):
    measure: str
    target: str
    measured: str
    detail: str

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


def milliseconds(
    steps: Mapping[str, Callable[[], object]], calls: int, rounds: int = 9, wait: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """The median time of a call, after one round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds + 1):
        for name, step in steps.items():
            began = time.perf_counter()
            for _ in range(calls):
                step()
            wait()
            times[name].append((time.perf_counter() - began) / calls * 1000)
    return {name: statistics.median(values[1:]) for name, values in times.items()}
