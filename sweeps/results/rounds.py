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
from sweeps.results.intervals import NEGLIGIBLE
from sweeps.results.standings import Standing, standings

IN_THE_TREND = 3


class RoundScore(NamedTuple):
    """The score of a round's champion. `labels` counts its training labels and judged pairs."""

    labels: int
    score: float
    reference: float | None


class LearningCurve(NamedTuple):
    """The rounds, fewest labels first, and the split that all their scores are from."""

    rounds: list[RoundScore]
    split: str


def so_far(record: Record) -> LearningCurve | None:
    """The rounds up to this one, if there are two. One that was deleted, or has another objective, is left out."""
    objective = record.manifest.spec.objective
    if not record.manifest.earlier_rounds:
        return None
    records = []
    for name in record.manifest.earlier_rounds:
        with suppress(InputError):
            records.append(Record.read(find_sweep(record.folder.parent, name)))
    champions: dict[int, Standing] = {}
    for each in (*records, record):
        if each.manifest.spec.objective != objective:
            continue
        best = standings(each).champion
        if best and each.manifest.training_labels.get(best.cell.name):
            champions[each.manifest.training_labels[best.cell.name]] = best
    if len(champions) < 2:
        return None
    split = "test" if all(best.values(objective.test) for best in champions.values()) else "val"

    def score(best: Standing, name: str) -> float | None:
        if split == "val":
            return best.ranked[0].metrics.get(f"val/{name}")
        confirmed = best.confirmed(f"test/{name}")
        return confirmed.mean if confirmed else None

    rounds = []
    for labels, best in sorted(champions.items()):
        ours = score(best, objective.metric)
        if ours is not None:
            rounds.append(RoundScore(labels, ours, score(best, f"{REFERENCE}/{objective.metric}")))
    return LearningCurve(rounds, split)


def more_labels(record: Record, curve: LearningCurve) -> Answer:
    """The answer from a line through the last rounds, since a score tends to gain alike with each doubling."""
    objective = record.manifest.spec.objective
    last = curve.rounds[-IN_THE_TREND:]
    trend = statistics.linear_regression([math.log2(one.labels) for one in last], [one.score for one in last])
    evidence = [
        f"{curve.split}/{objective.metric} was {one.score:.3f} with {one.labels:,} labels"
        + ("." if one.reference is None else f", and the plain probe {one.reference:.3f}.")
        for one in reversed(curve.rounds)
    ]
    basis = f"by the trend of the last {len(last)} rounds, which is a rough guide"
    gain = objective.merit(trend.slope)
    if gain > NEGLIGIBLE:
        change = "add" if objective.maximise else "take off"
        return Answer(f"Probably: twice the labels would {change} about {gain:.3f}, {basis}.", evidence)
    return Answer(f"Probably not: the score has levelled off, {basis}.", evidence)
