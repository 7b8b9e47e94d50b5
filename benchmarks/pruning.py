"""What pruning saves and costs: a real search with ASHA and without, and many replayed on the recorded curves."""

import statistics
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.curves import SEEDS, SET_C, STEPS
from benchmarks.search import read_tables
from benchmarks.sweeping import MNIST, run_sweep, spec_in_new_root
from benchmarks.timing import Row
from sweeps.results.intervals import estimate
from sweeps.results.standings import standings
from sweeps.search.pruning import Rungs

TRIALS = 24
REPLAYS = 1000


def _search(**pruning: object) -> tuple[float, int, float]:
    """A real search's seconds, its steps and its winner's score. Its points are the same at every call."""
    base = MNIST | {"steps": 2000, "compile": "never"}
    with spec_in_new_root(base=base, trials=TRIALS, sampler="random", finalists=1, **pruning) as path:
        began = time.monotonic()
        record = run_sweep(path)
        seconds = time.monotonic() - began
    steps = sum(trial.step for trial in record.trials.values())
    return seconds, steps, standings(record).champion.winner.latest("val/zero_shot_f1")


def in_a_sweep() -> Iterator[Row]:
    seconds, steps, score = _search()
    all_seconds, all_steps, best = _search(asha=None)
    detail = f"{seconds:.0f} s against {all_seconds:.0f}; {1 - steps / all_steps:.0%} fewer steps; "
    detail += f"the winner's F1 is {score:.3f} against {best:.3f}"
    what = f"wall time that pruning saves in a sweep of {TRIALS} trials"
    yield Row(what, "", f"{1 - seconds / all_seconds:.0%}", detail)


def _last_step(rungs: Rungs, trial: int, curve: np.ndarray) -> int:
    for step, score in zip(STEPS, curve, strict=True):
        if rungs.prunes(trial, step, score):
            return step
    return STEPS[-1]


def replay(table: np.ndarray, random: np.random.Generator) -> tuple[float, float]:
    """The share of steps saved, and how much lower the winner scores on the seeds that the search did not use."""
    points = random.permutation(table.reshape(-1, SEEDS, len(STEPS)))[:TRIALS]
    seed = random.integers(SEEDS)
    curves = points[:, seed]
    fresh = np.delete(points[:, :, -1], seed, axis=1).mean(axis=1)
    rungs = Rungs(list(STEPS[:-1]), reduction_factor=2, maximise=True)
    stops = np.array([_last_step(rungs, trial, curve) for trial, curve in enumerate(curves)])
    winner = np.where(stops == STEPS[-1], curves[:, -1], -np.inf).argmax()
    winner_without_pruning = curves[:, -1].argmax()
    return 1 - stops.mean() / STEPS[-1], fresh[winner_without_pruning] - fresh[winner]


def replayed() -> Iterator[Row]:
    tables = read_tables()
    random = np.random.default_rng(0)
    groups = {"the search's six tables": [name for name in tables if name not in SET_C], "set c": list(SET_C)}
    for what, names in groups.items():
        found = {name: [replay(tables[name], random) for _ in range(REPLAYS)] for name in names}
        saved, lost = np.mean(list(found.values()), axis=0).T
        worst = max(statistics.fmean(loss for _, loss in own) for own in found.values())
        detail = f"the winner's F1 on fresh seeds falls by {estimate(lost.tolist())}"
        if len(names) > 1:
            detail += f", and by {worst:.3f} on the worst table"
        yield Row(f"steps that pruning saves, on {what}", "", f"{saved.mean():.0%}", detail)
