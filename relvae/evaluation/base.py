"""What an evaluation is, what it is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.hardware import on_device
from relvae.engine.randomness import seeded
from relvae.errors import Diverged
from relvae.evaluation import probing
from relvae.evaluation.baseline import fit_baselines
from relvae.metrics import Metrics
from relvae.models.intake import Intake
from relvae.models.joint import JointModel
from relvae.models.trained import TrainedModel, posterior_means
from relvae.parsing.documents import FieldError
from relvae.prediction.calibration import Fitted
from relvae.prediction.predictor import Predictions


class Coded(NamedTuple):
    """One split: codes (replicas, N, m) and labels (N,), which are -1 where unknown."""

    codes: Tensor
    labels: Tensor

    def labelled(self) -> "Coded":
        known = self.labels >= 0
        return self if known.all() else Coded(self.codes[:, known], self.labels[known])


class EvaluationContext:
    """A run's replicas as they stand, and the splits to score them on. Each split is encoded once.

    `wanted` names the only metrics that are needed, as at a rung. None is all.
    """

    def __init__(
        self,
        config: RunConfig,
        dataset: Dataset,
        joints: Sequence[JointModel],
        splits: Sequence[str],
        wanted: Collection[str] | None = None,
    ) -> None:
        self.config, self.dataset, self.joints, self.splits, self.wanted = config, dataset, joints, splits, wanted
        self.device = next(joints[0].parameters()).device
        self._coded: dict[str, Coded] = {}

    def wants(self, metric: str) -> bool:
        return self.wanted is None or metric in self.wanted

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
    def fitted(self) -> list[Fitted]:
        """Each replica's predictor. There is none if the data has nothing to predict."""
        fits = []
        for replica in range(len(self.joints)):
            codes = {name: self.coded(name).codes[replica].cpu().numpy() for name in ("train", "val")}
            fits.append(probing.fit(self.config, self.dataset, codes))
        return list(filter(None, fits))

    def predictions(self, replica: int, split: str) -> Predictions:
        return probing.predict(self.fitted[replica], self.dataset, split, self.coded(split).codes[replica])

    @cached_property
    def models(self) -> list[TrainedModel]:
        """The replicas as a user loads them, but for their predictors. This fits their baselines, if any."""
        config, dataset = self.config, self.dataset
        baselines: Sequence[Any] = [None] * len(self.joints)
        if config.fits_baseline:
            baselines = fit_baselines(config, dataset, *self.coded("train").labelled())
        return [
            TrainedModel(config, Intake.of(config, dataset), dataset.classes, joint, baseline)
            for joint, baseline in zip(self.joints, baselines, strict=True)
        ]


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

    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        """Whether it runs where `evaluations` is left out."""
        return self.supports(config, dataset)

    @abstractmethod
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        """The metrics that it will measure, without their split."""

    @abstractmethod
    def score(self, subject: EvaluationContext) -> Findings: ...
