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

TRIALS, REPLAYS = 24, 1000


def in_a_sweep() -> Iterator[Row]:
    """Both searches draw the same points, so only the pruning differs."""
    spec, sides = {"base": MNIST | {"steps": 2000, "compile": "never"}, "trials": TRIALS, "sampler": "random"}, []
    for pruning in ({}, {"asha": None}):
        with spec_in_new_root(**spec, finalists=1, **pruning) as path:
            began = time.monotonic()
            record = run_sweep(path)
            score = standings(record).champion.winner.latest("val/zero_shot_f1")
            sides.append((time.monotonic() - began, sum(trial.step for trial in record.trials.values()), score))
    (seconds, steps, score), (all_seconds, all_steps, best) = sides
    detail = f"{seconds:.0f} s against {all_seconds:.0f}; {1 - steps / all_steps:.0%} fewer steps; "
    detail += f"the winner's F1 is {score:.3f} against {best:.3f}"
    yield Row(
        f"wall time that pruning saves in a sweep of {TRIALS} trials", "", f"{1 - seconds / all_seconds:.0%}", detail
    )


def replay(table: np.ndarray, random: np.random.Generator) -> tuple[float, float]:
    """The share of steps saved, and how much lower the winner scores on the seeds that the search did not use."""
    points, seed = random.permutation(table.reshape(-1, SEEDS, len(STEPS)))[:TRIALS], random.integers(SEEDS)
    curves, fresh = points[:, seed], np.delete(points[:, :, -1], seed, axis=1).mean(axis=1)
    rungs = Rungs(list(STEPS[:-1]), reduction_factor=2, maximise=True)
    stops = np.array(
        [
            next((step for step, score in zip(STEPS, curve, strict=True) if rungs.prunes(n, step, score)), STEPS[-1])
            for n, curve in enumerate(curves)
        ]
    )
    winner = np.where(stops == STEPS[-1], curves[:, -1], -np.inf).argmax()
    return 1 - stops.mean() / STEPS[-1], fresh[curves[:, -1].argmax()] - fresh[winner]


def replayed() -> Iterator[Row]:
    tables, random = read_tables(), np.random.default_rng(0)
    for what, names in (("the search's six tables", [name for name in tables if name not in SET_C]), ("set c", SET_C)):
        found = {name: [replay(tables[name], random) for _ in range(REPLAYS)] for name in names}
        saved, lost = np.mean(list(found.values()), axis=0).T
        worst = max(statistics.fmean(loss for _, loss in own) for own in found.values())
        detail = f"the winner's F1 on fresh seeds falls by {estimate(lost.tolist())}"
        detail += f", and by {worst:.3f} on the worst table" if len(names) > 1 else ""
        yield Row(f"steps that pruning saves, on {what}", "", f"{saved.mean():.0%}", detail)
