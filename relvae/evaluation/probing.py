"""A run's predictor, and its `probe_` metrics beside those of its references."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs
from relvae.metrics import HIGH, LEAD, LEAD_MARGIN, LOW, MAJORITY, REFERENCE, Metrics, built_in, on_split
from relvae.prediction import calibration, folded, layers, limits, resampling, scores
from relvae.prediction.guessing import guesses
from relvae.prediction.kinds import Predictions
from relvae.prediction.predictor import Predictor
from relvae.prediction.probes import Probes, fit_probes
from relvae.prediction.scaling import Scaling, column_weights, scaling_of
from relvae.prediction.usual import fit_usual

MAX_PIXEL_VALUES = 3 * 32 * 32  # The reference reads larger images scaled down to about this.

Codes = Mapping[str, np.ndarray]  # One replica's codes of the training and the validation images.


class FittedPredictor(NamedTuple):
    """A predictor, and predictions for the validation images, none of which has seen its own image's label."""

    predictor: Predictor
    on_val: Predictions


def fit(config: RunConfig, dataset: Dataset, codes: Codes, fold_codes: Sequence[Codes]) -> FittedPredictor | None:
    """The predictor on one replica's codes, and on those of its folds. None if the data has nothing to predict."""
    if not scores.has_targets(dataset):
        return None
    fitted = _fit_targets(config, dataset, codes, fold_codes)
    predictor = limits.with_interval(fitted.predictor, dataset, fitted.on_val)
    predictor.familiarity = limits.familiarity(dataset, codes["train"])
    return fitted._replace(predictor=predictor)


def _fit_targets(config: RunConfig, dataset: Dataset, codes: Codes, fold_codes: Sequence[Codes]) -> FittedPredictor:
    if not dataset.is_cross_validated:
        sources = [fit_probes(dataset, {name: Features(values) for name, values in codes.items()})]
        if _has_features(dataset):
            sources.append(_input_probes(config, dataset))
        return _calibrated(dataset, sources, _rows(dataset, "val", codes["val"]))

    by_fold = []
    for fold, its_codes in zip(dataset.folds, fold_codes, strict=True):
        fit_of_fold = _from_training_images(config, fold, its_codes["train"])
        by_fold.append(fit_of_fold.values(_rows(fold, "val", its_codes["val"])))
    sharpness, on_val = folded.calibrate(dataset, by_fold)
    return FittedPredictor(_from_training_images(config, dataset, codes["train"]).predictor(sharpness), on_val)


def predict(fitted: FittedPredictor, dataset: Dataset, split: str, codes: Tensor) -> Predictions:
    if split == "val":
        return fitted.on_val
    return fitted.predictor.predict([torch.from_numpy(_rows(dataset, split, codes.cpu().numpy()))])


def _has_features(dataset: Dataset) -> bool:
    return isinstance(dataset.splits["train"].inputs, Features)


def _rows(dataset: Dataset, split: str, codes: np.ndarray) -> np.ndarray:
    """What the predictor reads: the codes and, if they came from features, those beside them."""
    return np.hstack([codes, dataset.splits[split].images]) if _has_features(dataset) else codes


def _calibrated(dataset: Dataset, sources: Sequence[Probes], val_rows: np.ndarray) -> FittedPredictor:
    fitted = calibration.calibrate(dataset, sources)
    assert fitted
    return FittedPredictor(fitted.predictor, fitted.cross_fitted([torch.from_numpy(val_rows)]))


def _from_training_images(config: RunConfig, dataset: Dataset, codes: np.ndarray) -> folded.Uncalibrated:
    """The predictor of a fold or of the last fit, before its calibration."""
    coded = Features(codes)
    if not _has_features(dataset):
        return folded.blend(dataset, [folded.fit_inputs(dataset, coded, Scaling.uniform(coded))])

    weight = layers.early_weight(config, dataset)
    guessed = guesses(dataset, weight) if config.guess_labels else None
    of_codes = folded.fit_inputs(dataset, coded, Scaling.uniform(coded), guessed and guessed.without_probes())
    of_features = _feature_fits(dataset, weight, config.guess_labels)
    return folded.blend(dataset, [of_codes, of_features])


def _feature_fits(dataset: Dataset, weight: float | None, with_guesses: bool) -> folded.InputFits:
    def fit_inputs() -> folded.InputFits:
        guessed = guesses(dataset, weight) if with_guesses else None
        return folded.fit_inputs(dataset, dataset.splits["train"].inputs, scaling_of(dataset, weight), guessed)

    return dataset.remembered(("feature fits", weight, with_guesses), fit_inputs)


def _input_probes(config: RunConfig, dataset: Dataset) -> Probes:
    """The probes on the VAE's inputs, among which the validation labels choose."""
    weight = layers.early_weight(config, dataset)

    def fit_all() -> Probes:
        inputs = {name: dataset.splits[name].inputs for name in ("train", "val")}
        return fit_probes(dataset, inputs, column_weights(dataset, weight))

    return dataset.remembered(("probes", weight), fit_all)


def beside_references(config: RunConfig, dataset: Dataset, split: str, ours: Predictions) -> Metrics:
    """Each score's 95% interval, the trivial score, the plain probe's, and our lead over that with its margin."""
    rivals = dataset.remembered(("rivals", config.early_weight), lambda: _rivals(config, _small_enough(dataset)))
    metrics = on_split(MAJORITY, scores.score(scores.trivial_predictions(dataset, split), dataset, split))
    our_scores = scores.score(ours, dataset, split)
    for name, score in our_scores.items():
        metric = scores.probe_metrics(dataset)[name]
        theirs = _strongest(rivals, dataset, name)[split]
        reference = metric.of(theirs, dataset, split)
        ends = resampling.interval(metric, dataset, split, ours)
        lead = resampling.lead_interval(metric, dataset, split, ours, theirs)
        metrics |= {
            f"{LOW}/{name}": min(ends.low, score),
            f"{HIGH}/{name}": max(ends.high, score),
            f"{REFERENCE}/{name}": reference,
            f"{LEAD}/{name}": score - reference,
            f"{LEAD_MARGIN}/{name}": (lead.high - lead.low) / 2,
        }
    return metrics


Rival = dict[str, Predictions]  # A simple method's predictions, by split.


def _strongest(rivals: Sequence[Rival], dataset: Dataset, name: str) -> Rival:
    """The rival with the best validation score."""
    metric = scores.probe_metrics(dataset)[name]
    about = built_in(name)
    sign = 1 if about is None or about.maximise else -1
    scored = [rival for rival in rivals if metric.is_in(rival["val"])]
    return max(scored, key=lambda rival: sign * metric.of(rival["val"], dataset, "val"), default=rivals[0])


def _rivals(config: RunConfig, dataset: Dataset) -> list[Rival]:
    """What one gets without relvae: the same probe on the VAE's inputs and, on features, the usual one."""

    def plain(data: Dataset) -> folded.InputFits:
        return _feature_fits(data, layers.early_weight(config, data), with_guesses=False)

    if dataset.is_cross_validated:
        rivals = [_rival(dataset, plain)]
    else:
        rows = dataset.splits["val"].inputs.take(np.arange(len(dataset.splits["val"].labels))).flatten(1).numpy()
        rivals = [_with_test(dataset, _calibrated(dataset, [_input_probes(config, dataset)], rows))]
    return [*rivals, _rival(dataset, fit_usual)] if _has_features(dataset) else rivals


def _rival(dataset: Dataset, fit_inputs: Callable[[Dataset], folded.InputFits]) -> Rival:
    """A probe that is fitted on training images alone: on each fold's, or else on the dataset's."""
    by_fold = []
    for fold in dataset.folds if dataset.is_cross_validated else [dataset]:
        val = fold.splits["val"]
        rows = val.inputs.take(np.arange(len(val.labels))).flatten(1).numpy()
        by_fold.append(folded.blend(fold, [fit_inputs(fold)]).values(rows))
    sharpness, on_val = folded.calibrate(dataset, by_fold)
    if "test" not in dataset.splits:
        return {"val": on_val}
    predictor = folded.blend(dataset, [fit_inputs(dataset)]).predictor(sharpness)
    return _with_test(dataset, FittedPredictor(predictor, on_val))


def _with_test(dataset: Dataset, fitted: FittedPredictor) -> Rival:
    rival = {"val": fitted.on_val}
    if "test" in dataset.splits:
        rival["test"] = fitted.predictor.predict(dataset.splits["test"].inputs.chunks())
    return rival


def _small_enough(dataset: Dataset) -> Dataset:
    """The dataset, with its pixels scaled down if there are too many for a probe."""
    excess = math.prod(dataset.shape) / MAX_PIXEL_VALUES
    if _has_features(dataset) or excess <= 1:
        return dataset
    height, width = (max(1, round(side / math.sqrt(excess))) for side in dataset.shape[1:])

    def scaled_down(inputs: Inputs) -> Inputs:
        parts = [adaptive_avg_pool2d(chunk, (height, width)) for chunk in inputs.chunks()]
        return type(inputs)(255 * torch.cat(parts).numpy())

    splits = {name: replace(split, inputs=scaled_down(split.inputs)) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, folds=tuple(map(_small_enough, dataset.folds)))
