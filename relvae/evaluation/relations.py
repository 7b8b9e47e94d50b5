"""How well each relation of the context holds on images that it was not trained on."""

import numpy as np
import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Pairs
from relvae.evaluation import inductive, transductive
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.metrics import Metrics, metric_part
from relvae.relations import is_order, predicate, split_relation
from relvae.sampling.lessons import factor_of
from relvae.sampling.triples import truth_table

MAX_IMAGES = 10_000
PAIRS = 400_000  # At most about this many, of each relation.
CHUNK = 8192


def pairs_to_score(relation: str, dataset: Dataset, split: str) -> Pairs:
    """The split's judged pairs, or else pairs of its images that have a value. Ties of an order are left out."""
    if judged := dataset.judged(relation):
        pairs = dataset.splits[split].pairs[judged]
        return pairs.where(~pairs.tie)
    factor, (name, _) = factor_of(relation, dataset), split_relation(relation)
    values = dataset.splits[split].values(factor)
    known = np.flatnonzero(~np.isnan(values))[:MAX_IMAGES]
    # A split's order is random, so each image is paired with those that follow it: with all, if there are few.
    offsets = np.arange(1, min(len(known), 1 + PAIRS // max(1, len(known))))
    a, b = np.tile(known, len(offsets)), known[(offsets[:, None] + np.arange(len(known))).ravel() % max(1, len(known))]
    if factor:
        true = predicate(name)(values[a], values[b])
    else:
        true = truth_table(name, len(dataset.classes)).numpy()[values[a].astype(int), values[b].astype(int)]
    first, tie = dataset.first_index(split), (values[a] == values[b]) & is_order(relation)
    return Pairs(a + first, b + first, true, tie).where(~tie)


def balanced_accuracy(said: np.ndarray, true: np.ndarray) -> float:
    return float(said[true].mean() + 1 - said[~true].mean()) / 2


class Relations(Evaluation):
    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        """Not for data like the paper's, whose stored configs were resolved without it."""
        train = dataset.splits["train"]
        only_labels = bool((train.labels >= 0).all()) and not (train.pairs or train.factors)
        tasks = (transductive.EVALUATION, inductive.EVALUATION)
        if only_labels and all(task.supports(config, dataset) for task in tasks):
            return False
        return bool(self._relations(config, dataset))

    def _relations(self, config: RunConfig, dataset: Dataset) -> list[str]:
        def has_both(relation: str, split: str) -> bool:
            true = pairs_to_score(relation, dataset, split).true
            return bool(true.any() and not true.all())

        return [name for name in config.context if has_both(name, "val") and has_both(name, "test")]

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        return [f"relation_accuracy/{metric_part(name)}" for name in self._relations(config, dataset)]

    @torch.no_grad()
    def score(self, exam: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in exam.joints]
        names, relations = list(exam.dataset.splits), self._relations(exam.config, exam.dataset)
        for split in exam.splits:
            codes = torch.cat([exam.coded(name).codes for name in names[: names.index(split) + 1]], dim=1)
            for relation in relations:
                metric = f"relation_accuracy/{metric_part(relation)}"
                if not exam.wants(metric):
                    continue
                pairs = pairs_to_score(relation, exam.dataset, split)
                parts = torch.tensor(np.stack([pairs.a, pairs.b]), device=exam.device).split(CHUNK, dim=1)
                for joint, own_codes, own in zip(exam.joints, codes, scores, strict=True):
                    assert joint.relations is not None
                    logits = torch.cat([joint.relations(*own_codes[part]) for part in parts])
                    said = logits[:, exam.config.context.index(relation)].cpu().numpy() > 0
                    own[f"{split}/{metric}"] = balanced_accuracy(said, pairs.true)
        return Findings(scores)


EVALUATION = Relations()
