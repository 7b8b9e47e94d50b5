"""How sure a predictor's score is, by a bootstrap over a split's images or, if it has groups, over those."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset
from relvae.prediction.kinds import OutputKind, Predictions
from relvae.prediction.scores import Scored

RESAMPLES = 1000
FEWEST_RESAMPLES = 200
RESAMPLED_IMAGES = 500_000  # A large split gets fewer resamples, for about this many images in all.
CHOICE_RESAMPLES = 300  # For correcting a sweep's best score.
COVERAGE = 0.95


class Interval(NamedTuple):
    """The ends of a 95% interval."""

    low: float
    high: float


class _Cases(NamedTuple):
    """The images that have a true value: each one's unit of resampling, its values, and one or two answers to each."""

    units: np.ndarray
    truth: np.ndarray
    answers: list[np.ndarray]

    @classmethod
    def of(cls, metric: Scored, dataset: Dataset, split: str, *predictions: Predictions) -> "_Cases":
        truth = metric.truth(dataset, split)
        is_known = ~np.isnan(truth).all(axis=1)
        groups = dataset.splits[split].groups
        units = np.arange(is_known.sum())
        if groups is not None:
            _, units = np.unique(groups[is_known], return_inverse=True)
        return cls(units, truth[is_known], [metric.answers(one)[is_known] for one in predictions])

    def with_a_hit_and_a_miss(self) -> "_Cases":
        """Two made-up cases more, as in Agresti and Coull's interval: few images without a mistake prove little.

        If there are two answers, each is right in the case in which the other is wrong.
        """
        levels, sizes = np.unique(self.truth, return_counts=True)
        right, wrong = levels[np.argsort(-sizes, kind="stable")[:2]]
        made_up = ([right, wrong], [wrong, right])
        return _Cases(
            np.append(self.units, self.units.max() + np.array([1, 2])),
            np.append(self.truth, [right, right])[:, None],
            [np.append(answers, more)[:, None] for answers, more in zip(self.answers, made_up, strict=False)],
        )

    def counts(self, resamples: int) -> np.ndarray:
        """How often each resample has each case."""
        return _bootstrap(int(self.units.max()) + 1, resamples)[:, self.units]


def interval(metric: Scored, dataset: Dataset, split: str, ours: Predictions) -> Interval:
    (scores,) = _resampled_scores(metric, _Cases.of(metric, dataset, split, ours))
    return _ends(scores)


def lead_interval(metric: Scored, dataset: Dataset, split: str, ours: Predictions, theirs: Predictions) -> Interval:
    """Of our score less theirs, on the same resamples."""
    our_scores, their_scores = _resampled_scores(metric, _Cases.of(metric, dataset, split, ours, theirs))
    return _ends(our_scores - their_scores)


def in_and_out_of_bag(metric: Scored, dataset: Dataset, predictions: Predictions) -> np.ndarray:
    """The score on each resample of the validation images, and on the images that it left out: (2, resamples).

    The resamples are the same for every run on this data. So a sweep can repeat its choice of the best run on each,
    and score that choice on images that had no part in it (Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    cases = _Cases.of(metric, dataset, "val", predictions)
    counts = cases.counts(CHOICE_RESAMPLES)
    counts = counts[(counts == 0).any(axis=1)]
    in_bag = metric.measured(cases.answers[0], cases.truth, counts)
    out_of_bag = metric.measured(cases.answers[0], cases.truth, (counts == 0).astype(float))
    scores = np.stack([in_bag, out_of_bag])
    return scores[:, np.isfinite(scores).all(axis=0)]


def _resampled_scores(metric: Scored, cases: _Cases) -> list[np.ndarray]:
    output = metric.outputs[0]
    if output.levels and output.kind is not OutputKind.TAG:
        cases = cases.with_a_hit_and_a_miss()
    resamples = int(np.clip(RESAMPLED_IMAGES // len(cases.units), FEWEST_RESAMPLES, RESAMPLES))
    counts = cases.counts(resamples)
    return [metric.measured(answers, cases.truth, counts) for answers in cases.answers]


def _ends(scores: np.ndarray) -> Interval:
    low, high = np.nanquantile(scores, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return Interval(float(low), float(high))


@lru_cache(maxsize=4)
def _bootstrap(units: int, resamples: int) -> np.ndarray:
    """How often each resample has each unit."""
    drawn = np.random.RandomState(0).randint(units, size=(resamples, units))
    return np.array([np.bincount(sample, minlength=units) for sample in drawn], dtype=float)
