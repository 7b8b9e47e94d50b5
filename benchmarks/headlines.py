"""Trains each headline preset on one seed, and checks its test score against the figure in docs/results.md.

That page gives a mean over five seeds with its 95% interval. One more seed lies within √6 times that interval, 19 times
in 20. The seed here is the first of those five, so on like hardware it should lie well within.
"""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import joblib

import relvae

RESULTS = Path(__file__).parents[1] / "docs/results.md"
ROW = re.compile(r"^\| `([\w-]+)` \| `(\w+)`(?: on ([abc]))? \| (\d+) to \d+ \| \**([\d.]+) ± ([\d.]+)", re.MULTILINE)
SETS = {"a": [2, 5, 7], "b": [4, 5, 6], "c": [7, 8, 9]}
SEEDS, ROUNDING = 5, 0.0005


class Headline(NamedTuple):
    """A row of the page's first table. `digits` names the set that is held out, or is empty."""

    preset: str
    metric: str
    digits: str
    seed: int
    mean: float
    margin: float

    @property
    def tolerance(self) -> float:
        return (self.margin + ROUNDING) * math.sqrt(SEEDS + 1) + ROUNDING

    def admits(self, score: float) -> bool:
        return abs(score - self.mean) <= self.tolerance


def documented() -> Iterator[Headline]:
    for preset, metric, digits, seed, mean, margin in ROW.findall(RESULTS.read_text(encoding="utf-8")):
        yield Headline(preset, metric, digits, int(seed), float(mean), float(margin))


def retrained(headline: Headline) -> float:
    changes: dict[str, Any] = {"seed": headline.seed} | ({"held_out": SETS[headline.digits]} if headline.digits else {})
    return relvae.train(headline.preset, set=changes, device="cpu", progress=False).metrics[f"test/{headline.metric}"]


def main() -> None:
    headlines, misses = list(documented()), 0
    with ProcessPoolExecutor(joblib.cpu_count()) as pool:
        for headline, score in zip(headlines, pool.map(retrained, headlines), strict=True):
            misses += not headline.admits(score)
            print(
                f"{headline.preset} {headline.digits}: {score:.4f}, documented {headline.mean} ± "
                f"{headline.tolerance:.3f} for one seed: {'holds' if headline.admits(score) else 'MISSES'}",
                flush=True,
            )
    if misses:
        raise SystemExit(f"{misses} of {len(headlines)} figures in {RESULTS.name} did not hold.")


if __name__ == "__main__":
    main()
