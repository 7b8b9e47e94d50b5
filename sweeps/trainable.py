"""A trial on a worker. It touches the storage only: what Optuna and MLflow need goes back in reports."""

import gc
import json
import os
import socket
import time
import traceback
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ray import tune

from relvae import folders
from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key
from relvae.errors import Notice
from sweeps.storage import MARKER, Storage

if TYPE_CHECKING:
    from relvae.run import Run

SLICE_SECONDS = 2.0
USER_HOME = "RELVAE_USER_HOME"


@dataclass(frozen=True)
class Job:
    """At each of `rungs`, the trial runs only the `evaluations` and `reasoners` that the objective needs."""

    config: dict[str, Any]
    storage: str
    folder: str
    reported_step: int
    rungs: list[int]
    evaluations: list[str]
    reasoners: list[str]
    test: bool
    gpu: bool
    checkpoint_seconds: float


class StorageFailure(Exception):
    """The fault of the node or the storage, and not of the trial."""


class RelvaeTrainable(tune.Trainable):
    """Each `step` trains for a moment, or up to a rung, so that a request to stop is soon heard."""

    def setup(self, config: dict[str, Any], datasets: dict[DataKey, Dataset]) -> None:  # type: ignore[override]
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        gc.set_threshold(50_000)  # The default spends seconds on what torch imports.
        self.datasets = datasets
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.job = Job(**json.loads(new_config["job"]))
        self.files = Storage(self.job.storage)
        self.run: Run | None = None
        self.reported = self.job.reported_step
        self.saved_step, self.saved_at = 0, time.monotonic()
        return True

    def step(self) -> dict[str, Any]:
        from relvae.scoring import Diverged

        starting, before = self.run is None, self.run.seconds if self.run else 0.0
        with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
            try:
                report = self._advance()
            except StorageFailure as error:
                report = {"lost": f"{socket.gethostname()} cannot use the storage {self.job.storage}: {error}"}
                time.sleep(SLICE_SECONDS)  # The retry would fail as fast.
            except Diverged as error:
                report = {"outcome": "diverged", "error": str(error)}
            except Exception:
                report = {"outcome": "failed", "error": traceback.format_exc()}
        report["step"] = self.run.step if self.run else 0
        if self.run and "lost" not in report:
            report["rows"] = {
                step: {name: value for name, value in row.items() if not name.startswith("replica")}
                for step, row in self.run.history.items()
                if step > self.reported
            }
            report["seconds"] = self.run.seconds - before
            self.reported = max(self.reported, self.run.step)
            if starting:
                report["environment"] = self.run.environment()
        if "outcome" in report:
            self.run = None
        report["notes"] = [str(w.message) for w in caught if w.category is Notice]
        # As text, since Tune would flatten and copy a nested result several times.
        return {"report": json.dumps(report)}

    def _advance(self) -> dict[str, Any]:
        job = self.job
        if self.run is None:
            self.run = self._start()
            if self.run.step > self.reported:
                return {}  # The checkpoint may hold a rung that the driver has yet to judge.
        run, steps = self.run, self.run.config.steps
        target = min([rung for rung in job.rungs if rung > run.step] + [steps])
        deadline = time.monotonic() + min(SLICE_SECONDS, job.checkpoint_seconds)
        run.train(min(target, run.step + 1))
        while run.step < target and time.monotonic() < deadline:
            run.train(min(target, run.step + 10))
        if run.step == steps:
            return self._finish(run)
        if run.step == target:
            run.evaluate(job.evaluations, job.reasoners)
        if run.step == target or time.monotonic() - self.saved_at >= job.checkpoint_seconds:
            self._save(run)
        return {}

    def _start(self) -> "Run":
        from relvae.hardware import choose_device
        from relvae.run import Run

        try:
            if self.files.read(MARKER) is None:
                raise FileNotFoundError("it does not see the driver's files there")
            checkpoint = self.files.read(f"{self.job.folder}/{folders.CHECKPOINT}")
        except OSError as error:
            raise StorageFailure(error) from error
        device = choose_device("auto" if self.job.gpu else "cpu")
        if self.job.gpu and device.type == "cpu":
            _note(f"{socket.gethostname()} gave a trial a GPU that torch cannot use, so it trains on the CPU.")
        if not gc.get_freeze_count():
            gc.freeze()  # Or each full collection walks all that torch and Ray imported.
        config = RunConfig.parse(self.job.config)
        run = Run(config, self.datasets[data_key(config)], device)
        if checkpoint and not run.restore(checkpoint):
            _note(f"the checkpoint in {self.job.folder} is unusable, so that trial starts over.")
        self.saved_step = run.step
        return run

    def _save(self, run: "Run") -> None:
        try:
            self.files.write(f"{self.job.folder}/{folders.CHECKPOINT}", run.checkpoint())
            self.saved_step = run.step
        except OSError as error:
            _note(f"a checkpoint could not be written ({error.strerror or error}). Training goes on without it.")
        self.saved_at = time.monotonic()

    def _finish(self, run: "Run") -> dict[str, Any]:
        files = run.finish(self.job.test)
        try:
            for name, content in files.items():
                self.files.write(f"{self.job.folder}/{name}", content)
        except OSError as error:
            self.run = None
            raise StorageFailure(error) from error
        return {"outcome": "finished", "config": run.config.plain()}

    def cleanup(self) -> None:
        if self.run and self.run.step > self.saved_step:
            self._save(self.run)


def _note(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=1)
