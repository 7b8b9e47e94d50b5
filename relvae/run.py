"""Config in, run folder out: the one path that `train`, `rerun` and a sweep's trial all take."""

import io
import math
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch

from relvae import figures, folders, hardware
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.errors import InputError, Notice, check_format
from relvae.scoring import Diverged, Metrics, Scorer, summarise
from relvae.trained import TrainedModel
from relvae.training import Trainer

CHECKPOINT_FORMAT = 1
CURVE_POINTS = 24
EVALUATION_BATCHES = 32


def curve_steps(steps: int) -> list[int]:
    """The steps at which the training losses are measured."""
    interval = max(50, math.ceil(steps / CURVE_POINTS / 50) * 50)
    return [*range(interval, steps, interval), steps]


class Run:
    """`history` holds the metrics measured so far, by step. It travels with the checkpoint.

    `seconds` is the time that this process has spent on its training and evaluation.
    """

    def __init__(self, config: RunConfig, dataset: Dataset, device: torch.device) -> None:
        compiled = config.wants_compiling()
        if compiled and not hardware.has_compiler():
            warnings.warn(
                "without a C++ compiler and Python's headers, training runs uncompiled, and slower.",
                Notice,
                stacklevel=1,
            )
            compiled = False
        self.config = config = config.replace({"compile": "always" if compiled else "never"})
        self.dataset, self.device = dataset, device
        with self._arithmetic():
            self.trainer = Trainer(config, dataset, device, compiled)
        self.models = [TrainedModel(config, dataset.shape, dataset.classes, joint) for joint in self.trainer.models]
        self.history: dict[int, Metrics] = {}
        self.seconds = 0.0

    @property
    def step(self) -> int:
        return self.trainer.learner.step

    def _arithmetic(self) -> AbstractContextManager[None]:
        return hardware.arithmetic(self.config.threads, self.config.precision)

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.monotonic()
        with self._arithmetic():
            yield
        self.seconds += time.monotonic() - began

    def train(self, until: int) -> None:
        """Raises `Diverged` at the first point of the curve whose loss is not finite."""
        with self._working():
            for step in curve_steps(self.config.steps):
                if self.step < step <= until:
                    self.trainer.learner.train(step)
                    self._note([_prefixed("train", losses) for losses in self.trainer.losses("train", 4)])
            self.trainer.learner.train(until)

    def evaluate(
        self, evaluations: Collection[str], reasoners: Collection[str], splits: Sequence[str] = ("val",)
    ) -> Scorer:
        with self._working():
            scorer = Scorer(self.models, self.dataset, splits)
            for split in splits:
                for scores, losses in zip(scorer.scores, self.trainer.losses(split, EVALUATION_BATCHES), strict=True):
                    scores.update(_prefixed(split, losses))
            scorer.evaluate(evaluations, reasoners)
        self._note(scorer.scores)
        return scorer

    def _note(self, scores: list[Metrics]) -> None:
        for score in scores:
            for name, value in score.items():
                if not math.isfinite(value):
                    raise Diverged(f"{name} is {value} at step {self.step}")
        self.history.setdefault(self.step, {}).update(summarise(scores))

    def finish(self, test: bool) -> dict[str, bytes]:
        """Run every evaluation of the config, and return the run folder's files."""
        config = self.config
        scorer = self.evaluate(config.evaluations, config.reasoners, ("val", "test") if test else ("val",))
        with self._arithmetic():
            pictures = figures.draw_all(self.models[0], self.dataset, scorer.coded("val").codes[0], scorer.example)
        return pictures | folders.pack(self.models, self.history[self.step], self.environment())

    def environment(self) -> dict[str, str]:
        config = self.config
        own = {"threads": str(config.threads), "compile": config.compile, "data_hash": self.dataset.hash}
        return hardware.describe(self.device) | own

    def checkpoint(self) -> bytes:
        state = self.trainer.learner.state_dict()
        buffer = io.BytesIO()
        torch.save(
            {"format": CHECKPOINT_FORMAT, "config": self.config.plain(), "history": self.history, **state},
            buffer,
        )
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> bool:
        """False, with nothing changed, if the checkpoint is damaged or of another config."""
        try:
            state = torch.load(io.BytesIO(checkpoint), weights_only=True)
        except Exception:
            return False
        check_format("The checkpoint", state.get("format"), CHECKPOINT_FORMAT)
        if RunConfig.parse(state["config"]) != self.config:
            return False
        self.trainer.learner.load_state_dict(state)
        self.history = state["history"]
        return True


def _prefixed(split: str, metrics: Metrics) -> Metrics:
    return {f"{split}/{name}": value for name, value in metrics.items()}


def train(
    config: RunConfig,
    dataset: Dataset,
    out: Path,
    device: torch.device,
    on_step: Callable[[int], None] = lambda _: None,
) -> Metrics:
    """Train to the end and write the run folder. An interrupted run goes on from its checkpoint in `out`."""
    run, checkpoint = Run(config, dataset, device), out / folders.CHECKPOINT
    if checkpoint.exists() and not run.restore(checkpoint.read_bytes()):
        raise InputError(f"{out} holds an unfinished run of another config. Choose another --out.")
    for step in curve_steps(config.steps):
        if step > run.step:
            run.train(step)
            folders.write(out, {folders.CHECKPOINT: run.checkpoint()})
        on_step(step)
    folders.write(out, run.finish(test=True))
    checkpoint.unlink()
    return run.history[run.step]


def evaluate(folder: Path, config: RunConfig, dataset: Dataset, device: torch.device) -> Metrics:
    """Score a run folder's weights again, on the validation and test images."""
    run = Run(config.replace({"compile": "never"}), dataset, device)
    for replica, model in enumerate(run.models):
        model.joint.load_state_dict(folders.read_model(folder, replica, device).joint.state_dict())
    run.evaluate(config.evaluations, config.reasoners, ("val", "test"))
    return run.history[run.step]
