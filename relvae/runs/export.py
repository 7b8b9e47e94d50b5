"""A model's answers on a user's images, written as a file."""

import io
from pathlib import Path

import numpy as np

from relvae import owned
from relvae.errors import InputError
from relvae.models.trained import TrainedModel
from relvae.progress import Progress
from relvae.reading.files import some
from relvae.spreadsheets import csv_bytes


def check_out(out: Path, suffixes: tuple[str, ...]) -> None:
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out {out}: end the name in {' or '.join(suffixes)}.")
    owned.check_replaceable(out)


def encode(model: TrainedModel, source: Path, out: Path, progress: Progress) -> None:
    """Write the images' embeddings."""
    check_out(out, (".csv", ".npy", ".npz"))
    names, tensor = model.encode_named(source, progress)
    codes, buffer, suffix = tensor.numpy(), io.BytesIO(), out.suffix.lower()
    if suffix == ".npy":
        np.save(buffer, codes)
    elif suffix == ".npz":
        np.savez(buffer, embeddings=codes, names=np.array(names))
    else:
        header = ["name", *(f"z{index}" for index in range(codes.shape[1]))]
        buffer.write(csv_bytes([header, *([name, *row] for name, row in zip(names, codes, strict=True))]))
    owned.write(out, buffer.getvalue())
    progress.say(f"Wrote {len(codes):,} embeddings of size {codes.shape[1]} to {out}")
    if suffix == ".npy" and source.is_dir():
        progress.say(
            f"Its rows are the images sorted by path, as text: {some(names)}. A .csv or an .npz also holds the names."
        )


def predict(model: TrainedModel, source: Path, out: Path, progress: Progress) -> None:
    """Write the images' predictions."""
    check_out(out, (".csv",))
    table = model.predict(source, progress)
    owned.write(out, csv_bytes([table.columns, *zip(*(table[name].to_numpy() for name in table), strict=True)]))
    progress.say(f"Wrote predictions for {len(table):,} images to {out}")
