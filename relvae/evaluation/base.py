"""What an evaluation is, what it is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Inputs
from relvae.engine.hardware import on_device
from relvae.engine.randomness import seeded
from relvae.errors import Diverged
from relvae.evaluation import probing
from relvae.evaluation.baseline import fit_baselines, seen_labels
from relvae.evaluation.probing import FittedPredictor
from relvae.metrics import Metrics
from relvae.models.intake import Intake
from relvae.models.joint import JointModel
from relvae.models.kept import KeptFeatures
from relvae.models.trained import TrainedModel, posterior_means
from relvae.parsing.documents import FieldError
from relvae.prediction.kinds import OutputKind, Predictions


class Coded(NamedTuple):
    """One split: codes (replicas, N, m) and labels (N,), which are -1 where unknown."""

    codes: Tensor
    labels: Tensor

    def labelled(self) -> "Coded":
        known = self.labels >= 0
        return self if known.all() else Coded(self.codes[:, known], self.labels[known])


class EvaluationContext:
    """A run's replicas as they stand, and the splits to score them on. Each split is encoded once.

    Args:
        splits: Those of them that the dataset has are scored.
        wanted: The only metrics that are needed, as at a rung. None is all.
        fold_joints: The replicas of each of the dataset's `all_folds`. They give validation and transfer scores.
        out_of_fold: In place of those, the probabilities that they gave to the validation images' classes.
        is_fold: Whether it is one of another context's folds, whose predictions that one pools.

    Attributes:
        splits: The splits that `joints` have not trained on, and are scored on.
        predicted_splits: Those on which the predictor is scored.
        asked_splits: Those that were asked for, which `transfer_data` and class folds may have though it has not.
    """

    def __init__(
        self,
        config: RunConfig,
        dataset: Dataset,
        joints: Sequence[JointModel],
        splits: Sequence[str],
        wanted: Collection[str] | None = None,
        fold_joints: Sequence[Sequence[JointModel]] = (),
        out_of_fold: np.ndarray | None = None,
        is_fold: bool = False,
    ) -> None:
        self.config = config
        self.dataset = dataset
        self.joints = joints
        self.wanted = wanted
        self.device = next(joints[0].parameters()).device
        self._out_of_fold = out_of_fold
        self._coded: dict[str, Coded] = {}

        self.asked_splits = splits
        splits = [name for name in splits if name in dataset.splits]
        self.splits = [name for name in splits if not (name == "val" and dataset.is_cross_validated)]
        self.predicted_splits = [] if is_fold else splits
        self.folds = [
            EvaluationContext(config, fold, its_joints, ["val"], wanted, is_fold=True)
            for fold, its_joints in zip(dataset.folds, fold_joints, strict=False)
        ]
        self.class_folds = [
            EvaluationContext(config, fold, its_joints, self.asked_splits, wanted, is_fold=True)
            for fold, its_joints in zip(dataset.class_folds, fold_joints[len(dataset.folds) :], strict=False)
        ]

    def wants(self, metric: str) -> bool:
        return self.wanted is None or metric in self.wanted

    def want_all(self) -> None:
        """Ask for every metric from now on. The codes and the predictors that it has are kept."""
        self.wanted = None
        for fold in (*self.folds, *self.class_folds):
            fold.want_all()

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            split = self.dataset.splits[name]
            with seeded("codes", name, device=self.device):
                codes = torch.stack([posterior_means(joint, split.inputs) for joint in self.joints])
            if not codes.square().isfinite().all():
                raise Diverged("the codes are not finite")
            self._coded[name] = Coded(codes, on_device(split.labels, self.device))
        return self._coded[name]

    @cached_property
    def fitted(self) -> list[FittedPredictor]:
        """Each replica's predictor. There is none if the data has nothing to predict."""
        fits = []
        for replica in range(len(self.joints)):
            fold_codes = [fold._codes(replica) for fold in self.folds]
            fits.append(probing.fit(self.config, self.dataset, self._codes(replica), fold_codes))
        return list(filter(None, fits))

    def _codes(self, replica: int) -> probing.Codes:
        return {name: self.coded(name).codes[replica].cpu().numpy() for name in ("train", "val")}

    def class_probabilities(self) -> np.ndarray | None:
        """The first replica's for the validation images, if it predicts classes."""
        if self.dataset.is_cross_validated and not self.folds:
            return self._out_of_fold
        answers = self.fitted[0].on_val if self.fitted else {}
        return next((values for output, values in answers.items() if output.kind is OutputKind.LABEL), None)

    def predictions(self, replica: int, split: str) -> Predictions:
        return probing.predict(self.fitted[replica], self.dataset, split, self.coded(split).codes[replica])

    @cached_property
    def models(self) -> list[TrainedModel]:
        """The replicas as a user loads them, but for their predictors. This fits their baselines, if any."""
        config = self.config
        dataset = self.dataset
        baselines: Sequence[Any] = [None] * len(self.joints)
        if config.fits_baseline:
            baselines = fit_baselines(config, dataset, *self.coded("train").labelled())
        return [
            TrainedModel(config, Intake.of(config, dataset), dataset.classes, joint, baseline, kept)
            for joint, baseline, kept in zip(self.joints, baselines, self._kept, strict=True)
        ]

    @cached_property
    def _kept(self) -> list[KeptFeatures | None]:
        """Each replica's kept features. Only the labels that Eq is taught have a say in them."""
        config = self.config
        if not config.feature_share:
            return [None] * len(self.joints)
        taught = seen_labels(config, self.dataset) if "Eq" in config.context else []
        by_replica = self.coded("train").codes
        return [KeptFeatures.fitted(self.dataset, taught, latents, config.feature_share) for latents in by_replica]

    def embed(self, replica: int, inputs: Inputs) -> Tensor:
        """The codes that a user would get for these inputs. No baseline is fitted for that."""
        intake = Intake.of(self.config, self.dataset)
        model = TrainedModel(self.config, intake, self.dataset.classes, self.joints[replica], kept=self._kept[replica])
        codes = model.embed(inputs)
        if not codes.square().isfinite().all():
            raise Diverged("the codes are not finite")
        return codes


@dataclass(frozen=True)
class Findings:
    """What an evaluation gives back: each replica's metrics, and by name the functions that draw its PNG files."""

    scores: list[Metrics]
    figures: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)


class Evaluation(ABC):
    """One way to judge a model. A built-in one is the `EVALUATION` of its module."""

    def check(self, config: RunConfig, dataset: Dataset) -> None:  # noqa: B027
        """Raise a `FieldError` if it cannot run."""

    def supports(self, config: RunConfig, dataset: Dataset) -> bool:
        try:
            self.check(config, dataset)
        except FieldError:
            return False
        return True

    def needs_folds(self, dataset: Dataset) -> bool:
        """Whether, if the dataset is cross-validated, only its folds can give the validation scores."""
        return True

    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        """Whether it runs where `evaluations` is left out."""
        return self.supports(config, dataset)

    @abstractmethod
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        """The metrics that it will measure, without their split."""

    @abstractmethod
    def score(self, subject: EvaluationContext) -> Findings: ...
