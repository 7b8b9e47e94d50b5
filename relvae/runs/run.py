"""Config in, run folder out: the one path that `train`, `rerun` and a sweep's trial all take."""

import io
import math
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.summary import summary
from relvae.engine import hardware
from relvae.engine.modes import new_learner
from relvae.engine.randomness import seeded
from relvae.errors import check_format, notice
from relvae.evaluation import figures, galleries, scoring
from relvae.evaluation.base import EvaluationContext, Findings
from relvae.metrics import Metrics, on_split
from relvae.models.joint import JointModel
from relvae.parsing.documents import FieldError
from relvae.runs import folders
from relvae.sampling.batches import Batches
from relvae.training import joint_task, measure_losses

CHECKPOINT_FORMAT = 2
CURVE_POINTS = 24
CURVE_BATCHES = 4


class Unfit(Exception):
    """A run cannot go on from a checkpoint. The message says why."""


def read_checkpoint(checkpoint: bytes) -> dict[str, Any]:
    try:
        state = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
    except Exception as error:
        raise Unfit("it is damaged") from error
    check_format("The checkpoint", state.get("format"), CHECKPOINT_FORMAT)
    return state


def curve_steps(steps: int) -> list[int]:
    """The steps at which the training losses are measured."""
    interval = max(50, math.ceil(steps / CURVE_POINTS / 50) * 50)
    return [*range(interval, steps, interval), steps]


class Run:
    """One config in training.

    Args:
        code: The hashes of the user's modules, to be recorded.
        sharers: How many runs are expected to share this one's gradient graph.

    Attributes:
        config: The config, whose `compile` now says how the run is trained.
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
    ) -> None:
        self.config, self.dataset, self.device, self.code = config, dataset, device, dict(code or {})
        self.history: dict[int, Metrics] = {}
        self.seconds = 0.0
        with self._working():
            self.batches = Batches(config, dataset, "train", device)
            self.learner = new_learner(joint_task(self.batches), config.compile, sharers)
        self.config = config.replace({"compile": self.learner.mode.value})
        self.joints: list[JointModel] = [loss.model for loss in self.learner.modules]

    @property
    def step(self) -> int:
        return self.learner.step

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.monotonic()
        with hardware.arithmetic(self.config.threads, self.config.precision):
            yield
        self.seconds += time.monotonic() - began

    def train(self, until: int) -> None:
        """Raises `Diverged` at the first point of the curve whose loss is not finite."""
        with self._working():
            for step in curve_steps(self.config.steps):
                if self.step < step <= until:
                    self.learner.train(step)
                    losses = measure_losses(self.joints, self.batches, CURVE_BATCHES)
                    self._note([on_split("train", own) for own in losses])
            self.learner.train(until)

    def evaluate(self, wanted: Collection[str] | None = None, splits: Sequence[str] = ("val",)) -> Metrics:
        """Measure the losses, and the `wanted` metrics or else all. Returns all that is known at this step."""
        self._score(EvaluationContext(self.config, self.dataset, self.joints, splits, wanted))
        self.require(wanted or ())
        return self.history[self.step]

    def require(self, metrics: Collection[str]) -> None:
        for name in metrics:
            if f"val/{name}" not in self.history[self.step]:
                raise FieldError(("evaluations",), f"none returned '{name}' this time. Return the same keys each time.")

    def _score(self, exam: EvaluationContext) -> Findings:
        with self._working():
            findings = scoring.score(exam)
        self._note(findings.scores)
        return findings

    def _note(self, scores: list[Metrics]) -> None:
        metrics = scoring.summarise(scores, self.step)
        self.history.setdefault(self.step, {}).update(metrics)

    def finish(self, test: bool, is_worth_drawing: Callable[[Metrics], bool] = lambda _: True) -> dict[str, bytes]:
        """Run every evaluation of the config, and return the run folder's files."""
        exam = EvaluationContext(self.config, self.dataset, self.joints, ("val", "test") if test else ("val",))
        findings, metrics = self._score(exam), self.history[self.step]
        pictures = self._figures(exam, findings) if is_worth_drawing(metrics) else {}
        return pictures | folders.pack(exam.models, metrics, self.environment())

    def _figures(self, exam: EvaluationContext, findings: Findings) -> dict[str, bytes]:
        with hardware.arithmetic(self.config.threads, self.config.precision), seeded("figures", device=self.device):
            drawn = figures.draw_all(exam.models[0], self.dataset, exam.coded("val").codes[0])
            drawn |= galleries.draw_all(exam.models[0], self.dataset, exam.coded("val").codes[0])
            drawn |= {name: draw() for name, draw in findings.figures.items()}
        return {f"figures/{name}.png": content for name, content in drawn.items()}

    def environment(self) -> dict[str, str]:
        config = self.config
        own = {"threads": str(config.threads), "compile": config.compile, "data_hash": self.dataset.hash}
        code = {folders.CODE + module: digest for module, digest in self.code.items()}
        return hardware.describe(self.device) | own | code

    def has_its_losses(self) -> bool:
        """Whether the training losses are what they were when this step was reached. On other data they are not."""
        then = self.history.get(self.step, {}).get("train/loss")
        with self._working():
            now = statistics.fmean(own["loss"] for own in measure_losses(self.joints, self.batches, CURVE_BATCHES))
        return then is None or math.isclose(now, then, rel_tol=1e-3)

    def checkpoint(self) -> bytes:
        about = {
            "format": CHECKPOINT_FORMAT,
            "config": self.config.plain(),
            "data_hash": self.dataset.hash,
            "data_summary": self._data_summary,
            "code": self.code,
            "history": self.history,
        }
        buffer = io.BytesIO()
        torch.save(about | self.learner.state_dict(), buffer)
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        """Raises `Unfit`, with nothing changed, if the checkpoint is damaged or is of another run."""
        state = read_checkpoint(checkpoint)
        then, now = RunConfig.parse(state["config"]).plain(), self.config.plain()
        if changed := [field for field in now if then[field] != now[field]]:
            raise Unfit("; ".join(f"{field} was {then[field]}, and is now {now[field]}" for field in changed))
        if state.get("data_hash", self.dataset.hash) != self.dataset.hash:
            raise Unfit(f"the data has changed {_difference(state['data_summary'], self._data_summary)}")
        if not self.learner.fits(state):
            raise Unfit("its network has other shapes")
        if modules := extensions.changed(state.get("code", {}), self.code):
            notice(f"the code of {modules} has changed since the checkpoint from which training goes on.")
        self.learner.load_state_dict(state)
        self.history = state["history"]

    @cached_property
    def _data_summary(self) -> str:
        return summary(self.dataset, self.config)


def _difference(then: str, now: str) -> str:
    if then == now:
        return "in some image, label or split, though its size and classes are the same"
    return f'from "{then}" to "{now}"'
