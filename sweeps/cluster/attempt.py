"""One try at a trial, on a worker. It touches the storage only: what Optuna and MLflow need goes back in updates.

A worker that is cut off may live on, so it never writes a file under its real name. It stages the file, and moves it
there at the driver's next call, which only the current attempt gets. A new attempt first deletes all that is staged.
"""

import gc
import json
import os
import statistics
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset
from relvae.errors import Diverged, notice
from relvae.metrics import is_of_a_replica
from relvae.runs import folders
from sweeps.cluster import checks
from sweeps.record.messages import Job, NodeFault, Raised, State, Update
from sweeps.record.storage import FIGURE_FILES, PARTIAL, Storage, is_unfinished

if TYPE_CHECKING:
    from relvae.models.source import SourceModel
    from relvae.runs.run import Run
    from relvae.runs.source_models import SourceKey

SLICE_SECONDS = 2.0


class Attempt:
    """A trial in training on this worker, which the driver advances by calling `work`."""

    def __init__(
        self, job: Job, datasets: Mapping[DataKey, Dataset], sources: "Mapping[SourceKey, SourceModel] | None" = None
    ) -> None:
        self.job = job
        self.datasets = datasets
        self.sources = sources or {}
        self.storage = Storage(job.storage)
        self.run: Run | None = None
        self._reported = job.reported_step
        self._saved_step = 0
        self._saved_at = time.monotonic()
        self._staged: list[str] = []
        self._weights_hash: str | None = None
        self._resamples: list[list[float]] | None = None
        self._result: Update | None = None

    def work(self) -> Update | None:
        """Train for a moment, or up to a rung, so that a request to stop is soon heard. Raises an `AttemptLost`."""
        if self._result:
            with checks.using(self.storage):
                self._publish()
            return self._result
        with self._checkpointing():
            self._publish()
        update = self._work()
        if update.outcome is State.FINISHED:
            self._result = update  # Its scores count only once the weights that they belong to are in place.
            return None
        return update

    def save(self) -> None:
        """The last call to an attempt that is told to stop."""
        if self.run:
            with self._checkpointing():
                if self.run.step > self._saved_step:
                    self._stage_checkpoint(self.run)
                self._publish()

    def _work(self) -> Update:
        starting = self.run is None
        before = self.run.seconds if self.run else 0.0
        with self._losing_the_run_on_errors():
            try:
                outcome = self._advance()
                error = None
            except Diverged as diverged:
                outcome = State.DIVERGED
                error = str(diverged)
        run = self.run
        if run is None:
            return Update(0, outcome=outcome, error=error)
        rows = {
            step: {name: value for name, value in row.items() if not is_of_a_replica(name)}
            for step, row in run.history.items()
            if step > self._reported
        }
        self._reported = max(self._reported, run.step)
        if outcome:
            self.run = None
        environment = run.environment() if starting else None
        seconds = run.seconds - before
        return Update(run.step, rows, seconds, outcome, error, environment, self._weights_hash, self._resamples)

    @contextmanager
    def _losing_the_run_on_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None  # It may have stopped in mid-step, so it must not be saved.
            if isinstance(error, NodeFault):
                raise
            raise Raised(traceback.format_exc()) from None

    def _advance(self) -> State | None:
        """Returns how the trial ended, if it has."""
        job = self.job
        if self.run is None:
            self.run = self._start()
            if self.run.step > self._reported:
                return None  # The checkpoint may hold a rung that the driver has yet to judge.
        run = self.run
        steps = self.run.config.steps
        target = min([rung for rung in job.rungs if rung > run.step] + [steps])
        deadline = time.monotonic() + min(SLICE_SECONDS, job.checkpoint_seconds)
        run.train(min(target, run.step + 1))
        while run.step < target and time.monotonic() < deadline:
            run.train(min(target, run.step + 10))
        if run.step == steps:
            return self._finish(run)
        if run.step == target:
            run.evaluate(job.metrics)
        if run.step == target or time.monotonic() - self._saved_at >= job.checkpoint_seconds:
            with self._checkpointing():
                self._stage_checkpoint(run)
        return None

    def _start(self) -> "Run":
        folder = self.job.folder
        with checks.using(self.storage):
            self.storage.check_is_there()
            for name in self.storage.names(folder):
                if is_unfinished(name) or name in FIGURE_FILES:  # Those would be of other weights.
                    self.storage.delete(f"{folder}/{name}")
            checkpoint = self.storage.read(f"{folder}/{folders.CHECKPOINT}")
        checks.imports()
        if self.job.gpu:
            checks.gpu()
        from relvae.engine.hardware import choose_device
        from relvae.runs.run import Run, Unusable
        from relvae.runs.source_models import named_by

        if not gc.get_freeze_count():
            gc.freeze()  # Or each full collection walks all that torch and Ray imported.
        config = RunConfig.parse(self.job.config)
        device = choose_device("cuda" if self.job.gpu else "cpu")
        dataset = self.datasets[config.data_key]
        sources = named_by(config, self.sources)
        run = Run(config, dataset, device, self.job.code, self.job.sharers, fitted=self.job.fitted, sources=sources)
        if checkpoint:
            try:
                run.restore(checkpoint)
            except Unusable as error:
                notice(f"the checkpoint in {folder} is unusable ({error}), so that trial starts over.")
        self._saved_step = run.step
        return run

    def _finish(self, run: "Run") -> State:
        files = run.finish(self.job.test, draw=False) if self._reaches_the_bar(run) else run.files_without_weights()
        run.require(self.job.metrics)
        with checks.using(self.storage):
            self._stage(files)
        self._weights_hash = json.loads(files[folders.INFO])["weights_sha256"]
        self._resamples = run.in_and_out_of_bag(self.job.metrics)
        return State.FINISHED

    def _reaches_the_bar(self, run: "Run") -> bool:
        job = self.job
        if job.bar is None:
            return True
        scores = run.evaluate(job.metrics)
        score = statistics.fmean(scores[f"val/{name}"] for name in job.metrics)
        return score >= job.bar if job.maximise else score <= job.bar

    @contextmanager
    def _checkpointing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._staged = []
            self._saved_step = 0
            # Without the file's name, so that the warning is given once and not for every checkpoint.
            reason = os.strerror(error.errno) if error.errno else f"{self.storage.uri} does not take it"
            notice(f"a checkpoint could not be written ({reason}). Training goes on without it.")

    def _stage_checkpoint(self, run: "Run") -> None:
        self._saved_step = run.step
        self._saved_at = time.monotonic()
        self._stage({folders.CHECKPOINT: run.checkpoint()})

    def _staged_name(self, name: str) -> str:
        return f"{self.job.folder}/{name}.{self.job.attempt}{PARTIAL}"

    def _stage(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.storage.write(self._staged_name(name), content)
        self._staged = list(files)

    def _publish(self) -> None:
        for name in self._staged:
            self.storage.move(self._staged_name(name), f"{self.job.folder}/{name}")
        self._staged = []
