"""Trains each headline preset on one seed, and checks its test score against the figure in docs/results.md.

That page gives a mean over five seeds with its 95% interval. One more seed lies within √6 times that interval, 19 times
in 20. The seed here is the first of those five, so on like hardware it should lie well within. However wide that
interval is, an F1 must also beat a model that always says "equal".

With RELVAE_PHOTOS, it also repeats the README's table of photographs, whose draws are fixed.
"""

import math
import os
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import joblib

import relvae
from benchmarks import label_budgets

RESULTS = Path(__file__).parents[1] / "docs/results.md"
ROW = re.compile(r"^\| `([\w-]+)` \| `(\w+)`(?: on ([abc]))? \| (\d+) to \d+ \| \**([\d.]+) ± ([\d.]+)", re.MULTILINE)
README = RESULTS.parents[1] / "README.md"
PHOTO_ROW = re.compile(r"^\| `([\w-]+)`[^|]*" + r"\| ([\d.]+) \([\d.]+\) " * len(label_budgets.BUDGETS), re.MULTILINE)
PHOTO_TOLERANCE = 0.01  # Another processor's rounding can tip a few guesses.
SETS = {"a": [2, 5, 7], "b": [4, 5, 6], "c": [7, 8, 9]}
SEEDS = 5
ROUNDING = 0.0005
# Half of the pairs are equal. So a model that ignores the images has an F1 of at most 2/3, up to sampling noise.
LEAST_F1 = 2 / 3 + 0.005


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

    @property
    def lowest(self) -> float:
        floor = LEAST_F1 if self.metric.endswith("_f1") else 0
        return max(self.mean - self.tolerance, floor)

    @property
    def highest(self) -> float:
        return self.mean + self.tolerance

    def admits(self, score: float) -> bool:
        return self.lowest <= score <= self.highest


def documented() -> Iterator[Headline]:
    for preset, metric, digits, seed, mean, margin in ROW.findall(RESULTS.read_text(encoding="utf-8")):
        yield Headline(preset, metric, digits, int(seed), float(mean), float(margin))


def retrained(headline: Headline) -> float:
    changes: dict[str, Any] = {"seed": headline.seed}
    if headline.digits:
        changes["held_out"] = SETS[headline.digits]
    model = relvae.train(headline.preset, set=changes, device="cpu", progress=False)
    return model.metrics[f"test/{headline.metric}"]


def documented_photographs() -> Iterator[tuple[str, int, float]]:
    """Each set and number of labels in the README, with its score."""
    for name, *scores in PHOTO_ROW.findall(README.read_text(encoding="utf-8")):
        for labels, score in zip(label_budgets.BUDGETS, scores, strict=True):
            yield name, labels, float(score)


def _misses_on_photographs() -> int:
    misses = 0
    for name, labels, stated in documented_photographs():
        score = label_budgets.mean_score(name, labels)
        holds = abs(score - stated) <= PHOTO_TOLERANCE
        misses += not holds
        print(f"{name}, {labels} labels: {score:.3f}, expected {stated}: {'holds' if holds else 'MISSES'}", flush=True)
    return misses


def main() -> None:
    headlines = list(documented())
    misses = 0
    with ProcessPoolExecutor(joblib.cpu_count()) as pool:
        for headline, score in zip(headlines, pool.map(retrained, headlines), strict=True):
            misses += not headline.admits(score)
            verdict = "holds" if headline.admits(score) else "MISSES"
            expected = f"{headline.lowest:.3f} to {headline.highest:.3f}"
            print(f"{headline.preset} {headline.digits}: {score:.4f}, expected {expected}: {verdict}", flush=True)
    if "RELVAE_PHOTOS" in os.environ:
        misses += _misses_on_photographs()
    else:
        print("The figures for photographs were not checked. Set RELVAE_PHOTOS, as docs/photographs.md says.")
    if misses:
        raise SystemExit(f"{misses} of the published figures did not hold.")


if __name__ == "__main__":
    main()
