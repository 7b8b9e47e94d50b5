"""A sweep beside its earlier rounds of labelling, and whether more labels are likely to pay."""

import math
import statistics
from contextlib import suppress
from typing import NamedTuple

from relvae.errors import InputError
from relvae.metrics import REFERENCE
from sweeps.record.journal import Record
from sweeps.record.manifest import find_sweep
from sweeps.results.advice import Answer
from sweeps.results.standings import Standing, standings
from sweeps.results.verdicts import NEGLIGIBLE

IN_THE_TREND = 3


class Round(NamedTuple):
    """A round's champion. `labels` counts its training labels and judged pairs."""

    labels: int
    score: float
    reference: float | None


class Rounds(NamedTuple):
    """The rounds, fewest labels first, and the split that all their scores are from."""

    rounds: list[Round]
    split: str


def so_far(record: Record) -> Rounds | None:
    """The rounds up to this one, if there are two. One that was deleted, or has another objective, is left out."""
    objective, records = record.manifest.spec.objective, []
    for name in record.manifest.earlier_rounds:
        with suppress(InputError):
            records.append(Record.read(find_sweep(record.folder.parent, name)))
    champions: dict[int, Standing] = {}
    for each in (*records, record) if records else ():
        best = standings(each).champion if each.manifest.spec.objective == objective else None
        if best and (labels := each.manifest.training_labels.get(best.cell.name)):
            champions[labels] = best
    if len(champions) < 2:
        return None
    split = "test" if all(best.values(objective.test) for best in champions.values()) else "val"

    def score(best: Standing, name: str) -> float | None:
        if split == "val":
            return best.ranked[0].metrics.get(f"val/{name}")
        return mean.mean if (mean := best.confirmed(f"test/{name}")) else None

    rounds = [
        Round(labels, ours, score(best, f"{REFERENCE}/{objective.metric}"))
        for labels, best in sorted(champions.items())
        if (ours := score(best, objective.metric)) is not None
    ]
    return Rounds(rounds, split)


def more_labels(record: Record, curve: Rounds) -> Answer:
    """The answer from a line through the last rounds, since a score tends to gain alike with each doubling."""
    objective, last = record.manifest.spec.objective, curve.rounds[-IN_THE_TREND:]
    trend = statistics.linear_regression([math.log2(one.labels) for one in last], [one.score for one in last])
    evidence = [
        f"{curve.split}/{objective.metric} was {one.score:.3f} with {one.labels:,} labels"
        + ("." if one.reference is None else f", and the plain probe {one.reference:.3f}.")
        for one in reversed(curve.rounds)
    ]
    basis = f"by the trend of the last {len(last)} rounds, which is a rough guide"
    if (gain := objective.merit(trend.slope)) > NEGLIGIBLE:
        change = "add" if objective.maximise else "take off"
        return Answer(f"Probably: twice the labels would {change} about {gain:.3f}, {basis}.", evidence)
    return Answer(f"Probably not: the score has levelled off, {basis}.", evidence)
