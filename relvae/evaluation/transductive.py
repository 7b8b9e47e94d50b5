"""Zero-shot isEqual on classes that Eq was never trained on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, kind_of
from relvae.engine.randomness import stream
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.baseline import check_held_out, seen_labels, unseen_labels, with_pairs
from relvae.evaluation.intervals import Cases, labelled_groups
from relvae.evaluation.separation import raw_embedding
from relvae.metrics import LEAD, LEAD_MARGIN, METRICS, REFERENCE, Metrics, on_split
from relvae.parsing.documents import FieldError
from relvae.sampling.by_label import ImagesByLabel, draw_pairs

PAIRS = 20_000
MOST_OF_A_CLASS = 200  # For the raw features' threshold.


class Answers(NamedTuple):
    """A model's logits for pairs of images, of which the odd ones are equal. `pairs` is (2, pairs)."""

    logits: np.ndarray
    pairs: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return np.arange(len(self.logits)) % 2 == 1

    def f1(self) -> Cases:
        predicted = self.logits > 0
        hits = 2 * (predicted & self.truth)
        claims = predicted.astype(int) + self.truth
        f1 = hits.sum() / claims.sum()
        return Cases(float(f1), (hits - f1 * claims) / claims.sum(), self.pairs)

    def scores(self) -> dict[str, float]:
        if not np.isfinite(self.logits).all():
            return dict.fromkeys(("f1", "accuracy", "auroc"), float("nan"))
        return {
            "f1": self.f1().score,
            "accuracy": float(((self.logits > 0) == self.truth).mean()),
            "auroc": auroc(self.logits[self.truth], self.logits[~self.truth]),
        }


@torch.no_grad()
def ask_equality(
    equal: Callable[[Tensor, Tensor], Tensor],
    codes: Tensor,
    labels: Tensor,
    classes: Sequence[int],
    others: Sequence[int] = (),
) -> Answers:
    """The logits `equal` on balanced pairs, the same pairs for every model."""
    pairs = draw_pairs(ImagesByLabel(labels), classes, 2 * PAIRS, stream("pairs"), others)
    parts = [equal(*codes[part]) for part in pairs.to(codes.device).split(4096, dim=1)]
    return Answers(torch.cat(parts).cpu().numpy(), pairs.cpu().numpy())


def auroc(of_true: np.ndarray, of_false: np.ndarray) -> float:
    """The chance that a true pair scores over a false one. A tie counts half.

    Every trial is scored by this at each rung, and importing scikit-learn's would delay each worker's first result.
    """
    of_true = np.sort(of_true)
    of_false = np.sort(of_false)
    below = np.searchsorted(of_false, of_true, "left")
    not_above = np.searchsorted(of_false, of_true, "right")
    return float((below + not_above).mean() / (2 * len(of_false)))


def _raw_equality(config: RunConfig, dataset: Dataset) -> Callable[[Tensor, Tensor], Tensor]:
    """Eq without a model: whether the raw features' cosine is over the threshold that best parts the seen classes."""
    train = dataset.splits["train"]
    seen = with_pairs(seen_labels(config, dataset), dataset, "train")
    labelled = train.take(np.concatenate([np.flatnonzero(train.labels == label)[:MOST_OF_A_CLASS] for label in seen]))

    def cosine(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=1)

    embedding = raw_embedding(labelled.inputs, dataset.pooled_width)
    answers = ask_equality(cosine, embedding, torch.tensor(labelled.labels), seen)
    order = np.argsort(answers.logits)
    gains = np.where(answers.truth[order], -1, 1).cumsum()  # In right answers, from saying no up to each pair.
    threshold = float(answers.logits[order[gains.argmax()]])
    return lambda a, b: cosine(a, b) - threshold


def _raw_answers(config: RunConfig, dataset: Dataset, split: str, classes: Sequence[int]) -> Answers:
    """The raw features' answers for the pairs that a model is asked about."""

    def ask() -> Answers:
        images = dataset.splits[split]
        labelled = images.take(np.flatnonzero(images.labels >= 0))
        embedding = raw_embedding(labelled.inputs, dataset.pooled_width)
        return ask_equality(_raw_equality(config, dataset), embedding, torch.tensor(labelled.labels), classes)

    return dataset.remembered(("raw equality", split, tuple(classes), *dataset.withheld(config)), ask)


def _beside_raw_features(ours: Answers, raw: Answers, groups: np.ndarray | None) -> Metrics:
    lead = ours.f1().less(raw.f1())
    references = {f"{REFERENCE}/zero_shot_{name}": value for name, value in raw.scores().items()}
    return references | {f"{LEAD}/zero_shot_f1": lead.score, f"{LEAD_MARGIN}/zero_shot_f1": lead.margin(groups)}


class Transductive(Evaluation):
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        """Its metrics. Views show Eq the images of every class, so with them none is zero-shot."""
        metrics = {name: metric for name, metric in METRICS.items() if metric.evaluation == "transductive"}
        return [name for name, metric in metrics.items() if not (metric.is_zero_shot and config.has_views)]

    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        """Whether classes are held out. Whoever holds some out is told if they cannot be scored."""
        return bool(config.held_out)

    def check(self, config: RunConfig, dataset: Dataset) -> None:
        fix = "List two or more, or drop transductive from `evaluations`"
        if len(config.held_out) < 2:
            raise FieldError(("held_out",), f"zero-shot F1 needs unequal pairs of classes. {fix}")
        if len(config.selection_held_out) == 1:
            raise FieldError(("selection_held_out",), f"one class has no unequal pairs. {fix}")
        check_held_out(config, dataset)
        seen = seen_labels(config.replace({"evaluations": ["transductive"]}), dataset)
        needs = [(seen, split, "outside held_out") for split in dataset.splits]
        for split in dataset.scored_splits:
            needs.append((unseen_labels(config, dataset, split), split, "that are held out"))
        for labels, split, which in needs:
            if len(with_pairs(labels, dataset, split)) < 2:
                raise FieldError(
                    ("evaluations",),
                    f"zero-shot F1 needs two classes {which} with two labelled {split} images each. "
                    "Label more, or drop transductive from `evaluations`.",
                )

    def score(self, subject: EvaluationContext) -> Findings:
        config = subject.config
        dataset = subject.dataset
        scores: list[Metrics] = [{} for _ in subject.models]
        for split in subject.splits:
            unseen = with_pairs(unseen_labels(config, dataset, split), dataset, split)
            seen = with_pairs(seen_labels(config, dataset), dataset, split)
            codes, labels = subject.coded(split).labelled()
            for model, replica_codes, replica in zip(subject.models, codes, scores, strict=True):
                among = partial(ask_equality, partial(model.relation_logits, "Eq"), replica_codes, labels)
                replica[f"{split}/seen_f1"] = among(seen).scores()["f1"]
                if config.has_views:
                    continue
                zero_shot = among(unseen)
                replica |= {f"{split}/zero_shot_{name}": value for name, value in zero_shot.scores().items()}
                if subject.wanted is None:
                    groups = labelled_groups(dataset.splits[split])
                    replica |= zero_shot.f1().interval(split, "zero_shot_f1", groups)
                    if kind_of(dataset.shape) is Features:
                        raw = _raw_answers(config, dataset, split, unseen)
                        replica |= on_split(split, _beside_raw_features(zero_shot, raw, groups))
                if subject.wants("zero_shot_any_f1"):
                    replica[f"{split}/zero_shot_any_f1"] = among(unseen, seen).scores()["f1"]
        return Findings(scores)


EVALUATION = Transductive()
