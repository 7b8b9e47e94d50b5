"""A model's answers on a user's images, written as a file."""

import io
from pathlib import Path

import numpy as np

from relvae import owned
from relvae.errors import RunError
from relvae.models.trained import UNREADABLE, TrainedModel
from relvae.names import some
from relvae.prediction.predictor import UNFAMILIAR
from relvae.progress import Progress
from relvae.spreadsheets import csv_bytes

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
    table = model.predict(source, progress)
    columns = []
    for name in table:
        cells = zip(table[name].to_numpy(), table[name].isna(), strict=True)
        columns.append([name, *("" if is_missing else cell for cell, is_missing in cells)])
    owned.write(out, csv_bytes(zip(*columns, strict=True)))
    gaps = int(table[UNREADABLE].notna().sum()) if UNREADABLE in table else 0
    progress.say(f"Wrote predictions for {len(table) - gaps:,} images to {out}")
    if UNFAMILIAR.name in table:
        progress.say(_unfamiliar_note(int(table[UNFAMILIAR.name].eq(True).sum())))
    if gaps:
        raise RunError(
            f"{gaps:,} of the {len(table):,} images cannot be read. Their rows in {out} have no answers, "
            f"and give the cause in the column {UNREADABLE}."
        )


def _unfamiliar_note(count: int) -> str:
    if not count:
        return "None of them is unlike the images that the model learned from."
    return (
        f"Unlike the images that the model learned from: {count:,}. The column `unfamiliar` marks them, and their "
        "answers may be confident and wrong. About 2% of ordinary images are marked too."
    )
