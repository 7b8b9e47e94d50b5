"""The figures of each cell's winner, which the driver draws from the stored weights at the end of a launch."""

import io
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset
from relvae.engine.hardware import choose_device
from relvae.evaluation.base import EvaluationContext
from relvae.runs import folders
from sweeps.record.journal import Record
from sweeps.record.storage import FIGURE_FILES, Storage, trial_folder
from sweeps.record.trial import Trial
from sweeps.results.standings import standing


def winners(record: Record) -> list[Trial]:
    """The winner of each cell whose search and final are over."""
    results = [standing(record, cell) for cell in record.manifest.cells]
    return [result.winner for result in results if result.decided and result.winner]


def has_figures(record: Record, trial: Trial) -> bool:
    """Whether a trial's folder has the figures that are drawn from its weights."""
    names = Storage.of(record).names(trial_folder(record, trial))
    return any(name in FIGURE_FILES and name != folders.PUZZLE for name in names)  # The trial drew the puzzle itself.


def draw(record: Record, trial: Trial, datasets: Mapping[DataKey, Dataset]) -> None:
    """Write a finished trial's figures into its folder. It uses the CPU, since a GPU here may be the workers'."""
    from relvae.evaluation import figures

    storage = Storage.of(record)
    folder = trial_folder(record, trial)
    with tempfile.TemporaryDirectory() as scratch:
        for name in (folders.CONFIG, folders.INFO, folders.WEIGHTS):
            content = storage.read(f"{folder}/{name}")
            if content is None:
                raise FileNotFoundError(f"{storage.uri}/{folder} has no {name}")
            Path(scratch, name).write_bytes(content)
        model = folders.read_model(Path(scratch), 0, choose_device("cpu"))
    out_of_fold = storage.read(f"{folder}/{folders.OUT_OF_FOLD}")
    probabilities = None if out_of_fold is None else np.load(io.BytesIO(out_of_fold))

    cell = next(cell for cell in record.manifest.cells if cell.name == trial.cell)
    config = RunConfig.parse(cell.relocated(trial.config))
    subject = EvaluationContext(config, datasets[config.data_key], [model.joint], ["val"], out_of_fold=probabilities)
    for name, content in figures.files(model, subject).items():
        storage.write(f"{folder}/{name}", content)
