"""The metrics of predictions, and the trivial answers to set them beside."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset
from relvae.metrics import Metrics, family, metric_part
from relvae.prediction.kinds import OF_PROBABILITIES, ORDER, Output, OutputKind, Predictions
from relvae.prediction.measures import Measure
from relvae.prediction.targets import targets_of, true_values


class Scored(NamedTuple):
    """A metric: the mean of a measure over some outputs. Only a mean over tags has more than one."""

    outputs: tuple[Output, ...]
    measure: Measure

    def is_in(self, predictions: Predictions) -> bool:
        return all(output in predictions for output in self.outputs)

    def answers(self, predictions: Predictions) -> np.ndarray:
        """As (images, outputs)."""
        return np.stack([self._answers(output, predictions[output]) for output in self.outputs], axis=1)

    def _answers(self, output: Output, values: np.ndarray) -> np.ndarray:
        if self.measure in OF_PROBABILITIES:
            return values[:, 1].astype(np.float64)
        return values.argmax(axis=1) if output.levels else values.astype(np.float64)

    def truth(self, dataset: Dataset, split: str) -> np.ndarray:
        """Each image's values, or NaN, as (images, outputs)."""
        return np.stack([true_values(output, dataset, split) for output in self.outputs], axis=1)

    def measured(self, answers: np.ndarray, truth: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The score of each sample, given how often it has each image. It is NaN if the sample cannot be scored."""
        scores = []
        for its_answers, its_truth in zip(answers.T, truth.T, strict=True):
            is_known = ~np.isnan(its_truth)
            scores.append(self.measure(its_answers[is_known], its_truth[is_known], counts[:, is_known]))
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(np.nanmean(scores, axis=0))

    def of(self, predictions: Predictions, dataset: Dataset, split: str) -> float:
        """The score of predictions for all the split's images."""
        truth = self.truth(dataset, split)
        return float(self.measured(self.answers(predictions), truth, np.ones((1, len(truth)))).item())


def has_targets(dataset: Dataset) -> bool:
    return bool(targets_of(dataset))


def probe_metrics(dataset: Dataset) -> dict[str, Scored]:
    """By name, the metrics that this dataset can give: those whose true values vary in each split that is scored."""
    return dataset.remembered("probe metrics", lambda: _usable_metrics(dataset))


def _usable_metrics(dataset: Dataset) -> dict[str, Scored]:
    def varies(values: np.ndarray) -> bool:
        return len(np.unique(values[~np.isnan(values)])) > 1

    metrics = dict(_own_metrics(dataset))
    for split in dataset.scored_splits:
        metrics = {name: metric for name, metric in metrics.items() if varies(metric.truth(dataset, split))}
    for fold in dataset.folds:
        in_fold = dict(_own_metrics(fold))
        metrics = {name: metric for name, metric in metrics.items() if name in in_fold}

    averaged = {target.classes for target in targets_of(dataset) if target.kind.has_mean}
    parts: dict[tuple[str, Measure], list[Output]] = defaultdict(list)
    for name, metric in metrics.items():
        parts[family(name), metric.measure] += [output for output in metric.outputs if output in averaged]
    return {name: Scored(tuple(outputs), measure) for (name, measure), outputs in parts.items() if outputs} | metrics


def _own_metrics(dataset: Dataset) -> Iterator[tuple[str, Scored]]:
    """Those of each target by itself."""
    for target in targets_of(dataset):
        for output in filter(None, (target.classes, target.number)):
            kind = ORDER if output.kind is OutputKind.SCORE else target.kind
            if kind is ORDER and not dataset.ordered:
                continue
            suffix = f"/{metric_part(output.name)}" if output.kind in (OutputKind.FACTOR, OutputKind.TAG) else ""
            for name, measure in kind.metrics.items():
                yield name + suffix, Scored((output,), measure)


def score(predictions: Predictions, dataset: Dataset, split: str) -> Metrics:
    """Each of `probe_metrics`, of predictions for all the split's images."""
    metrics = probe_metrics(dataset).items()
    return {name: metric.of(predictions, dataset, split) for name, metric in metrics if metric.is_in(predictions)}


def trivial_predictions(dataset: Dataset, split: str) -> Predictions:
    """For each image the same: the training labels' shares, whose likeliest is the majority class, or their mean."""
    count = len(dataset.splits[split].labels)
    predictions = {}
    for target in targets_of(dataset):
        values = target.train.values
        if target.classes:
            shares = np.bincount(values.astype(int), minlength=target.classes.width) / len(values)
            predictions[target.classes] = np.tile(shares, (count, 1))
        if target.number:
            predictions[target.number] = np.full(count, target.mean)
    return predictions
