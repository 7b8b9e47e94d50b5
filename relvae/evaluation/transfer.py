"""The transfer metrics of a run: on its `transfer_data`, on its class folds, or else on its held-out classes."""

import statistics

import numpy as np

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Features, kind_of
from relvae.evaluation import separation
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.baseline import check_held_out, unseen_labels
from relvae.metrics import TRANSFER_METRICS, Metrics, on_split
from relvae.parsing.documents import FieldError


def scored_images(config: RunConfig, dataset: Dataset, split: str) -> Split | None:
    """The images on which a split's transfer metrics are measured. None if there is no such split."""
    if dataset.transfer:
        return _scorable(dataset.transfer.get(split))
    if dataset.class_folds:
        return _scorable(dataset.class_folds[0].splits.get(split))
    if split not in dataset.splits:
        return None
    images = dataset.splits[split]
    return _scorable(images.take(np.flatnonzero(np.isin(images.labels, unseen_labels(config, dataset, split)))))


def _scorable(images: Split | None) -> Split | None:
    return None if images is None else images.take(separation.images_to_score(images.labels))


class Transfer(Evaluation):
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        return list(TRANSFER_METRICS)

    def needs_folds(self, dataset: Dataset) -> bool:
        return not dataset.has_transfer_sets

    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        return dataset.has_transfer_sets or (kind_of(dataset.shape) is Features and self.supports(config, dataset))

    def check(self, config: RunConfig, dataset: Dataset) -> None:
        if dataset.has_transfer_sets:
            return
        check_held_out(config, dataset)
        for split in dataset.scored_splits:
            images = scored_images(config, dataset, split)
            if config.has_views or images is None or not len(images.labels):
                raise FieldError(
                    ("evaluations",),
                    "transfer needs `transfer_data`, `class_folds`, or two `held_out` classes with two labelled "
                    f"{split} images each and no views. Set one, or drop transfer from `evaluations`.",
                )

    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        for split in subject.asked_splits if subject.dataset.has_transfer_sets else subject.splits:
            for replica, metrics in enumerate(scores):
                if subject.class_folds:
                    by_fold = [
                        _measure(fold, replica, split, _scorable(fold.dataset.splits.get(split)))
                        for fold in subject.class_folds
                    ]
                    metrics |= {name: statistics.fmean(fold[name] for fold in by_fold) for name in by_fold[0]}
                else:
                    metrics |= _measure(subject, replica, split, scored_images(subject.config, subject.dataset, split))
        return Findings(scores)


def _measure(subject: EvaluationContext, replica: int, split: str, images: Split | None) -> Metrics:
    if images is None or not len(images.labels):
        return {}
    dataset = subject.dataset
    ours = separation.measure(subject.embed(replica, images.inputs), images.labels)
    raw = dataset.remembered(
        ("raw transfer", split, images.labels.tobytes()),
        lambda: separation.measure(separation.raw_embedding(images.inputs, dataset.pooled_width), images.labels),
    )
    return on_split(split, separation.beside_reference(ours, raw, images.groups))


EVALUATION = Transfer()
