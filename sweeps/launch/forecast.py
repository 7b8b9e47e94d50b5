"""The time and the disk space that a sweep will take, from a few steps timed on this machine."""

import statistics
import time
from dataclasses import dataclass
from typing import NamedTuple

import torch

from relvae.config import RunConfig
from relvae.data.datasets import data_key
from relvae.engine.modes import is_compiled
from relvae.runs.timing import Timing, side_steps, time_run
from sweeps.record.manifest import Manifest
from sweeps.search.timetable import Cost, final_runs, makespan
from sweeps.spec.cells import SHARE_NOT_PRUNED, Cell
from sweeps.spec.preflight import CheckedSweep

TIMING_SECONDS = 12  # After that, the other cells are taken to be like those that were timed.
# These are as measured in docs/performance.md.
START_AND_END_SECONDS = 25
FIRST_GRAPH_SECONDS, FURTHER_GRAPH_SECONDS = 25, 8
COMPILED_STEP = 0.85  # As a share of an uncompiled one.
STORE_BYTES = 2_000_000  # MLflow's tables, the journal and the report.


class _Timed(NamedTuple):
    trial: Timing
    confirmation: Timing


@dataclass(frozen=True)
class Forecast:
    """`search` and `confirmation` are the seconds in slots, summed. `costs` leave pruning out."""

    costs: dict[str, Cost]
    seconds: float
    search: float
    confirmation: float
    disk: float


def _typical(cell: Cell) -> RunConfig:
    corners = cell.corners()
    steps = statistics.fmean(config.steps for config in corners)
    return corners[-1].replace({"steps": round(steps)})


def _timings(checked: CheckedSweep, cells: list[Cell], device: torch.device) -> dict[str, _Timed]:
    found: dict[str, _Timed] = {}
    began = time.monotonic()
    # From both ends of the list, where the cells differ most.
    for cell in {c.name: c for pair in zip(reversed(cells), cells, strict=True) for c in pair}.values():
        if len(found) >= 2 and time.monotonic() - began > TIMING_SECONDS:
            found[cell.name] = list(found.values())[len(found) % 2]
            continue
        config = _typical(cell)
        dataset = checked.datasets[data_key(config)]
        if not found:
            time_run(config, dataset, device, test=False)  # The first has libraries to load.
        trial = confirmation = time_run(config, dataset, device, test=False)
        if checked.spec.confirm_seeds:
            confirmation = time_run(checked.spec.confirming(config), dataset, device, test=True)
        found[cell.name] = _Timed(trial, confirmation)
    return found


def forecast(checked: CheckedSweep, manifest: Manifest, slots: int, device: torch.device) -> Forecast:
    """Of the whole sweep, from its start."""
    spec, timings = manifest.spec, _timings(checked, manifest.cells, device)
    costs, searches, confirmations = {}, [], []
    graphs, disk = 0, float(STORE_BYTES)
    for cell in manifest.cells:
        config, (trial, confirmation) = _typical(cell), timings[cell.name]
        compiled = is_compiled(config.compile, config.steps, config.replicas * cell.sharers(spec))
        graphs, speed = graphs + compiled, COMPILED_STEP if compiled else 1
        cost = costs[cell.name] = Cost(
            speed * trial.step * config.steps + (1 + len(cell.rungs(spec))) * _evaluating(trial),
            speed * confirmation.step * spec.confirm.get("steps", config.steps) + _evaluating(confirmation),
        )
        whole_runs = cell.budget(spec) * (SHARE_NOT_PRUNED if cell.rungs(spec) else 1) + final_runs(spec, cell)
        searches.append((max(1, whole_runs), cost.trial))
        confirmations.append((spec.confirm_seeds, cost.confirmation))
        # A run's files are in the storage and in MLflow. A winner's weights are in the registry too.
        disk += 2 * whole_runs * trial.others + (2 * min(whole_runs, spec.keep_best) + 1) * trial.weights
        disk += 2 * (spec.confirm_seeds * confirmation.weights + min(1, spec.confirm_seeds) * confirmation.others)
    compiling = FIRST_GRAPH_SECONDS + FURTHER_GRAPH_SECONDS * (graphs - 1) / slots if graphs else 0
    return Forecast(
        costs,
        START_AND_END_SECONDS + compiling + makespan([*searches, *confirmations], slots),
        sum(count * seconds for count, seconds in searches),
        sum(count * seconds for count, seconds in confirmations),
        disk,
    )


def _evaluating(timing: Timing) -> float:
    return timing.scoring + sum(timing.side.values())


def heavy_confirmation(checked: CheckedSweep, timed: Forecast | None = None) -> str | None:
    """A warning if confirming takes longer than searching. Without a forecast it goes by the count of steps."""
    spec = checked.spec
    if not spec.confirm_seeds or not any(cell.search for cell in checked.cells):
        return None
    trials = [_typical(cell) for cell in checked.cells]
    confirming = [checked.spec.confirming(config) for config in trials]
    search = sum(cell.budget(spec) * _all_steps(config) for cell, config in zip(checked.cells, trials, strict=True))
    confirmation = spec.confirm_seeds * sum(map(_all_steps, confirming))
    ratio = timed.confirmation / timed.search if timed else confirmation / search
    if ratio <= (1 if timed else 2):
        return None
    fix = "Lower confirm_seeds to shorten it."
    if (wren := side_steps(confirming[0]).get("wren_steps", 0)) > confirming[0].steps:
        fix = f"Each seed trains wren for {wren:,} steps: `confirm: {{reasoners: [rows]}}` leaves that out."
    return f"confirming takes {ratio:.1f} times the {'time' if timed else 'steps'} of the search. {fix}"


def _all_steps(config: RunConfig) -> int:
    return config.steps + sum(side_steps(config).values())
