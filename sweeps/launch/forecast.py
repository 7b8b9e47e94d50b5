"""What a sweep's runs cost in time and disk space, from a few steps timed on this machine."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import torch

from relvae.config import RunConfig
from relvae.engine.modes import is_compiled
from relvae.runs.source_models import named_by
from relvae.runs.timing import Timing, time_run
from sweeps.record.manifest import Manifest
from sweeps.search.estimate import StepSeconds, final_runs
from sweeps.spec.cells import SHARE_NOT_PRUNED, Cell
from sweeps.spec.preflight import CheckedSweep
from sweeps.spec.spec import Spec

TIMING_SECONDS = 12  # After that, the other cells are taken to be like the last that was timed.
# These are as measured in docs/performance.md.
START_AND_END_SECONDS = 25
FIRST_GRAPH_SECONDS = 25
FURTHER_GRAPH_SECONDS = 8
COMPILED_STEP = 0.85  # As a share of an uncompiled one.
STORE_BYTES = 2_000_000  # MLflow's tables, the journal and the report.


class CellTiming(NamedTuple):
    """The timings of one of a cell's trials, and of one of its confirmations."""

    trial: Timing
    confirmation: Timing


def time_cells(checked: CheckedSweep, manifest: Manifest, device: torch.device) -> dict[str, CellTiming]:
    def timed(config: RunConfig, test: bool = False) -> Timing:
        return time_run(config, checked.datasets[config.data_key], device, test, named_by(config, checked.sources))

    spec = manifest.spec
    deadline = time.monotonic() + TIMING_SECONDS
    timed(manifest.cells[-1].typical())  # The first timing has libraries to load, so it does not count.
    timings = {}
    latest = None
    for cell in reversed(manifest.cells):  # Specs list their richest cells last.
        if latest is None or time.monotonic() < deadline:
            trial = timed(cell.typical())
            confirmation = timed(spec.confirming(cell.typical()), test=True) if spec.confirm_seeds else trial
            latest = CellTiming(trial, confirmation)
        timings[cell.name] = latest
    return timings


def _is_compiled(spec: Spec, cell: Cell) -> bool:
    config = cell.typical()
    return is_compiled(config.compile, config.steps, config.replicas * cell.sharers(spec))


def step_seconds(manifest: Manifest, timings: Mapping[str, CellTiming]) -> dict[str, StepSeconds]:
    """Each cell's speed, as the estimator takes it."""
    spec = manifest.spec
    speeds = {}
    for cell in manifest.cells:
        trial, confirmation = timings[cell.name]
        steps = cell.typical().steps
        share = COMPILED_STEP if _is_compiled(spec, cell) else 1
        evaluations = 1 + len(cell.rungs(spec))
        speeds[cell.name] = StepSeconds(
            trial=share * trial.step + evaluations * trial.evaluation / steps,
            confirmation=share * confirmation.step + confirmation.evaluation / spec.confirm.get("steps", steps),
        )
    return speeds


def overhead_seconds(manifest: Manifest, slots: int) -> float:
    """What a launch takes beside its runs: starting, compiling and ending."""
    graphs = sum(_is_compiled(manifest.spec, cell) for cell in manifest.cells)
    if not graphs:
        return START_AND_END_SECONDS
    return START_AND_END_SECONDS + FIRST_GRAPH_SECONDS + FURTHER_GRAPH_SECONDS * (graphs - 1) / slots


def disk_bytes(manifest: Manifest, timings: Mapping[str, CellTiming]) -> int:
    """The whole sweep's. A run's files are in the storage and in MLflow, and a winner's weights in the registry too."""
    spec = manifest.spec
    total = float(STORE_BYTES)
    for cell in manifest.cells:
        trial, confirmation = timings[cell.name]
        share = SHARE_NOT_PRUNED if cell.rungs(spec) else 1
        finished = cell.budget(spec) * share + final_runs(spec, cell)
        stored = finished * trial.others + min(finished, spec.keep_best) * trial.weights
        if spec.confirm_seeds:
            stored += spec.confirm_seeds * confirmation.weights + confirmation.others
        total += 2 * stored + trial.weights
    return int(total)
