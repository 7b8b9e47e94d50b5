"""The embeddings of a user's images, written as a file."""

import io
from pathlib import Path

import numpy as np

from relvae import atomic
from relvae.data import pixels
from relvae.data.datasets import read_npz
from relvae.errors import InputError
from relvae.models.trained import TrainedModel
from relvae.spreadsheets import csv_bytes


def _read_images(source: Path, model: TrainedModel) -> tuple[np.ndarray, list[str]]:
    channels, size = model.shape[0], model.shape[1:]
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images, an image, an .npy or an .npz.")
    if source.suffix.lower() not in (".npy", ".npz") or source.is_dir():
        paths = pixels.image_files(source) if source.is_dir() else [source]
        if not paths:
            raise InputError(f"{source} has no PNG or JPEG files.")
        names = [str(path.relative_to(source)) if source.is_dir() else path.name for path in paths]
        return pixels.from_files(paths, size, channels), names
    if source.suffix.lower() == ".npz":
        arrays = [array for array in read_npz(source).values() if array.ndim >= 3]
        if len(arrays) != 1:
            raise InputError(f"{source} has {len(arrays)} arrays that could be images. Save one in it.")
        array = arrays[0]
    else:
        try:
            array = np.load(source, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"cannot read {source} as a plain array: {error}") from error
    images = [pixels.with_channels(pixels.resize(image, size), channels) for image in pixels.from_array(array)]
    return np.stack(images), [str(index) for index in range(len(images))]


def encode(model: TrainedModel, source: Path, out: Path) -> int:
    """Write the embeddings of the images in `source`. Returns how many there are."""
    suffix = out.suffix.lower()
    if suffix not in (".npy", ".npz", ".csv"):
        raise InputError(f"--out {out}: end the name in .npy, .npz or .csv.")
    if out.resolve() == source.resolve():
        raise InputError(f"--out {out} would overwrite the images. Choose another name.")
    images, names = _read_images(source, model)
    codes, buffer = model.encode(images).numpy(), io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, codes)
    elif suffix == ".npz":
        np.savez(buffer, embeddings=codes, names=np.array(names))
    else:
        header = ["name", *(f"z{index}" for index in range(codes.shape[1]))]
        buffer.write(csv_bytes([header, *([name, *row] for name, row in zip(names, codes, strict=True))]))
    atomic.write(out, buffer.getvalue())
    return len(codes)
