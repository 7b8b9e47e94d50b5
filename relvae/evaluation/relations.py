"""How well each relation of a model holds on images that it was not trained on."""

from collections.abc import Collection

import numpy as np
import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Pairs
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.intervals import Cases
from relvae.metrics import UNTAUGHT_ACCURACY, Metrics, metric_part
from relvae.relations import Relation
from relvae.sampling.sources import factor_of, why_values_cannot_teach
from relvae.sampling.triples import truth_table

MAX_IMAGES = 10_000
PAIRS = 400_000  # At most about this many, of each relation.
CHUNK = 8192


def pairs_to_score(relation: str, dataset: Dataset, split: str) -> Pairs:
    """The split's judged pairs, or else pairs of its images that have a value. Ties of an order are left out."""
    judged = dataset.judged(relation)
    if judged:
        pairs = dataset.splits[split].pairs[judged]
        return pairs.where(~pairs.tie)
    return _pairs_by_values(Relation.parse(relation), dataset, split)


def _pairs_by_values(relation: Relation, dataset: Dataset, split: str) -> Pairs:
    factor = factor_of(relation, dataset)
    values = dataset.splits[split].values(factor)
    known = np.flatnonzero(~np.isnan(values))[:MAX_IMAGES]
    # A split's order is random, so each image is paired with those that follow it: with all, if there are few.
    count = max(1, len(known))
    partners = min(count - 1, PAIRS // count)
    offsets = np.arange(1, partners + 1)
    following = offsets[:, None] + np.arange(len(known))
    a = np.tile(known, partners)
    b = known[following.ravel() % count]
    if factor:
        true = relation.holds(values[a], values[b])
    else:
        holds = truth_table(relation, len(dataset.classes)).numpy()
        true = holds[values[a].astype(int), values[b].astype(int)]
    first = dataset.first_index(split)
    tie = (values[a] == values[b]) & relation.is_order
    return Pairs(a + first, b + first, true, tie).where(~tie)


def balanced_accuracy(predicted: np.ndarray, true: np.ndarray) -> float:
    """The mean of the accuracies on true and on false pairs."""
    true_positive_rate = predicted[true].mean()
    false_positive_rate = predicted[~true].mean()
    return float(true_positive_rate + 1 - false_positive_rate) / 2


def _cases(predicted: np.ndarray, true: np.ndarray, images: np.ndarray) -> Cases:
    is_right = predicted == true
    influences = np.empty(len(true))
    for side in (true, ~true):
        influences[side] = (is_right[side] - is_right[side].mean()) / (2 * side.sum())
    return Cases(balanced_accuracy(predicted, true), influences, images)


def _groups(dataset: Dataset, splits: list[str]) -> np.ndarray | None:
    by_split = [dataset.splits[name].groups for name in splits]
    known = [groups for groups in by_split if groups is not None]
    return np.concatenate(known) if known else None


def _questions(config: RunConfig, dataset: Dataset) -> dict[str, tuple[str, dict[str, Pairs]]]:
    """By metric, a relation and its pairs in each scored split. One that lacks true or false pairs is left out.

    A judged relation is also scored on the images that have a value for it, as `NAME/labelled`.
    """
    questions = {}
    splits = dataset.scored_splits
    for name in config.decoded_relations:
        if name not in config.context and not can_be_scored(name, dataset):
            continue
        relation = Relation.parse(name)
        metric = _metric_of(name)
        questions[metric] = name, {split: pairs_to_score(name, dataset, split) for split in splits}
        if dataset.judged(name) and _has_values(relation, dataset):
            by_values = {split: _pairs_by_values(relation, dataset, split) for split in splits}
            questions[f"{metric}/labelled"] = name, by_values
    return {
        metric: (name, by_split)
        for metric, (name, by_split) in questions.items()
        if all(pairs.true.any() and not pairs.true.all() for pairs in by_split.values())
    }


def _metric_of(relation: str) -> str:
    return f"relation_accuracy/{metric_part(relation)}"


def _untaught(config: RunConfig, measured: Collection[str]) -> list[str]:
    """Those of the metrics that are of a source's relations which the context lacks."""
    return [metric for metric in map(_metric_of, config.untaught_relations) if metric in measured]


def can_be_scored(relation: str, dataset: Dataset) -> bool:
    """Whether judged pairs or the validation images' values say where a relation holds."""
    return bool(dataset.judged(relation)) or _has_values(Relation.parse(relation), dataset)


def _has_values(relation: Relation, dataset: Dataset) -> bool:
    """Whether the validation images' values say where it holds. The training images need have none."""
    return not why_values_cannot_teach(relation, dataset, [], "val")


class Relations(Evaluation):
    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        return bool(_questions(config, dataset))

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        metrics = list(_questions(config, dataset))
        return [*metrics, UNTAUGHT_ACCURACY] if _untaught(config, metrics) else metrics

    @torch.no_grad()
    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        questions = _questions(subject.config, subject.dataset)
        untaught = _untaught(subject.config, questions) if subject.wants(UNTAUGHT_ACCURACY) else []
        wanted = [metric for metric in questions if subject.wants(metric) or metric in untaught]
        first = subject.dataset.first_index("val")
        for split in subject.splits:
            # No scored pair has a training image, and a test pair may have a validation image.
            names = list(dict.fromkeys(("val", split)))
            codes = torch.cat([subject.coded(name).codes for name in names], dim=1)
            groups = _groups(subject.dataset, names)
            for joint, replica_codes, replica_scores in zip(subject.joints, codes, scores, strict=True):
                answered = {}
                for metric in wanted:
                    relation, by_split = questions[metric]
                    pairs = by_split[split]
                    indices = np.stack([pairs.a, pairs.b]) - first
                    parts = torch.tensor(indices, device=subject.device).split(CHUNK, dim=1)
                    logits = torch.cat([joint.logits(relation, *replica_codes[part]) for part in parts])
                    answered[metric] = _cases(logits.cpu().numpy() > 0, pairs.true, indices)
                if untaught:
                    answered[UNTAUGHT_ACCURACY] = Cases.mean_of([answered[metric] for metric in untaught])
                for metric, cases in answered.items():
                    replica_scores[f"{split}/{metric}"] = cases.score
                    if subject.wanted is None:
                        replica_scores |= cases.interval(split, metric, groups)
        return Findings(scores)


EVALUATION = Relations()
