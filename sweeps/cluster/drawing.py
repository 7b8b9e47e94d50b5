"""Draws a winner's figures on a worker, from its stored weights."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key
from relvae.runs import folders
from sweeps.record.messages import DrawingJob, State, Update
from sweeps.record.storage import Storage


class Drawing:
    """Stands in a worker where an `Attempt` would. The same weights give the same figures, so it needs no staging."""

    def __init__(self, job: DrawingJob, datasets: Mapping[DataKey, Dataset]) -> None:
        self.job, self.datasets, self.storage = job, datasets, Storage(job.storage)

    def work(self) -> Update:
        try:
            for name, content in self._figures().items():
                self.storage.write(f"{self.job.folder}/{name}", content)
        except Exception as error:
            return Update(0, outcome=State.FAILED, error=f"{type(error).__name__}: {error}")
        return Update(0, outcome=State.FINISHED)

    def save(self) -> None:
        """It has nothing to go on from."""

    def _figures(self) -> dict[str, bytes]:
        from relvae.engine.hardware import choose_device
        from relvae.evaluation import figures
        from relvae.evaluation.base import EvaluationContext

        with tempfile.TemporaryDirectory() as scratch:
            for name in (folders.CONFIG, folders.INFO, folders.WEIGHTS):
                Path(scratch, name).write_bytes(self.storage.read(f"{self.job.folder}/{name}") or b"")
            model = folders.read_model(Path(scratch), 0, choose_device("cuda" if self.job.gpu else "cpu"))
        config = RunConfig.parse(self.job.config)
        return figures.files(model, EvaluationContext(config, self.datasets[data_key(config)], [model.joint], ["val"]))
