"""A model's answers on a user's images, written as a file."""

import io
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relvae import owned
from relvae.errors import RunError
from relvae.models.intake import NewImages
from relvae.models.trained import UNREADABLE, TrainedModel
from relvae.names import some
from relvae.prediction.predictor import UNFAMILIAR
from relvae.progress import Progress
from relvae.spreadsheets import csv_bytes

if TYPE_CHECKING:
    from pandas import Series

CODES_SUFFIXES = (".csv", ".npy", ".npz")
PREDICTIONS_SUFFIXES = (".csv",)


def encode(model: TrainedModel, source: Path, out: Path, progress: Progress) -> None:
    """Write the images' embeddings. If some images cannot be read, that is an error once the file is written."""
    names, tensor = model.encode_named(source, progress)
    codes = tensor.numpy()
    suffix = out.suffix.lower()
    owned.write(out, _codes_file(names, codes, suffix))
    gaps = int(np.isnan(codes).all(axis=1).sum())
    progress.say(f"Wrote {len(codes) - gaps:,} embeddings of size {codes.shape[1]} to {out}")
    if suffix == ".npy" and source.is_dir():
        progress.say(
            f"Its rows are the images sorted by path, as text: {some(names)}. A .csv or an .npz also holds the names."
        )
    if gaps:
        raise RunError(f"{gaps:,} of the {len(codes):,} images cannot be read, so their rows in {out} are NaN.")


def _codes_file(names: list[str], codes: np.ndarray, suffix: str) -> bytes:
    if suffix == ".csv":
        header = ["name", *(f"z{index}" for index in range(codes.shape[1]))]
        rows = [[name, *code] for name, code in zip(names, codes, strict=True)]
        return csv_bytes([header, *rows])
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, codes)
    else:
        np.savez(file, embeddings=codes, names=np.array(names))
    return file.getvalue()


def predict(model: TrainedModel, source: Path, out: Path, progress: Progress) -> None:
    """Write the images' predictions. If some images cannot be read, that is an error once the file is written."""
    model.check_can_predict()
    written = model.intake.answer(partial(_write_predictions, model, out), source, model.device, progress)
    progress.say(f"Wrote predictions for {written.rows - written.broken:,} images to {out}")
    if written.unfamiliar is not None:
        progress.say(_unfamiliar_note(written.unfamiliar))
    if written.broken:
        raise RunError(
            f"{written.broken:,} of the {written.rows:,} images cannot be read. Their rows in {out} have no answers, "
            f"and give the cause in the column {UNREADABLE}."
        )


class _Written(NamedTuple):
    """The counts of a table's rows. `unfamiliar` is None if the model does not tell."""

    rows: int
    broken: int
    unfamiliar: int | None


def _write_predictions(model: TrainedModel, out: Path, new: NewImages) -> _Written:
    """Few rows are in memory at a time."""
    unfamiliar = []
    with owned.writing(out) as append:
        for number, table in enumerate(model.tables(new)):
            if number == 0:
                append(csv_bytes([table.columns]))
            columns = [_cells(table[name]) for name in table]
            append(csv_bytes(zip(*columns, strict=True)))
            if UNFAMILIAR.name in table:
                unfamiliar.append(int(table[UNFAMILIAR.name].eq(True).sum()))
    return _Written(len(new.names), len(new.broken), sum(unfamiliar) if unfamiliar else None)


def _cells(column: "Series") -> list[object]:
    """Each value keeps its own type, so that a float32 is written with no more digits than it has."""
    cells = zip(column.to_numpy(), column.isna(), strict=True)
    return ["" if is_missing else cell for cell, is_missing in cells]


def _unfamiliar_note(count: int) -> str:
    if not count:
        return "None of them is unlike the images that the model learned from."
    return (
        f"Unlike the images that the model learned from: {count:,}. The column `unfamiliar` marks them, and their "
        "answers may be confident and wrong. About 2% of ordinary images are marked too."
    )
