"""The metrics of predictions, the trivial answers to set them beside, and how sure a lead over a reference is."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from relvae.data.datasets import Dataset
from relvae.metrics import Metrics, metric_part
from relvae.prediction.predictor import Output, Predictions, Role
from relvae.prediction.targets import targets_of

RESAMPLES = 1000
COVERAGE = 0.95

Measure = Callable[[np.ndarray, np.ndarray], float]  # Of the answers and the true values.


def accuracy(said: np.ndarray, true: np.ndarray) -> float:
    return float(np.mean(said == true))


def balanced_accuracy(said: np.ndarray, true: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    sizes, hits = np.bincount(true.astype(int)), np.bincount(true.astype(int), weights=said == true)
    return float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))


def kappa(said: np.ndarray, true: np.ndarray) -> float:
    """Cohen's, with quadratic weights. One answer for all scores 0."""
    by_chance = said.var() + true.var() + (said.mean() - true.mean()) ** 2
    return float(1 - np.mean((said - true) ** 2) / by_chance) if said.var() else 0.0


def spearman(said: np.ndarray, true: np.ndarray) -> float:
    """One answer for all scores 0."""
    return float(np.corrcoef(rankdata(said), rankdata(true))[0, 1]) if np.ptp(said) and np.ptp(true) else 0.0


def mean_error(said: np.ndarray, true: np.ndarray) -> float:
    return float(np.mean(np.abs(said - true)))


def r_squared(said: np.ndarray, true: np.ndarray) -> float:
    return float(1 - np.mean((said - true) ** 2) / true.var()) if true.var() else 0.0


class Scored(NamedTuple):
    """A metric: the measure of one output's answers."""

    output: Output
    measure: Measure

    def answers(self, predictions: Predictions) -> np.ndarray:
        values = predictions[self.output]
        return values.argmax(axis=1) if self.output.levels else values.astype(np.float64)

    def truth(self, dataset: Dataset, split: str) -> np.ndarray:
        """Each image's value, or NaN."""
        return dataset.splits[split].values(
            dataset.factor(self.output.name) if self.output.role is Role.FACTOR else None
        )


class Lead(NamedTuple):
    """How much higher a metric is than the reference's, with the ends of a 95% interval."""

    difference: float
    low: float
    high: float


def probe_metrics(dataset: Dataset) -> dict[str, Scored]:
    """By name, the metrics that this dataset can give: those whose true values vary in `val` and in `test`."""

    def varies(values: np.ndarray) -> bool:
        return len(np.unique(values[~np.isnan(values)])) > 1

    metrics = dict(_all_metrics(dataset))
    return {name: one for name, one in metrics.items() if all(varies(one.truth(dataset, s)) for s in ("val", "test"))}


def _all_metrics(dataset: Dataset) -> Iterator[tuple[str, Scored]]:
    for target in targets_of(dataset):
        for output in filter(None, (target.classes, target.number)):
            if output.role is Role.FACTOR:
                name, measure = ("probe_accuracy", accuracy) if output.levels else ("probe_r2", r_squared)
                yield f"{name}/{metric_part(output.name)}", Scored(output, measure)
            elif output.role is Role.LABEL:
                yield "probe_accuracy", Scored(output, accuracy)
                yield "probe_balanced_accuracy", Scored(output, balanced_accuracy)
                if dataset.ordered:
                    yield "probe_kappa", Scored(output, kappa)
                    yield "probe_mae", Scored(output, mean_error)
            elif dataset.ordered:
                yield "probe_spearman", Scored(output, spearman)


def score(predictions: Predictions, dataset: Dataset, split: str) -> Metrics:
    """Each of `probe_metrics`, of predictions for all the split's images."""
    scores = {}
    for name, metric in probe_metrics(dataset).items():
        is_known = ~np.isnan(true := metric.truth(dataset, split))
        scores[name] = metric.measure(metric.answers(predictions)[is_known], true[is_known])
    return scores


def trivial_predictions(dataset: Dataset, split: str) -> Predictions:
    """For each image the same: the training labels' shares, whose likeliest is the majority class, or their mean."""
    count, predictions = len(dataset.splits[split].labels), {}
    for target in targets_of(dataset):
        values = target.train.values
        if target.classes:
            shares = np.bincount(values.astype(int), minlength=target.classes.width) / len(values)
            predictions[target.classes] = np.tile(shares, (count, 1))
        if target.number:
            predictions[target.number] = np.full(count, target.mean)
    return predictions


def lead_over(reference: Predictions, ours: Predictions, dataset: Dataset, split: str, name: str) -> Lead:
    """A paired bootstrap over the split's images or, if it has groups, over those."""
    metric, groups = probe_metrics(dataset)[name], dataset.splits[split].groups
    true, our_answers, their_answers = metric.truth(dataset, split), metric.answers(ours), metric.answers(reference)
    images = np.flatnonzero(~np.isnan(true))
    units = np.unique(images if groups is None else groups[images], return_inverse=True)[1]

    def difference(drawn: np.ndarray) -> float:
        return metric.measure(our_answers[drawn], true[drawn]) - metric.measure(their_answers[drawn], true[drawn])

    random, count = np.random.RandomState(0), units.max() + 1
    repeats = (np.bincount(random.randint(count, size=count), minlength=count) for _ in range(RESAMPLES))
    differences = [difference(images.repeat(times[units])) for times in repeats]
    low, high = np.quantile(differences, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return Lead(difference(images), float(low), float(high))
