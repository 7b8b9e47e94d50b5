"""From probes to a predictor: the validation labels choose each source's probe, weigh them, and calibrate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize_scalar, nnls
from threadpoolctl import threadpool_limits
from torch import Tensor

from relvae.data.datasets import Dataset, Split
from relvae.prediction.kinds import Output, Predictions
from relvae.prediction.linear import Evaluated, Linear, cross_entropy, descend, log_softmax
from relvae.prediction.predictor import Predictor
from relvae.prediction.probes import Probes
from relvae.prediction.targets import Target, targets_of

FOLDS = 5
SHARPNESSES = np.array([10, *np.geomspace(0.25, 128, 19)], np.float32)  # The first serves if nothing can choose.
BIAS_DEVIATION = 3.0  # Of the prior on what calibration adds to a class's logit.
# In calibrating grades, a rare one weighs a little more. Otherwise the ends of the scale are seldom the likeliest.
RARITY_POWER = 0.25
PRIOR_ROWS = 2.0  # The weight of the belief that a regression needs no correction, in validation images.


@dataclass(frozen=True)
class Fitted:
    """A predictor, and for each fold of the validation images one that was calibrated without that fold.

    Attributes:
        folds: Each validation image's fold.
    """

    predictor: Predictor
    without_fold: list[Predictor]
    folds: np.ndarray

    def cross_fitted(self, val_chunks: Iterable[Tensor]) -> Predictions:
        """Predictions for the validation images, none of which has seen its own image's label."""
        by_chunk = [[predictor.predict([chunk]) for predictor in self.without_fold] for chunk in val_chunks]
        predictions = {}
        for output in self.predictor.outputs:
            by_fold = np.concatenate([np.stack([one[output] for one in chunk], axis=1) for chunk in by_chunk])
            predictions[output] = by_fold[np.arange(len(self.folds)), self.folds]
        return predictions


@threadpool_limits.wrap(limits=1)
def calibrate(dataset: Dataset, sources: Sequence[Probes]) -> Fitted | None:
    """The predictor takes the sources' rows side by side. None if the dataset has nothing to predict."""
    heads = [_Head(target, sources, place) for place, target in enumerate(targets_of(dataset))]
    if not heads:
        return None
    folds = _folds(dataset.splits["val"])
    first = dataset.first_index("val")
    centre = np.concatenate([source.centre for source in sources])

    def fit_without(fold: int | None) -> Predictor:
        is_used = np.concatenate([np.ones(first, bool), folds != fold])
        return assembled({output: one for head in heads for output, one in head.fit(is_used).items()}, centre)

    return Fitted(fit_without(None), [fit_without(fold) for fold in range(FOLDS)], folds)


def _folds(val: Split) -> np.ndarray:
    """Each image's fold. Groups stay whole, and are dealt out class by class, so that no fold holds a class alone."""
    groups = np.arange(len(val.labels)) if val.groups is None else val.groups
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(val.labels[firsts], kind="stable"))
    return turns[group_of] % FOLDS


def assembled(maps: dict[Output, Linear], centre: np.ndarray) -> Predictor:
    """The predictor that gives each output by its map of the rows less `centre`."""
    predictor = Predictor(list(maps), len(centre))
    weights, biases = zip(*maps.values(), strict=True)
    state = {"centre": centre, "weight": np.concatenate(weights, axis=1), "bias": np.concatenate(biases)}
    predictor.load_state_dict({name: torch.from_numpy(values) for name, values in state.items()})
    return predictor


class _Head:
    """One target's candidates from all sources, with what they say of its validation images."""

    def __init__(self, target: Target, sources: Sequence[Probes], place: int) -> None:
        self.target = target
        self.sources = [source.candidates[place] for source in sources]
        self.edges = np.cumsum([0, *(len(source.centre) for source in sources)])
        self.rows = np.concatenate([source.val_rows for source in self.sources], axis=1)

    def fit(self, is_used: np.ndarray) -> dict[Output, Linear]:
        """`is_used` says which images' labels and pairs it may read."""
        target = self.target
        judged = self.target.val.comparisons
        rows = is_used[target.val.images]
        pairs = is_used[judged.a] & is_used[judged.b]
        number = self._number(rows, pairs) if self.sources[0].of_number else None
        maps = {target.classes: self._classes(rows, number)} if target.classes else {}
        return maps | ({target.number: number} if target.number and number else {})

    def _widened(self, source: int, probe: Linear) -> Linear:
        """A source's probe as a map on all sources' rows."""
        weight = np.zeros((self.edges[-1], probe.weight.shape[1]))
        weight[self.edges[source] : self.edges[source + 1]] = probe.weight
        return Linear(weight, probe.bias)

    @cached_property
    def _numbers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each source, its candidates' values (images, candidates) and differences (pairs, candidates)."""
        paths = [Linear(*map(np.hstack, zip(*source.of_number, strict=True))) for source in self.sources]
        return [
            (path(source.val_rows), source.val_differences @ path.weight)
            for source, path in zip(self.sources, paths, strict=True)
        ]

    def _number(self, rows: np.ndarray, pairs: np.ndarray) -> Linear:
        """Each source's best-correlated regression, and their sum with the least squared error."""
        values = self.target.val.values[rows]
        gaps = self.target.gaps(self.target.val)[pairs]
        wanted = np.concatenate([_centred(values), gaps])
        probes = []
        columns = []
        for source, (of_rows, of_pairs) in enumerate(self._numbers):
            predicted = np.concatenate([_centred(of_rows[rows]), of_pairs[pairs]])
            lengths = np.maximum(np.linalg.norm(predicted, axis=0), np.finfo(float).tiny)
            best = np.argmax(wanted @ predicted / lengths)
            probes.append(self._widened(source, self.sources[source].of_number[best]))
            columns.append(predicted[:, best])
        shares = _least_squares_shares(columns, wanted, np.sqrt(PRIOR_ROWS) * self.target.deviation)
        blend = _weighted(probes, shares)
        # With few validation values, the blend's mean stays near that of the training values.
        prior = (1 - shares.sum()) * self.target.mean
        residuals = values - blend(self.rows[rows])[:, 0]
        offset = (residuals.sum() + PRIOR_ROWS * prior) / (len(residuals) + PRIOR_ROWS)
        return Linear(blend.weight, blend.bias + offset)

    @cached_property
    def _class_errors(self) -> list[np.ndarray]:
        """For each source, the cross-entropy (candidates, sharpnesses, images)."""
        images = np.arange(len(self.rows))
        labels = self.target.val.values.astype(int)

        def errors(logits: np.ndarray) -> list[np.ndarray]:
            return [-log_softmax(sharpness * logits)[labels, images] for sharpness in SHARPNESSES]

        return [
            np.array([errors(probe(source.val_rows).T.astype(np.float32, order="C")) for probe in source.of_classes])
            for source in self.sources
        ]

    def _classes(self, rows: np.ndarray, number: Linear | None) -> Linear:
        """A weighted sum of each source's best classifier and, on an order, of each level's nearness to `number`.

        Levels that only look like an order, such as digits, leave that last term without weight.
        """
        terms = []
        for source, errors in enumerate(self._class_errors):
            best, sharpness = np.unravel_index(errors[..., rows].sum(axis=2).argmin(), errors.shape[:2])
            probe = self._widened(source, self.sources[source].of_classes[best])
            terms.append(_weighted([probe], [float(SHARPNESSES[sharpness])]))
        labels = self.target.val.values[rows].astype(int)
        levels = np.arange(len(terms[0].bias))
        if number is not None:
            errors = np.square(number(self.rows[rows])[:, 0] - labels)
            variance = (errors.sum() + self.target.deviation**2) / (len(labels) + 1)
            terms.append(Linear(number.weight * levels / variance, (number.bias - levels / 2) * levels / variance))
        weights = np.bincount(labels)[labels] ** (-RARITY_POWER if number is not None else 0.0)
        shares, biases = _stacked(np.array([term(self.rows[rows]).T for term in terms]), labels, weights)
        blend = _weighted(terms, shares)
        return self._tempered(Linear(blend.weight, blend.bias + biases), rows)

    def _tempered(self, classifier: Linear, rows: np.ndarray) -> Linear:
        return _weighted([classifier], [sharpness_for(classifier(self.rows[rows]), self.target.val.values[rows])])


def sharpness_for(logits: np.ndarray, truth: np.ndarray, log_range: float = 1.0) -> float:
    """The factor for these logits at which their confidence best foretells whether they are right.

    Its logarithm has a normal prior with the deviation `log_range`, and stays within that.
    """
    smoothing = 1 / (len(truth) + 2)
    is_right = (logits.argmax(axis=1) == truth) * (1 - 2 * smoothing) + smoothing
    below_highest = np.ascontiguousarray(logits.T - logits.max(axis=1))

    def loss(log_sharpness: float) -> float:
        confidence = (1 / np.exp(np.exp(log_sharpness) * below_highest).sum(axis=0)).clip(max=1 - 1e-9)
        error = -(is_right @ np.log(confidence) + (1 - is_right) @ np.log1p(-confidence))
        return error + (log_sharpness / log_range) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=(-log_range, log_range), options={"xatol": 0.01}).x))


def _centred(values: np.ndarray) -> np.ndarray:
    """Less their mean over the first axis, which may be empty."""
    return values - values.sum(axis=0) / max(1, len(values))


def _least_squares_shares(columns: Sequence[np.ndarray], wanted: np.ndarray, prior_weight: float) -> np.ndarray:
    """The columns' shares, none negative, in the sum that is closest to `wanted`. A prior keeps them near equal."""
    count = len(columns)
    design = np.concatenate([np.column_stack(columns), prior_weight * np.eye(count)])
    equal_shares = np.full(count, prior_weight / count)
    shares, _ = nnls(design, np.append(wanted, equal_shares))
    return shares


def _weighted(maps: Sequence[Linear], shares: Sequence[float] | np.ndarray) -> Linear:
    return Linear(*(np.tensordot(shares, np.stack(parts), 1) for parts in zip(*maps, strict=True)))


def _stacked(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms' shares and the classes' biases that make `logits` (terms, classes, images) fit weighted labels."""
    terms, classes, count = logits.shape
    smoothing = 1 / (count + 2)  # As in Platt's scaling: no mistake in a few images is no ground for certainty.
    one_hot = np.eye(classes).take(labels, axis=1)
    smoothed = one_hot * (1 - smoothing) + smoothing / classes
    targets = smoothed * (count * weights / weights.sum())
    prior = np.append(np.full(terms, 1 / terms), np.zeros(classes))
    precisions = np.append(np.ones(terms), np.full(classes, BIAS_DEVIATION**-2))

    def loss(tried: np.ndarray) -> Evaluated:
        error, slopes = cross_entropy(np.einsum("t,tci->ci", tried[:terms], logits) + tried[terms:, None], targets)
        pull = precisions * (tried - prior)
        gradient = np.append(np.einsum("tci,ci->t", logits, slopes), slopes.sum(axis=1))
        return error + pull @ (tried - prior) / 2, gradient + pull

    best = descend(loss, prior, [0.0] * terms + [None] * classes)
    return best[:terms], best[terms:]
