"""How well each relation of the context holds on images that it was not trained on."""

import numpy as np
import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Pairs
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.metrics import Metrics, metric_part
from relvae.relations import Relation
from relvae.sampling.sources import factor_of, why_values_cannot_teach
from relvae.sampling.triples import truth_table

MAX_IMAGES = 10_000
PAIRS = 400_000  # At most about this many, of each relation.
CHUNK = 8192


def pairs_to_score(relation: str, dataset: Dataset, split: str) -> Pairs:
    """The split's judged pairs, or else pairs of its images that have a value. Ties of an order are left out."""
    if judged := dataset.judged(relation):
        pairs = dataset.splits[split].pairs[judged]
        return pairs.where(~pairs.tie)
    return _pairs_by_values(Relation.parse(relation), dataset, split)


def _pairs_by_values(relation: Relation, dataset: Dataset, split: str) -> Pairs:
    factor = factor_of(relation, dataset)
    values = dataset.splits[split].values(factor)
    known = np.flatnonzero(~np.isnan(values))[:MAX_IMAGES]
    # A split's order is random, so each image is paired with those that follow it: with all, if there are few.
    offsets = np.arange(1, min(len(known), 1 + PAIRS // max(1, len(known))))
    a, b = np.tile(known, len(offsets)), known[(offsets[:, None] + np.arange(len(known))).ravel() % max(1, len(known))]
    if factor:
        true = relation.holds(values[a], values[b])
    else:
        true = truth_table(relation, len(dataset.classes)).numpy()[values[a].astype(int), values[b].astype(int)]
    first, tie = dataset.first_index(split), (values[a] == values[b]) & relation.is_order
    return Pairs(a + first, b + first, true, tie).where(~tie)


def balanced_accuracy(said: np.ndarray, true: np.ndarray) -> float:
    return float(said[true].mean() + 1 - said[~true].mean()) / 2


def _questions(config: RunConfig, dataset: Dataset) -> dict[str, tuple[str, dict[str, Pairs]]]:
    """By metric, a relation and its pairs in each scored split. One that lacks true or false pairs is left out.

    A judged relation is also scored on the images that have a value for it, as `NAME/labelled`.
    """
    questions, splits = {}, ("val", "test")
    for relation in config.relations:
        name, metric = str(relation), f"relation_accuracy/{metric_part(str(relation))}"
        questions[metric] = name, {split: pairs_to_score(name, dataset, split) for split in splits}
        if dataset.judged(name) and _has_values(relation, dataset):
            by_values = {split: _pairs_by_values(relation, dataset, split) for split in splits}
            questions[f"{metric}/labelled"] = name, by_values
    return {
        metric: (name, by_split)
        for metric, (name, by_split) in questions.items()
        if all(pairs.true.any() and not pairs.true.all() for pairs in by_split.values())
    }


def _has_values(relation: Relation, dataset: Dataset) -> bool:
    """Whether the validation images' values say where it holds. The training images need have none."""
    return not why_values_cannot_teach(relation, dataset, [], "val")


class Relations(Evaluation):
    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        return bool(_questions(config, dataset))

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        return list(_questions(config, dataset))

    @torch.no_grad()
    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        questions, first = _questions(subject.config, subject.dataset), subject.dataset.first_index("val")
        for split in subject.splits:
            # No scored pair has a training image, and a test pair may have a validation image.
            codes = torch.cat([subject.coded(name).codes for name in dict.fromkeys(("val", split))], dim=1)
            for metric in filter(subject.wants, questions):
                relation, pairs = questions[metric][0], questions[metric][1][split]
                parts = torch.tensor(np.stack([pairs.a, pairs.b]) - first, device=subject.device).split(CHUNK, dim=1)
                for joint, replica_codes, replica_scores in zip(subject.joints, codes, scores, strict=True):
                    logits = torch.cat([joint.logits(relation, *replica_codes[part]) for part in parts])
                    replica_scores[f"{split}/{metric}"] = balanced_accuracy(logits.cpu().numpy() > 0, pairs.true)
        return Findings(scores)


EVALUATION = Relations()
