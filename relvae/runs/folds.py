"""The models of a run's folds and class folds. They only give it scores, and are not kept."""

import io
from collections.abc import Sequence

import numpy as np
import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.learner import Learner
from relvae.engine.modes import new_learner
from relvae.evaluation.base import EvaluationContext
from relvae.models.joint import JointModel
from relvae.models.source import SourceModel
from relvae.runs import folders
from relvae.sampling.batches import Batches
from relvae.training import joint_task


def fold_learners(
    config: RunConfig, dataset: Dataset, device: torch.device, mode: str, sources: Sequence[SourceModel]
) -> list[Learner]:
    """A learner for each fold, which sees that fold's training images alone."""
    tasks = [joint_task(Batches(config, fold, "train", device), fold, sources) for fold in dataset.all_folds]
    return [new_learner(task, mode) for task in tasks]


def joints_of(learner: Learner) -> list[JointModel]:
    return [loss.model for loss in learner.modules]


def trained_folds(
    config: RunConfig, dataset: Dataset, device: torch.device, mode: str, sources: Sequence[SourceModel]
) -> list[list[JointModel]]:
    learners = fold_learners(config, dataset, device, mode, sources)
    for learner in learners:
        learner.train(config.steps)
    return [joints_of(learner) for learner in learners]


def out_of_fold_file(subject: EvaluationContext) -> dict[str, bytes]:
    """The folds' class probabilities as a run folder's file, from which its figures can be drawn later."""
    probabilities = subject.class_probabilities() if subject.folds else None
    if probabilities is None:
        return {}
    file = io.BytesIO()
    np.save(file, probabilities.astype(np.float32))
    return {folders.OUT_OF_FOLD: file.getvalue()}
