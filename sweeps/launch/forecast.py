"""The time and the disk space that a sweep will take, from a few steps timed on this machine."""

import statistics
import time
from typing import NamedTuple

import torch

from relvae.config import RunConfig
from relvae.data.datasets import data_key
from relvae.engine.modes import is_compiled
from relvae.runs.timing import Timing, time_run
from sweeps.record.manifest import Manifest
from sweeps.search.timetable import Cost, final_runs, makespan
from sweeps.spec.cells import SHARE_NOT_PRUNED, Cell
from sweeps.spec.preflight import CheckedSweep

TIMING_SECONDS = 12  # After that, the other cells are taken to be like the last that was timed.
# These are as measured in docs/performance.md.
START_AND_END_SECONDS = 25
FIRST_GRAPH_SECONDS, FURTHER_GRAPH_SECONDS = 25, 8
COMPILED_STEP = 0.85  # As a share of an uncompiled one.
STORE_BYTES = 2_000_000  # MLflow's tables, the journal and the report.


class Forecast(NamedTuple):
    """A whole sweep's seconds and bytes, from its start, and the cost of one unpruned run of each cell."""

    seconds: float
    disk: float
    costs: dict[str, Cost]


def _typical(cell: Cell) -> RunConfig:
    corners = cell.corners()
    steps = statistics.fmean(config.steps for config in corners)
    return corners[-1].replace({"steps": round(steps)})


def forecast(checked: CheckedSweep, manifest: Manifest, slots: int, device: torch.device) -> Forecast:
    def timed(config: RunConfig, test: bool = False) -> Timing:
        return time_run(config, checked.datasets[data_key(config)], device, test)

    spec, deadline = manifest.spec, time.monotonic() + TIMING_SECONDS
    trial = confirmation = timed(_typical(manifest.cells[-1]))  # The first timing has libraries to load.
    costs, searches, confirmations = dict[str, Cost](), [], []
    graphs, disk = 0, float(STORE_BYTES)
    for cell in reversed(manifest.cells):  # Specs list their richest cells last.
        config = _typical(cell)
        if not costs or time.monotonic() < deadline:
            trial = timed(config)
            confirmation = timed(spec.confirming(config), test=True) if spec.confirm_seeds else trial
        compiled = is_compiled(config.compile, config.steps, config.replicas * cell.sharers(spec))
        graphs, speed = graphs + compiled, COMPILED_STEP if compiled else 1
        cost = costs[cell.name] = Cost(
            speed * trial.step * config.steps + (1 + len(cell.rungs(spec))) * trial.evaluation,
            speed * confirmation.step * spec.confirm.get("steps", config.steps) + confirmation.evaluation,
        )
        whole_runs = cell.budget(spec) * (SHARE_NOT_PRUNED if cell.rungs(spec) else 1) + final_runs(spec, cell)
        searches.append((max(1, whole_runs), cost.trial))
        confirmations.append((spec.confirm_seeds, cost.confirmation))
        # A run's files are in the storage and in MLflow. A winner's weights are in the registry too.
        disk += 2 * whole_runs * trial.others + (2 * min(whole_runs, spec.keep_best) + 1) * trial.weights
        disk += 2 * (spec.confirm_seeds * confirmation.weights + min(1, spec.confirm_seeds) * confirmation.others)
    compiling = FIRST_GRAPH_SECONDS + FURTHER_GRAPH_SECONDS * (graphs - 1) / slots if graphs else 0
    return Forecast(START_AND_END_SECONDS + compiling + makespan([*searches, *confirmations], slots), disk, costs)
