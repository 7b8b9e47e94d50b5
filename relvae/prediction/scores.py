"""The metrics of predictions, the trivial answers to set them beside, and how sure a lead over a reference is."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset
from relvae.metrics import Metrics, metric_part
from relvae.prediction.predictor import Output, Predictions, Role
from relvae.prediction.targets import targets_of

RESAMPLES, FEWEST_RESAMPLES = 1000, 200
RESAMPLED_IMAGES = 500_000  # A large split gets fewer resamples, for about this many images in all.
COVERAGE = 0.95

# Of the answers (N,), the true values (N,), and how often each sample has each image (samples, N). Gives (samples,).
Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def accuracy(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _mean(said == true, counts)


def balanced_accuracy(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean recall of the classes that occur."""
    sizes, hits = _by_value(true, counts)[0], _by_value(true, counts * (said == true))[0]
    return _ratio(hits, sizes).sum(axis=1) / (sizes > 0).sum(axis=1)


def kappa(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Cohen's, with quadratic weights. One answer for all scores 0."""
    gap = _mean(said - true, counts)
    by_chance = _covariance(said, said, counts) + _covariance(true, true, counts) + gap * gap
    return _ratio(2 * _covariance(said, true, counts), by_chance)


def spearman(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One answer for all scores 0."""
    a, b = _ranks(said, counts), _ranks(true, counts)
    return _ratio(_mean(a * b, counts), np.sqrt(_mean(a * a, counts) * _mean(b * b, counts)))


def mean_error(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _mean(np.abs(said - true), counts)


def r_squared(said: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    variance = _covariance(true, true, counts)
    return _ratio(variance - _mean((said - true) ** 2, counts), variance)


def _mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.vecdot(counts, values) / counts.sum(axis=1)


def _covariance(a: np.ndarray, b: np.ndarray, counts: np.ndarray) -> np.ndarray:
    a, b = a - a[0], b - b[0]  # So that large values keep their precision, and constant ones give exactly 0.
    return _mean(a * b, counts) - _mean(a, counts) * _mean(b, counts)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)


def _by_value(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each sample has each distinct value, lowest first, and each image's place among those values."""
    order, (_, places, sizes) = values.argsort(), np.unique(values, return_inverse=True, return_counts=True)
    return np.add.reduceat(counts[:, order], sizes.cumsum() - sizes, axis=1), places


def _ranks(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each image's rank in each sample, less their mean. Equal values share one."""
    sizes, places = _by_value(values, counts)
    return (sizes.cumsum(axis=1) - (sizes + sizes.sum(axis=1, keepdims=True)) / 2)[:, places]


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

    scored = [split for split in dataset.splits if split != "train"]
    return {
        name: metric
        for name, metric in _all_metrics(dataset)
        if all(varies(metric.truth(dataset, split)) for split in scored)
    }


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
        once = np.ones((1, is_known.sum()))
        scores[name] = metric.measure(metric.answers(predictions)[is_known], true[is_known], once).item()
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
    is_known = ~np.isnan(true := metric.truth(dataset, split))
    units = np.arange(is_known.sum()) if groups is None else np.unique(groups[is_known], return_inverse=True)[1]
    resamples = min(RESAMPLES, max(FEWEST_RESAMPLES, RESAMPLED_IMAGES // len(units)))
    counts = _bootstrap(int(units.max()) + 1, resamples)[:, units]
    whole, *resampled = np.subtract(
        *(metric.measure(metric.answers(side)[is_known], true[is_known], counts) for side in (ours, reference))
    )
    low, high = np.quantile(resampled, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return Lead(float(whole), float(low), float(high))


@lru_cache(maxsize=1)
def _bootstrap(units: int, resamples: int) -> np.ndarray:
    """How often each sample has each unit. The first sample is the split itself."""
    drawn = np.random.RandomState(0).randint(units, size=(resamples, units))
    return np.array([np.ones(units), *(np.bincount(sample, minlength=units) for sample in drawn)])
