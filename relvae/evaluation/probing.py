"""A run's predictor, and its `probe_` metrics beside those of its references."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from relvae.config import EvaluationConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs
from relvae.metrics import LEAD, LEAD_MARGIN, MAJORITY, REFERENCE, Metrics, on_split
from relvae.prediction import scores
from relvae.prediction.calibration import Fitted, calibrate
from relvae.prediction.predictor import Predictions
from relvae.prediction.probes import Probes, fit_probes

MAX_PIXEL_VALUES = 3 * 32 * 32  # The reference reads larger images scaled down to about this.
REFERENCES_KEPT = 4


class _Reference(NamedTuple):
    """The same probe on the VAE's inputs, which is what one gets without relvae."""

    probes: Probes
    predictions: dict[str, Predictions]


_references: dict[object, _Reference] = {}  # They depend on the data alone, so a worker's trials share them.


def fit(config: EvaluationConfig, dataset: Dataset, codes: Mapping[str, np.ndarray]) -> Fitted | None:
    """The predictor on one replica's training and validation codes. None if the data has nothing to predict."""
    coded = {name: Features(values) for name, values in codes.items()}
    sources = [fit_probes(dataset, coded, plain=config.probe == "plain")]
    if _reads_features_too(config, dataset):
        sources.append(_reference(config, dataset).probes)
    return calibrate(dataset, sources)


def predict(fitted: Fitted, dataset: Dataset, split: str, codes: Tensor) -> Predictions:
    """A split's predictions. Each validation image gets those of a predictor that has not seen its label."""
    rows = codes.cpu()
    if fitted.predictor.width > rows.shape[1]:
        rows = torch.cat([rows, torch.cat(list(dataset.splits[split].inputs.chunks()))], dim=1)
    return _predicted(fitted, split, iter([rows]))


def beside_references(config: EvaluationConfig, dataset: Dataset, split: str, ours: Predictions) -> Metrics:
    """The references' scores and, on test images, our lead over the plain probe with half its 95% interval."""
    theirs = _reference(config, dataset).predictions[split]
    metrics = on_split(REFERENCE, scores.score(theirs, dataset, split))
    metrics |= on_split(MAJORITY, scores.score(scores.trivial_predictions(dataset, split), dataset, split))
    if split == "test":
        for name in scores.probe_metrics(dataset):
            lead = scores.lead_over(theirs, ours, dataset, split, name)
            metrics |= {f"{LEAD}/{name}": lead.difference, f"{LEAD_MARGIN}/{name}": (lead.high - lead.low) / 2}
    return metrics


def _reads_features_too(config: EvaluationConfig, dataset: Dataset) -> bool:
    """Whether the predictor weighs a probe on the codes against one on the features that they came from."""
    return config.probe == "tuned" and isinstance(dataset.splits["train"].inputs, Features)


def _predicted(fitted: Fitted, split: str, rows: Iterator[Tensor]) -> Predictions:
    return fitted.cross_fitted(rows) if split == "val" else fitted.predictor.predict(rows)


def _reference(config: EvaluationConfig, dataset: Dataset) -> _Reference:
    key = dataset.hash, dataset.ordered, config.probe
    if key not in _references:
        inputs = {name: _small_enough(split.inputs) for name, split in dataset.splits.items()}
        probes = fit_probes(dataset, inputs, plain=config.probe == "plain")
        fitted = calibrate(dataset, [probes])
        scored = [name for name in inputs if name != "train"]
        predictions = {name: _predicted(fitted, name, inputs[name].chunks()) for name in scored} if fitted else {}
        if len(_references) >= REFERENCES_KEPT:
            del _references[next(iter(_references))]
        _references[key] = _Reference(probes, predictions)
    return _references[key]


def _small_enough(inputs: Inputs) -> Inputs:
    if isinstance(inputs, Features) or (excess := math.prod(inputs.shape) / MAX_PIXEL_VALUES) <= 1:
        return inputs
    height, width = (max(1, round(side / math.sqrt(excess))) for side in inputs.shape[1:])
    size = height, width
    return Features(torch.cat([adaptive_avg_pool2d(chunk, size).flatten(1) for chunk in inputs.chunks()]).numpy())
