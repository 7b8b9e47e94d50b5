"""A finished model's scores on other data, such as a second site or a later batch."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relvae.backbones.extraction import OnThisMachine
from relvae.config.classes import find_class
from relvae.data.datasets import Dataset, Split
from relvae.engine.hardware import float_precision
from relvae.errors import InputError, notice
from relvae.evaluation import consistency, separation
from relvae.evaluation.intervals import Cases
from relvae.ingest.other_data import InputKind, OtherData, classes_of, open_other
from relvae.ingest.sources.npz import Arrays
from relvae.metrics import HIGH, IMAGES, LOW, Metrics
from relvae.models.trained import TrainedModel
from relvae.names import some
from relvae.prediction import resampling
from relvae.prediction.kinds import OutputKind, Predictions
from relvae.prediction.scores import probe_metrics
from relvae.progress import Progress


@torch.no_grad()
def evaluate_on(
    model: TrainedModel, changes: Mapping[str, Any], arrays: Arrays, seen: Collection[str] | None, progress: Progress
) -> Metrics:
    """The metrics on the data that `changes` name, or else on the `arrays`.

    `seen` has the content ids of the images that the model has learned from, if they are known.
    """
    other = open_other(model.config, changes, arrays, model.shape, seen or (), progress)
    if seen is None and not model.config.has_built_in_data:
        notice("this model's folder does not list its images, so any that it has learned from cannot be left out.")
    progress.say(f"Data: {', '.join([f'{len(other.rows):,} images to score', *other.left_out()])}.")
    backbone = model.intake.backbone_on(model.device) if model.intake.backbone_info else None
    kind = InputKind(model.shape, model.scale, backbone, model.config.jpeg_draft)
    images = other.split(other.rows, kind, progress, OnThisMachine(model.device))

    with float_precision(model.config.precision):
        codes = torch.cat([model.codes(chunk) for chunk in images.inputs.chunks(model.device)])
        known = _with_known_classes(model, other, images)
        metrics = _predictor_scores(model, known)
        metrics |= _transfer_scores(codes, images, backbone.pooled_width if backbone else None)
        metrics |= consistency.measure(model.joint, model.latents_of(codes))
    if not metrics:
        raise InputError("there is nothing to score: that takes labels, of two classes or of one that the model knows.")
    counts = {
        "scored": len(images.labels),
        "labelled": (images.labels >= 0).sum(),
        "in_transfer_metrics": len(separation.images_to_score(images.labels)),
        "of_known_classes": len(known.labels),
        "left_out_as_seen": other.seen,
        "left_out_as_copies": other.repeated,
    }
    return metrics | {f"{IMAGES}/{name}": int(count) for name, count in counts.items()}


def _with_known_classes(model: TrainedModel, other: OtherData, images: Split) -> Split:
    """The images of the classes that the model knows, labelled by its own numbers for those."""
    names = other.annotations.classes.names
    positions = [find_class(name, model.classes) for name in names]
    unknown = [str(name) for name, position in zip(names, positions, strict=True) if position is None]
    if 0 < len(unknown) < len(names):
        notice(f"the model does not know the class {some(unknown)}, so its predictor is scored without those images.")
    own_labels = [-1 if position is None else position for position in positions]
    labels = np.array([*own_labels, -1])[images.labels]  # The last one is for the images without a label.
    return replace(images, labels=labels).take(np.flatnonzero(labels >= 0))


def _predictor_scores(model: TrainedModel, images: Split) -> Metrics:
    if model.predictor is None or not len(images.labels):
        return {}
    predictions = model.predictions([images.inputs])
    if len(np.unique(images.labels)) == 1:
        return _on_one_class(predictions, images)
    classes = classes_of(model.config, model.classes)
    every_class = Split(images.inputs, np.arange(len(model.classes)))  # Only its labels are read.
    scored = Dataset({"train": every_class, "val": images}, classes.names, classes.ordered)
    metrics: Metrics = {}
    for name, measure in probe_metrics(scored).items():
        if measure.is_in(predictions):
            score = measure.of(predictions, scored, "val")
            ends = resampling.interval(measure, scored, "val", predictions)
            metrics |= {name: score, f"{LOW}/{name}": min(ends.low, score), f"{HIGH}/{name}": max(ends.high, score)}
    return metrics


def _on_one_class(predictions: Predictions, images: Split) -> Metrics:
    """The accuracy, which alone has a meaning if all images are of one class."""
    for output, probabilities in predictions.items():
        if output.kind is OutputKind.LABEL:
            is_right = probabilities.argmax(axis=1) == images.labels
            cases = Cases.of_share(is_right, np.arange(len(is_right))[None])
            return {"probe_accuracy": cases.score, **cases.ends("probe_accuracy", images.groups)}
    return {}


def _transfer_scores(codes: Tensor, images: Split, pooled_width: int | None) -> Metrics:
    rows = separation.images_to_score(images.labels)
    if not len(rows):
        return {}
    scored = images.take(rows)
    ours = separation.measure(codes[rows], scored.labels)
    raw = separation.measure(separation.raw_embedding(scored.inputs, pooled_width), scored.labels)
    return separation.beside_reference(ours, raw, scored.groups)
