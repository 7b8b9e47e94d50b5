"""A trial on a worker. It touches the storage only: what Optuna and MLflow need goes back in messages."""

import gc
import os
import socket
import time
import traceback
import warnings
from typing import TYPE_CHECKING, Any

from ray import tune

from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key
from relvae.errors import Diverged, Notice, notice
from relvae.metrics import is_of_a_replica
from relvae.runs import folders
from sweeps.cluster import shipping
from sweeps.record.messages import Job, Message, State, StorageLost, Update
from sweeps.record.storage import MARKER, Storage

if TYPE_CHECKING:
    from relvae.runs.run import Run

SLICE_SECONDS = 2.0
USER_HOME = "RELVAE_USER_HOME"


class StorageFailure(Exception):
    """The fault of the node or the storage, and not of the trial."""


class RelvaeTrainable(tune.Trainable):
    """Each `step` trains for a moment, or up to a rung, so that a request to stop is soon heard."""

    def setup(self, config: dict[str, Any], datasets: dict[DataKey, Dataset], code: shipping.Bundle) -> None:  # type: ignore[override]
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        gc.set_threshold(50_000)  # The default spends seconds on what torch imports.
        self.datasets, self.copies = datasets, shipping.make_importable(code)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.job = Job.from_json(new_config["job"])
        self.files = Storage(self.job.storage)
        self.run: Run | None = None
        self.reported = self.job.reported_step
        self.saved_step, self.saved_at = 0, time.monotonic()
        return True

    def step(self) -> dict[str, Any]:
        with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
            try:
                content: Update | StorageLost = self._work()
            except StorageFailure as error:
                content = StorageLost(f"{socket.gethostname()} cannot use the storage {self.job.storage}: {error}")
                time.sleep(SLICE_SECONDS)  # The retry would fail as fast.
        notes = [str(warning.message) for warning in caught if warning.category is Notice]
        # As text, since Tune would flatten and copy a nested result several times.
        return {"message": Message(content, notes).to_json()}

    def _work(self) -> Update:
        starting, before = self.run is None, self.run.seconds if self.run else 0.0
        try:
            outcome, error = self._advance(), None
        except StorageFailure:
            raise
        except Diverged as diverged:
            outcome, error = State.DIVERGED, str(diverged)
        except Exception:
            outcome, error = State.FAILED, traceback.format_exc()
        if (run := self.run) is None:
            return Update(0, outcome=outcome, error=error)
        rows = {
            step: {name: value for name, value in row.items() if not is_of_a_replica(name)}
            for step, row in run.history.items()
            if step > self.reported
        }
        self.reported = max(self.reported, run.step)
        if outcome:
            self.run = None
        config, environment = (run.config.plain(), run.environment()) if starting else (None, None)
        return Update(run.step, rows, run.seconds - before, outcome, error, config, environment)

    def _advance(self) -> State | None:
        """Returns how the trial ended, if it has."""
        job = self.job
        if self.run is None:
            self.run = self._start()
            if self.run.step > self.reported:
                return None  # The checkpoint may hold a rung that the driver has yet to judge.
        run, steps = self.run, self.run.config.steps
        target = min([rung for rung in job.rungs if rung > run.step] + [steps])
        deadline = time.monotonic() + min(SLICE_SECONDS, job.checkpoint_seconds)
        run.train(min(target, run.step + 1))
        while run.step < target and time.monotonic() < deadline:
            run.train(min(target, run.step + 10))
        if run.step == steps:
            return self._finish(run)
        if run.step == target:
            run.evaluate(job.metrics)
        if run.step == target or time.monotonic() - self.saved_at >= job.checkpoint_seconds:
            self._save(run)
        return None

    def _start(self) -> "Run":
        from relvae.engine.hardware import choose_device
        from relvae.runs.run import Run

        try:
            if self.files.read(MARKER) is None:
                raise FileNotFoundError("it does not see the driver's files there")
            checkpoint = self.files.read(f"{self.job.folder}/{folders.CHECKPOINT}")
        except OSError as error:
            raise StorageFailure(error) from error
        device = choose_device("auto" if self.job.gpu else "cpu")
        if self.job.gpu and device.type == "cpu":
            notice(f"{socket.gethostname()} gave a trial a GPU that torch cannot use, so it trains on the CPU.")
        if not gc.get_freeze_count():
            gc.freeze()  # Or each full collection walks all that torch and Ray imported.
        config = RunConfig.parse(self.job.config)
        run = Run(config, self.datasets[data_key(config)], device, self.job.code, self.job.sharers)
        if checkpoint and not run.restore(checkpoint):
            notice(f"the checkpoint in {self.job.folder} is unusable, so that trial starts over.")
        self.saved_step = run.step
        return run

    def _save(self, run: "Run") -> None:
        try:
            self.files.write(f"{self.job.folder}/{folders.CHECKPOINT}", run.checkpoint())
            self.saved_step = run.step
        except OSError as error:
            notice(f"a checkpoint could not be written ({error.strerror or error}). Training goes on without it.")
        self.saved_at = time.monotonic()

    def _finish(self, run: "Run") -> State:
        files = run.finish(self.job.test)
        run.require(self.job.metrics)
        try:
            for name, content in files.items():
                self.files.write(f"{self.job.folder}/{name}", content)
        except OSError as error:
            self.run = None
            raise StorageFailure(error) from error
        return State.FINISHED

    def cleanup(self) -> None:
        if self.run and self.run.step > self.saved_step:
            self._save(self.run)
