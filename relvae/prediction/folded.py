"""The predictor of a cross-validated run. It is fitted on training images alone, so that a fold can score it.

The folds' predictions then set one number for each output of the last fit: its temperature.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Inputs
from relvae.prediction import grades, tags
from relvae.prediction.calibration import assembled, sharpness_for
from relvae.prediction.discriminant import class_ridge, classifier
from relvae.prediction.guessing import Guesses
from relvae.prediction.kinds import Output, OutputKind, Predictions, Probe
from relvae.prediction.linear import Linear
from relvae.prediction.predictor import Predictor
from relvae.prediction.ridge import Ridge
from relvae.prediction.scaling import Scaling
from relvae.prediction.targets import MAX_TRAINING, Target, targets_of, true_values

NEVER = -1e4  # The logit of a class that no training image has.
TYPICAL_IMAGES = 2000  # On which the cuts between grades are placed.
NUMBER_PENALTIES = [0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0]
USUAL_SHARPNESS = 0.4  # Where no fold can tell.
SHARPNESS_RANGE = 3.0  # The most by which its logarithm departs from that.


class TargetFit(NamedTuple):
    """One target's probes on some inputs, which take them centred.

    Attributes:
        of_classes: Logits for the levels that the training images have. None for grades.
        of_number: If the target has an order, its value. For grades, each cut's score follows that.
        typical: `of_number` on training images, each without its own value.
    """

    of_classes: Linear | None
    of_number: Linear | None
    typical: np.ndarray | None


class InputFits(NamedTuple):
    """The probes on one kind of inputs, such as the codes, for each of `targets_of`."""

    centre: np.ndarray
    targets: list[TargetFit]


class Uncalibrated(NamedTuple):
    """A map for each output, of rows less `centre`. It gives a number, or logits up to a temperature."""

    centre: np.ndarray
    maps: dict[Output, Linear]

    def values(self, rows: np.ndarray) -> dict[Output, np.ndarray]:
        centred = rows - self.centre
        return {output: linear(centred) for output, linear in self.maps.items()}

    def predictor(self, sharpness: dict[Output, float]) -> Predictor:
        maps = {}
        for output, (weight, bias) in self.maps.items():
            factor = sharpness.get(output, USUAL_SHARPNESS) if output.levels else 1.0
            maps[output] = Linear(factor * weight, factor * bias)
        return assembled(maps, self.centre)


@threadpool_limits.wrap(limits=1)
def fit_inputs(dataset: Dataset, inputs: Inputs, scaling: Scaling, guesses: Guesses | None = None) -> InputFits:
    """`inputs` has a row for each training image. With `guesses`, the label's classifier learns from those too."""
    fits = [_fit_target(dataset, target, inputs, scaling, guesses) for target in targets_of(dataset)]
    return InputFits(scaling.centre, fits)


def _fit_target(
    dataset: Dataset, target: Target, inputs: Inputs, scaling: Scaling, guesses: Guesses | None
) -> TargetFit:
    """A tag, grades and a number get a regression. Other classes get a classifier, and on an order both."""
    if target.classes is None:
        return TargetFit(None, *_regression(target, inputs, scaling, with_cuts=False))
    if target.kind.probe is Probe.PRESENCE:
        score, typical = _regression(target, inputs, scaling, with_cuts=False)
        if guesses and guesses.tags:
            guessed = _guessed_tag_score(target.classes.name, inputs, scaling, guesses)
            score = Linear((score.weight + guessed.weight) / 2, (score.bias + guessed.bias) / 2)
        return TargetFit(None, score, typical)
    if grades.is_graded(dataset, target):
        return TargetFit(None, *_regression(target, inputs, scaling, with_cuts=True))

    its_guesses = guesses if target.classes.kind is OutputKind.LABEL else None
    of_classes = scaling.on_centred_inputs(_classifier(target, inputs, scaling, its_guesses))
    if target.is_ordered:
        return TargetFit(of_classes, *_regression(target, inputs, scaling, with_cuts=False))
    return TargetFit(of_classes, None, None)


def _classifier(target: Target, inputs: Inputs, scaling: Scaling, guesses: Guesses | None) -> Linear:
    if guesses and guesses.classifier:
        return guesses.classifier
    images = target.train.images
    levels = target.train.values
    if guesses:
        images = np.union1d(images, np.flatnonzero(guesses.labels >= 0)[:MAX_TRAINING])
        levels = guesses.labels[images]
    one_hot = levels[:, None] == np.unique(target.train.values)
    return classifier(class_ridge(scaling.rows(inputs, images)), one_hot.astype(float))


def _guessed_tag_score(tag: str, inputs: Inputs, scaling: Scaling, guesses: Guesses) -> Linear:
    score = guesses.tag_scores.get(tag)
    if score is None:
        images = np.flatnonzero(np.isfinite(guesses.tags[tag]))
        score = class_ridge(scaling.rows(inputs, images)).fit(guesses.tags[tag][images, None])
    return scaling.on_centred_inputs(score)


def _regression(target: Target, inputs: Inputs, scaling: Scaling, with_cuts: bool) -> tuple[Linear, np.ndarray]:
    """A judged pair is one more row of the same regression: its images' difference should give their gap."""
    known = target.train
    differences = scaling.rows(inputs, known.comparisons.a) - scaling.rows(inputs, known.comparisons.b)
    rows = np.concatenate([scaling.rows(inputs, known.images), differences])
    values = known.values[:, None]
    gaps = target.gaps(known)[:, None]
    if with_cuts:
        values = np.hstack([values, grades.cut_targets(known.values)])
        gaps = gaps * values.std(axis=0) / target.deviation
    wanted = np.concatenate([values, gaps])
    # A measurement may have any amount of noise, so the penalty with the least leave-one-out error is taken.
    penalties = NUMBER_PENALTIES if target.classes is None and len(known.images) else [grades.ORDER_PENALTY]
    ridges = [Ridge(rows, penalty, len(differences)) for penalty in penalties]
    ridge = min(ridges, key=lambda ridge: np.square(ridge.left_out(wanted) - wanted).sum())
    number = ridge.fit(wanted)

    others = np.setdiff1d(np.arange(len(inputs)), known.images)[:TYPICAL_IMAGES]
    typical = np.concatenate([ridge.left_out(wanted)[: len(known.images)], number(scaling.rows(inputs, others))])
    return scaling.on_centred_inputs(number), typical


def blend(dataset: Dataset, sources: Sequence[InputFits]) -> Uncalibrated:
    """The probes of one source, or the weighted mean of those on the codes and on the features, side by side."""
    maps = {}
    for place, target in enumerate(targets_of(dataset)):
        fits = [source.targets[place] for source in sources]
        shares = [1.0] if len(sources) == 1 else [target.kind.codes_share, 1 - target.kind.codes_share]
        if target.classes:
            maps[target.classes] = _for_all_levels(_logits(target, fits, shares), target)
        if target.number:
            number = _side_by_side([fit.of_number for fit in fits], shares)
            maps[target.number] = _columns(number, slice(0, 1))
    return Uncalibrated(np.concatenate([source.centre for source in sources]), maps)


def _logits(target: Target, fits: Sequence[TargetFit], shares: Sequence[float]) -> Linear:
    """Those of the classifiers, or else those that follow from the regressions, for a tag or for grades."""
    if fits[0].of_classes:
        return _side_by_side([fit.of_classes for fit in fits], shares)
    number = _side_by_side([fit.of_number for fit in fits], shares)
    known = target.train
    # The codes have learned the labelled images, so the thresholds rest on the inputs' own probe.
    own_scores = np.asarray(fits[-1].typical)[:, 0]
    if target.kind.probe is Probe.PRESENCE:
        weight, bias = tags.logits_of_score(number, own_scores[: len(known.images)], known.values)
        return Linear(weight / USUAL_SHARPNESS, bias / USUAL_SHARPNESS)
    typical = np.tensordot(shares, np.array([fit.typical for fit in fits]), 1)
    below = grades.shares_below_cuts(own_scores, known.values)
    return grades.logits_of_cuts(_columns(number, slice(1, None)), typical[:, 1:], below)


def _side_by_side(probes: Sequence[Linear | None], shares: Sequence[float]) -> Linear:
    """The weighted mean of the sources' probes, as one map of all their rows."""
    weights = []
    biases = []
    for share, probe in zip(shares, probes, strict=True):
        assert probe
        weights.append(share * probe.weight)
        biases.append(share * probe.bias)
    return Linear(np.concatenate(weights), np.sum(biases, axis=0))


def _columns(linear: Linear, columns: slice) -> Linear:
    return Linear(linear.weight[:, columns], linear.bias[columns])


def _for_all_levels(logits: Linear, target: Target) -> Linear:
    """Logits for the levels that the training images have, as logits for all."""
    assert target.classes
    seen = np.unique(target.train.values).astype(int)
    weight = np.zeros((len(logits.weight), target.classes.width))
    bias = np.full(target.classes.width, NEVER)
    weight[:, seen] = logits.weight
    bias[seen] = logits.bias
    return Linear(weight, bias)


def calibrate(dataset: Dataset, by_fold: Sequence[dict[Output, np.ndarray]]) -> tuple[dict[Output, float], Predictions]:
    """Each output's sharpness, and the out-of-fold predictions, given each fold's `Uncalibrated.values`.

    A temperature changes no answer, so the scores of these predictions do not rest on their own labels.
    """
    sharpness = {}
    predictions = {}
    for target in targets_of(dataset):
        for output in filter(None, (target.classes, target.number)):
            if not by_fold or any(output not in values for values in by_fold):
                continue
            pooled = np.concatenate([values[output] for values in by_fold])
            if not output.levels:
                predictions[output] = pooled[:, 0]
                continue
            truth = true_values(output, dataset, "val")
            is_known = ~np.isnan(truth)
            logits = USUAL_SHARPNESS * pooled[is_known]
            sharpness[output] = USUAL_SHARPNESS * sharpness_for(logits, truth[is_known], SHARPNESS_RANGE)
            predictions[output] = softmax(sharpness[output] * pooled, axis=1)
    return sharpness, predictions
