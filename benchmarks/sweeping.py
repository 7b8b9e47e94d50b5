"""Whole sweeps, each through the command line in a root of its own."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.ingest.loading import load_dataset
from sweeps.record.journal import Record
from sweeps.results.standings import standings

SEARCH = {"beta": {"low": 0.5, "high": 16, "log": True}, "lambda": {"low": 10, "high": 3000, "log": True}}
MNIST = {"dataset": "mnist", "evaluations": ["transductive", "latents"]}
REPOSITORY = Path(__file__).parents[1]

OnTrial = Callable[[int, psutil.Process], None]  # How many trials have ended, and the driver.


@contextmanager
def spec_in_new_root(**spec: object) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "bench.yaml")
        path.write_text(json.dumps({"search": SEARCH} | spec))
        yield path


def run_command(spec: Path, root: Path, on_trial: OnTrial, options: Sequence[str] = (), **env: str) -> None:
    command = [sys.executable, "-m", "sweeps", "sweep", str(spec), "--root", str(root), "--address", "local"]
    command += ["--tracking-uri", f"sqlite:///{root}/mlflow.db", "--device", "cpu", *options]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)} | env
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root, env=environment) as driver:
        ended = (line for line in driver.stdout if re.search(r"(finished|pruned) at step", line))
        for count, _ in enumerate(ended, start=1):
            on_trial(count, psutil.Process(driver.pid))
    if driver.returncode:
        raise SystemExit(f"the sweep ended with exit code {driver.returncode}")


def run_sweep(spec: Path, on_trial: OnTrial = lambda *_: None, **env: str) -> Record:
    run_command(spec, spec.parent, on_trial, **env)
    return Record.read(spec.parent / "bench")


def against_stock() -> Iterator[Row]:
    cells = {"context": [[], ["Eq"], ["Eq", "Gr"], ["Eq", "Gr", "Su"]], "decoder": ["dc", "ntn"]}
    with spec_in_new_root(base=MNIST | {"steps": 3000, "baseline_steps": 750}, cells=cells, trials=4) as spec:
        began = time.monotonic()
        record = run_sweep(spec, TORCHINDUCTOR_CACHE_DIR=str(spec.parent / "cold-cache"))
        ours = time.monotonic() - began
        root = spec.parent / "stock"
        root.mkdir()
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        command = [sys.executable, "-m", "benchmarks.baseline", spec, root]
        subprocess.run(command, check=True, cwd=root, env=environment, stdout=subprocess.DEVNULL)
        stock = time.monotonic() - began - ours
        best = json.loads((root / "best.json").read_text())
    steps = sum(trial.step for trial in record.trials.values())
    stock_steps = best.pop("steps")
    winners = statistics.fmean(r.winner.latest("val/zero_shot_f1") for r in standings(record).results)
    yield Row(
        "a whole sweep of 8 cells, wall time, start-up and compilation included, against the stock script",
        "3×",
        f"{stock / ours:.1f}×",
        f"{ours:.0f} s against {stock:.0f}; {steps:,} steps against {stock_steps:,}; "
        f"winners' mean F1 {winners:.3f} against {statistics.fmean(best.values()):.3f}",
    )


def worker_memory() -> Iterator[Row]:
    sizes = []
    workers = set()

    def sample(count: int, driver: psutil.Process) -> None:
        if count >= 100:  # The workers are ending.
            return
        for child in driver.children(recursive=True):
            if child.is_running() and child.name().startswith("ray::"):
                resident = child.memory_info().rss
                if resident > 4e8:  # An idle worker, which has not imported torch, is smaller.
                    sizes.append(resident / 2**30)
                    workers.add(child.pid)

    base = MNIST | {"steps": 200, "compile": "always"}
    search = SEARCH | {"latent_size": {"choices": [4, 10, 16]}}
    one_worker = {"cpu": len(psutil.Process().cpu_affinity())}
    with spec_in_new_root(base=base, search=search, trials=100, sampler="random", resources=one_worker) as spec:
        run_sweep(spec, sample)
    detail = (
        f"peak of trials 1 to 25: {max(sizes[:25]):.2f}; of 76 to 100: {max(sizes[75:]):.2f}; {len(workers)} worker"
    )
    yield Row("a worker's memory over 100 trials", "flat, under 1.5 GB", f"{max(sizes):.2f} GB", detail)


def driver_scale() -> Iterator[Row]:
    marks = {}

    def sample(count: int, driver: psutil.Process) -> None:
        if count in (100, 200, 1899, 1999):
            times = driver.cpu_times()
            marks[count] = {"cpu": times.user + times.system, "wall": time.monotonic(), "rss": driver.memory_info().rss}

    base = {"steps": 8, "evaluations": [], "context": ["Eq"], "latent_size": 2, "image_size": 4}
    asha = {"grace_steps": 2, "reduction_factor": 4}
    cells = {"decoder": ["dc", "ntn"], "batch_size": [8, 16]}
    with spec_in_new_root(base=base, cells=cells, trials=500, objective="val/reconstruction", asha=asha) as spec:
        began = time.monotonic()
        record = run_sweep(spec, sample)
        print(
            f"{len(record.trials):,} trials, {len(record.run_ids):,} in MLflow, {time.monotonic() - began:.0f} s",
            file=sys.stderr,
        )
    for first, last in ((100, 200), (1899, 1999)):
        trials = last - first
        cpu = 1000 * (marks[last]["cpu"] - marks[first]["cpu"]) / trials
        wall = 1000 * (marks[last]["wall"] - marks[first]["wall"]) / trials
        detail = f"{wall:.0f} ms of wall time a trial; {marks[last]['rss'] / 2**20:.0f} MB resident"
        yield Row(f"the driver's CPU time a trial, at {round(last, -2):,} trials", "", f"{cpu:.0f} ms", detail)


def _cost(images: int, trials: int, cells: int) -> tuple[float, float]:
    """A short sweep's seconds, and the most that its processes held when a trial ended, in GB."""
    held = []

    def sample(count: int, driver: psutil.Process) -> None:
        if count % (trials * cells // 4) == 0:
            with suppress(psutil.Error):
                processes = [driver, *driver.children(recursive=True)]
                held.append(sum(process.memory_full_info().pss for process in processes))

    source = load_dataset(RunConfig(dataset="mnist")).splits["train"]
    base = {"dataset": "some.npz", "steps": 200, "evaluations": ["transductive", "latents"], "compile": "never"}
    with spec_in_new_root(base=base, trials=trials, cells={"seed": list(range(cells))}) as spec:
        np.savez(spec.with_name("some.npz"), images=source.images[:images], labels=source.labels[:images])
        began = time.monotonic()
        run_sweep(spec, sample)
        return time.monotonic() - began, max(held) / 2**30


def growth() -> Iterator[Row]:
    small = {"images": 5000, "trials": 4, "cells": 2}
    seconds, memory = _cost(**small)
    for what, size in small.items():
        longer, more = _cost(**small | {what: 10 * size})
        yield Row(
            f"time and memory at ten times the {what} ({10 * size:,})",
            "",
            f"{longer / seconds:.1f}× and {more / memory:.2f}×",
            f"{longer:.0f} s against {seconds:.0f}; {more:.2f} GB against {memory:.2f}",
        )
