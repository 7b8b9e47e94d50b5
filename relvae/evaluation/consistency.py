"""Whether the relations' answers obey their logical laws. It needs no labels.

Each score is a share of the cases in which its law says something. A model that gives no such case scores 0.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.metrics import JOINT_CONSISTENCY, SYMMETRY, TRANSITIVITY, Metrics, metric_part, on_split
from relvae.models.joint import JointModel
from relvae.models.trained import all_pairs
from relvae.relations import PREDICATES, Relation

MAX_IMAGES = 200
TRANSITIVE = ("Eq", "Gr", "Ls")
DIFFERENCES = np.arange(-2, 3)  # Between two values. Larger ones give the same answers as these.


def symmetry(relation: Relation, answers: np.ndarray) -> float:
    """Of the pairs that it holds for, the share whose reverse is right: true for Eq, and false for the others."""
    reverse_is_right = answers.T if relation.predicate == "Eq" else ~answers.T
    return _share((answers & reverse_is_right).sum(), answers.sum())


def transitivity(answers: np.ndarray) -> float:
    """Of the chains in which it holds from a to b and from b to c, the share in which it holds from a to c."""
    chains = answers.astype(float) @ answers.astype(float)
    np.fill_diagonal(chains, 0)
    return _share(chains[answers].sum(), chains.sum())


def joint_consistency(answers: Mapping[Relation, np.ndarray]) -> float:
    """The share of pairs whose answers can all be true at once. One that rightly may get only "no" is no case."""
    right = 0
    cases = 0
    for relations in _on_one_value(list(answers)):
        is_a_pair = ~np.eye(len(answers[relations[0]]), dtype=bool)
        given = np.stack([answers[relation][is_a_pair] for relation in relations], axis=1)
        possible = np.stack([relation.holds(DIFFERENCES, 0) for relation in relations], axis=1)
        is_possible = (given[:, None] == possible).all(axis=2).any(axis=1)
        is_case = given.any(axis=1) | ~is_possible
        right += (is_possible & is_case).sum()
        cases += is_case.sum()
    return _share(right, cases)


def _share(count: float, of: float) -> float:
    return float(count / of) if of else 0.0


def _with_laws(names: Sequence[str]) -> list[Relation]:
    return [relation for relation in map(Relation.parse, names) if relation.predicate in PREDICATES]


def _on_one_value(relations: Sequence[Relation]) -> list[list[Relation]]:
    """The sets of two or more relations that are all on the label, or all on one factor."""
    by_factor: dict[str | None, list[Relation]] = {}
    for relation in relations:
        by_factor.setdefault(relation.factor, []).append(relation)
    return [together for together in by_factor.values() if len(together) > 1]


def scores_of(answers: Mapping[Relation, np.ndarray]) -> Metrics:
    """Every score, from each relation's answers for all pairs of some images. None holds from an image to itself."""
    metrics = {}
    for relation, matrix in answers.items():
        metrics[f"{SYMMETRY}/{metric_part(str(relation))}"] = symmetry(relation, matrix)
        if relation.predicate in TRANSITIVE:
            metrics[f"{TRANSITIVITY}/{metric_part(str(relation))}"] = transitivity(matrix)
    if _on_one_value(list(answers)):
        metrics[JOINT_CONSISTENCY] = joint_consistency(answers)
    return metrics


@torch.no_grad()
def measure(joint: JointModel, latents: Tensor) -> Metrics:
    """Every score of a model, on the first of these images."""
    latents = latents[:MAX_IMAGES]
    answers = {}
    for relation in _with_laws(joint.decoded_relations):
        logits = all_pairs(partial(joint.logits, str(relation)), latents)
        answers[relation] = (logits > 0).fill_diagonal_(False).cpu().numpy()
    return scores_of(answers)


class Consistency(Evaluation):
    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        return bool(_with_laws(config.source_relations))

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        return list(scores_of(dict.fromkeys(_with_laws(config.decoded_relations), np.zeros((2, 2), bool))))

    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        for split in subject.splits:
            for joint, latents, metrics in zip(subject.joints, subject.coded(split).codes, scores, strict=True):
                metrics |= on_split(split, measure(joint, latents))
        return Findings(scores)


EVALUATION = Consistency()
