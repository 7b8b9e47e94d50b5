"""Config in, run folder out: the one path that `train`, `rerun` and a sweep's trial all take."""

import io
import math
import statistics
import time
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from relvae import migration
from relvae.config import RunConfig
from relvae.config.places import PLACE_FIELDS
from relvae.data.datasets import Dataset
from relvae.data.summary import summary
from relvae.engine import hardware
from relvae.engine.modes import new_learner
from relvae.engine.randomness import seeded
from relvae.evaluation import scoring
from relvae.evaluation.base import EvaluationContext, Findings
from relvae.labelling.doubts import doubtful_table
from relvae.metrics import EARLY_WEIGHT, INFORMATION, LOSS_RATIO, Metrics, on_split
from relvae.models.joint import JointModel
from relvae.models.source import SourceModel
from relvae.parsing.documents import FieldError
from relvae.prediction import layers, resampling
from relvae.prediction.scores import probe_metrics
from relvae.runs import folders
from relvae.runs.folds import fold_learners, joints_of, out_of_fold_file
from relvae.sampling.batches import Batches
from relvae.training import joint_task, measure_losses

FREE_FIELDS = ("compile", *PLACE_FIELDS)  # These may change between a checkpoint and its resuming.
CURVE_POINTS = 24
CURVE_GRID = 50
CURVE_BATCHES = 4


class Unusable(Exception):
    """A run cannot go on from a checkpoint. The message says why."""


def read_checkpoint(checkpoint: bytes) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(checkpoint)) as archive:
            if archive.testzip():  # torch stores a checksum of each part, and never checks it.
                raise zipfile.BadZipFile
        state = dict(torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True))
    except Exception as error:
        raise Unusable("it is damaged") from error
    return migration.upgrade_checkpoint(state)


def curve_steps(steps: int) -> list[int]:
    """The steps at which the training losses are measured."""
    interval = math.ceil(steps / CURVE_POINTS / CURVE_GRID) * CURVE_GRID
    return [*range(interval, steps, interval), steps]


class Run:
    """One config in training. With cross-validation, each fold's model takes the same steps as the run's own.

    Args:
        code: The hashes of the user's modules, to be recorded.
        sharers: How many runs are expected to share this one's gradient graph.
        mode: How an earlier run of this config was trained. It goes before `compile`, so that the bits repeat.
        fitted: The fields whose values followed the data, to be recorded.
        sources: The trained models that the config starts from.

    Attributes:
        history: The metrics measured so far, by step. It travels with the checkpoint.
        seconds: The time that this process has spent on its training and evaluation.
    """

    def __init__(
        self,
        config: RunConfig,
        dataset: Dataset,
        device: torch.device,
        code: Mapping[str, str] | None = None,
        sharers: float = 1,
        mode: str | None = None,
        fitted: Collection[str] = (),
        sources: Sequence[SourceModel] = (),
    ) -> None:
        self.config = config
        self.dataset = dataset
        self.device = device
        self.code = dict(code or {})
        self.fitted = fitted
        self.sources = sources
        self.history: dict[int, Metrics] = {}
        self.seconds = 0.0
        self._last_scored: EvaluationContext | None = None  # Only while the weights are still those.
        with self._working():
            self.batches = Batches(config, dataset, "train", device)
            self.learner = new_learner(joint_task(self.batches, dataset, sources), mode or config.compile, sharers)
            self._fold_learners = fold_learners(config, dataset, device, self.learner.mode, sources)
            self._untrained = self._training_losses()

    @property
    def joints(self) -> list[JointModel]:
        return joints_of(self.learner)

    def _training_losses(self) -> list[Metrics]:
        return measure_losses(self.joints, self.batches, CURVE_BATCHES)

    @property
    def step(self) -> int:
        return self.learner.step

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.monotonic()
        with hardware.arithmetic(self.config.threads, self.config.precision, self.device):
            yield
        self.seconds += time.monotonic() - began

    def train(self, until: int) -> None:
        """Train up to a step. Raises `Diverged` at the first point of the curve whose loss is not finite."""
        self._last_scored = None
        with self._working():
            for step in curve_steps(self.config.steps):
                if self.step < step <= until:
                    self.learner.train(step)
                    self._note([on_split("train", losses) for losses in self._training_losses()])
            for learner in (self.learner, *self._fold_learners):
                learner.train(until)

    def _subject(self, splits: Sequence[str], wanted: Collection[str] | None = None) -> EvaluationContext:
        fold_joints = [joints_of(learner) for learner in self._fold_learners]
        return EvaluationContext(self.config, self.dataset, self.joints, splits, wanted, fold_joints)

    def evaluate(self, wanted: Collection[str] | None = None, splits: Sequence[str] = ("val",)) -> Metrics:
        """Measure the losses, and the `wanted` metrics or else all. Returns all that is known at this step."""
        self._score(self._subject(splits, wanted))
        self.require(wanted or ())
        return self.history[self.step]

    def require(self, metrics: Collection[str]) -> None:
        for name in metrics:
            if f"val/{name}" not in self.history[self.step]:
                raise FieldError(("evaluations",), f"none returned '{name}' this time. Return the same keys each time.")

    def _score(self, subject: EvaluationContext) -> Findings:
        self._last_scored = subject
        with self._working():
            findings = scoring.score(subject)
            self._note(findings.scores)
            self._note([self._health()])
        return findings

    def _health(self) -> Metrics:
        ratios = [
            now[term] / untrained[term]
            for now, untrained in zip(self._training_losses(), self._untrained, strict=True)
            for term in ("loss", "reconstruction")
            if untrained[term] > 0
        ]
        inputs = self.dataset.splits["train" if self.dataset.is_cross_validated else "val"].inputs
        with seeded("health", device=self.device):
            nats = [scoring.information(joint, inputs) for joint in self.joints]
        return {INFORMATION: min(nats), LOSS_RATIO: max(ratios, default=1.0)}

    def _note(self, scores: list[Metrics]) -> None:
        metrics = scoring.summarise(scores, self.step)
        self.history.setdefault(self.step, {}).update(metrics)

    def finish(self, test: bool, draw: bool) -> dict[str, bytes]:
        """Run every evaluation of the config, and return the run folder's files.

        Without `draw`, it leaves out the figures that can be drawn later from the weights.
        """
        splits = ("val", "test") if test else ("val",)
        subject = self._last_scored
        if subject is None or subject.asked_splits != splits:
            subject = self._subject(splits)
        subject.want_all()
        files = {f"figures/{name}.png": content() for name, content in self._score(subject).figures.items()}
        with self._working():
            predictors = [fitted.predictor for fitted in subject.fitted]
            models = subject.models
            files |= out_of_fold_file(subject)
            chosen_weight = layers.early_weight(self.config, self.dataset)
        if self.config.early_weight is None and chosen_weight is not None:
            self._note([{EARLY_WEIGHT: chosen_weight}])
        if draw:
            from relvae.evaluation import figures

            files |= figures.files(models[0], subject)
            doubtful = doubtful_table(self.dataset)
            if doubtful:
                files[folders.DOUBTFUL] = doubtful
        return files | folders.pack(models, predictors, self.history[self.step], self.environment(), self.fitted)

    def files_without_weights(self) -> dict[str, bytes]:
        """The folder of a run that has lost: its config, what `evaluate` has measured, and its weights' hash."""
        assert self._last_scored
        with self._working():
            models = self._last_scored.models
        files = folders.pack(models, [], self.history[self.step], self.environment(), self.fitted)
        del files[folders.WEIGHTS]
        return files

    def in_and_out_of_bag(self, metrics: Sequence[str]) -> list[list[float]] | None:
        """The mean of these validation metrics as last scored: on fixed resamples, and on what each of those left out.

        None unless they are a predictor's, and all on the same images.
        """
        known = probe_metrics(self.dataset)
        if self._last_scored is None or not metrics or not set(metrics) <= known.keys():
            return None
        parts = [
            resampling.in_and_out_of_bag(known[name], self.dataset, fitted.on_val)
            for name in metrics
            for fitted in self._last_scored.fitted
        ]
        if len({part.shape for part in parts}) > 1:
            return None
        return list(np.mean(parts, axis=0).round(4).tolist())

    def environment(self) -> dict[str, str]:
        """What, beside the config, decides the run's bits. `compile` is how it is really trained."""
        run = {"threads": str(self.config.threads), "compile": self.learner.mode.value, "data_hash": self.dataset.hash}
        code = {folders.CODE + module: digest for module, digest in self.code.items()}
        for source in self.sources:
            run |= source.environment()
        return hardware.describe(self.device) | run | code

    def has_its_losses(self) -> bool:
        """Whether the training losses are what they were when this step was reached. Other code changes them."""
        then = self.history.get(self.step, {}).get("train/loss")
        with self._working():
            now = statistics.fmean(losses["loss"] for losses in self._training_losses())
        return then is None or math.isclose(now, then, rel_tol=1e-3 if self.config.precision == "float32" else 2e-2)

    def checkpoint(self) -> bytes:
        about = {
            "format": migration.FORMAT,
            "config": self.config.plain(),
            "data_hash": self.dataset.hash,
            "data_summary": self._data_summary,
            "mode": self.learner.mode.value,
            "history": self.history,
            "folds": [learner.state_dict() for learner in self._fold_learners],
        }
        buffer = io.BytesIO()
        torch.save(about | self.learner.state_dict(), buffer)
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        """Go on from a checkpoint. Raises `Unusable`, and changes nothing, if it is damaged or of another run."""
        state = read_checkpoint(checkpoint)
        then = RunConfig.parse(state["config"]).plain()
        now = self.config.plain()
        free = {*FREE_FIELDS, *self.config.idle_fields()}
        changed = [field for field in now if then[field] != now[field] and field not in free]
        if changed:
            raise Unusable("; ".join(f"{field} was {then[field]}, and is now {now[field]}" for field in changed))
        version = state["stored_format"]
        if state["data_hash"] not in (None, self.dataset.hash):
            how = _difference(state["data_summary"], self._data_summary)
            raise Unusable(f"the data has changed {how}.{migration.why_data_may_differ(version)}".removesuffix("."))
        if reason := migration.why_training_differs(state["stored_config"], version, self.dataset.has_unlabelled):
            raise Unusable(reason.removesuffix("."))

        learners = [self.learner, *self._fold_learners]
        if state["mode"] != self.learner.mode:  # It goes on as it began, since each mode rounds in its own way.
            with self._working():
                learners = [new_learner(learner.task, state["mode"]) for learner in learners]
        states = [state, *state["folds"]]
        if not all(learner.fits(its_state) for learner, its_state in zip(learners, states, strict=True)):
            raise Unusable("its network has other shapes")
        for learner, its_state in zip(learners, states, strict=True):
            learner.load_state_dict(its_state)
        self.learner, *self._fold_learners = learners
        self.history = state["history"]
        self._last_scored = None

    @cached_property
    def _data_summary(self) -> str:
        return summary(self.dataset)


def _difference(then: str, now: str) -> str:
    if then == now:
        return "in some image, label or split, though its size and classes are the same"
    return f'from "{then}" to "{now}"'
