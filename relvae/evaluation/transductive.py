"""Zero-shot isEqual on classes that Eq was never trained on."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.randomness import stream
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.baseline import check_held_out, seen_labels, with_pairs
from relvae.metrics import METRICS, Metrics
from relvae.parsing.documents import FieldError
from relvae.sampling.by_label import ImagesByLabel, draw_pairs

PAIRS = 20_000


@torch.no_grad()
def score_equality(
    equal: Callable[[Tensor, Tensor], Tensor],
    codes: Tensor,
    labels: Tensor,
    classes: Sequence[int],
    others: Sequence[int] = (),
) -> dict[str, float]:
    """F1, accuracy and AUROC of the logits `equal` on balanced pairs, the same pairs for every model."""
    pairs = draw_pairs(ImagesByLabel(labels), classes, 2 * PAIRS, stream("pairs"), others).to(codes.device)
    logits = torch.cat([equal(*codes[part]) for part in pairs.split(4096, dim=1)]).cpu().numpy()
    if not np.isfinite(logits).all():
        return dict.fromkeys(("f1", "accuracy", "auroc"), float("nan"))
    truth, said = np.arange(len(logits)) % 2 == 1, logits > 0
    return {
        "f1": float(2 * (said & truth).sum() / (said.sum() + truth.sum())),
        "accuracy": float((said == truth).mean()),
        "auroc": auroc(logits[truth], logits[~truth]),
    }


def auroc(of_true: np.ndarray, of_false: np.ndarray) -> float:
    """The chance that a true pair scores over a false one. A tie counts half."""
    of_true, of_false = np.sort(of_true), np.sort(of_false)
    below, not_above = np.searchsorted(of_false, of_true, "left"), np.searchsorted(of_false, of_true, "right")
    return float((below + not_above).mean() / (2 * len(of_false)))


def _unseen(config: RunConfig, dataset: Dataset, split: str) -> list[int]:
    strict = split == "val" and config.selection_held_out
    return dataset.labels_of(config.selection_held_out if strict else config.held_out)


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
        needs += [(_unseen(config, dataset, split), split, "that are held out") for split in ("val", "test")]
        for labels, split, which in needs:
            if len(with_pairs(labels, dataset, split)) < 2:
                raise FieldError(
                    ("evaluations",),
                    f"zero-shot F1 needs two classes {which} with two labelled {split} images each. "
                    "Label more, or drop transductive from `evaluations`.",
                )

    def score(self, subject: EvaluationContext) -> Findings:
        config, dataset = subject.config, subject.dataset
        scores: list[Metrics] = [{} for _ in subject.models]
        for split in subject.splits:
            unseen = with_pairs(_unseen(config, dataset, split), dataset, split)
            seen = with_pairs(seen_labels(config, dataset), dataset, split)
            codes, labels = subject.coded(split).labelled()
            for model, replica_codes, replica in zip(subject.models, codes, scores, strict=True):
                among = partial(score_equality, partial(model.relation_logits, "Eq"), replica_codes, labels)
                replica[f"{split}/seen_f1"] = among(seen)["f1"]
                if config.has_views:
                    continue
                replica |= {f"{split}/zero_shot_{name}": value for name, value in among(unseen).items()}
                if subject.wants("zero_shot_any_f1"):
                    replica[f"{split}/zero_shot_any_f1"] = among(unseen, seen)["f1"]
        return Findings(scores)


EVALUATION = Transductive()
