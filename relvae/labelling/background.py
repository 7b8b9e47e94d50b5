"""The work behind the page: one thread computes the features, and another refits the quick probe."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from relvae.backbones.backbone import Backbone
from relvae.backbones.extraction import Computer, Reader
from relvae.errors import InputError, Stopped
from relvae.labelling.task import LabellingTask
from relvae.progress import Progress

REST_SECONDS = 1.0  # Between two looks at whether there is anything new to fit.
UNLABELLED = 2000  # So many unlabelled images teach each fit, and may be chosen by it.
FEWEST_IMAGES = 4


class _UntilStopped(Progress):
    """Shows nothing, and ends the work that reports to it once `stop` is set."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop

    def check(self, done: int = 0) -> None:
        if self.stop.is_set():
            raise Stopped

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], object]]:
        yield self.check


class Background:
    """Keeps a task's advice and score up to date. Whatever goes wrong here, the labelling goes on."""

    def __init__(self, task: LabellingTask, compute: Computer) -> None:
        self._task = task
        self._compute = compute
        self._stop = threading.Event()
        self._random = np.random.default_rng(0)

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [threading.Thread(target=job, daemon=True) for job in (self.compute_features, self._keep_fitting)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()

    def compute_features(self) -> None:
        progress = _UntilStopped(self._stop)

        def compute(backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
            for features in self._compute(backbone, readers):
                progress.check()
                yield features

        with self._showing_problems("The features cannot be computed"), suppress(Stopped):
            for _ in self._task.data.compute_features(self._task.answered_images, progress, compute):
                progress.check()

    def _keep_fitting(self) -> None:
        fitted = None
        while not self._stop.wait(REST_SECONDS):
            state = self._state()
            if state != fitted:
                fitted = state
                self.refit()

    def _state(self) -> tuple[int, int, int]:
        """What changes when a new fit is due."""
        has_features = self._task.data.has_features
        answered = self._task.answered_images()
        return self._task.table.version, has_features[answered].sum(), min(has_features.sum(), 2 * UNLABELLED)

    def refit(self, with_score: bool = True) -> None:
        task = self._task
        data = task.data
        with self._showing_problems("The model cannot be fitted"):
            answers = task.answer_count()
            annotations = data.annotations(with_table=task.table.has_answers)
            unlabelled = np.flatnonzero(data.has_features & ~annotations.is_annotated())
            if data.has_features.sum() < FEWEST_IMAGES:
                return
            snapshot = data.snapshot(
                annotations, task.answered_images(), self._random.permutation(unlabelled)[:UNLABELLED]
            )
            task.advice = task.kind.advise(snapshot, task.may_be_chosen[snapshot.images], self._random)
            if with_score:
                task.note_score(answers, task.kind.score(snapshot))

    @contextmanager
    def _showing_problems(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not isinstance(error, InputError):
                traceback.print_exc()
            self._task.problems[what] = f"{what}: {error}"
        else:
            self._task.problems.pop(what, None)
