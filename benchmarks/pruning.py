"""What pruning saves and costs: random searches on the recorded curves, replayed with ASHA and without."""

import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks.curves import SEEDS, SET_C, STEPS
from benchmarks.search import read_tables
from benchmarks.timing import Row
from sweeps.results.intervals import estimate
from sweeps.search.pruning import Rungs

TRIALS, REPLAYS = 24, 1000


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


def cost() -> Iterator[Row]:
    tables, random = read_tables(), np.random.default_rng(0)
    for what, names in (("the search's six tables", [name for name in tables if name not in SET_C]), ("set c", SET_C)):
        found = {name: [replay(tables[name], random) for _ in range(REPLAYS)] for name in names}
        saved, lost = np.mean(list(found.values()), axis=0).T
        worst = max(statistics.fmean(loss for _, loss in own) for own in found.values())
        detail = f"the winner's F1 on fresh seeds falls by {estimate(lost.tolist())}"
        detail += f", and by {worst:.3f} on the worst table" if len(names) > 1 else ""
        yield Row(f"steps that pruning saves, on {what}", "", f"{saved.mean():.0%}", detail)
