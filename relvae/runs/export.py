"""The embeddings of a user's images, written as a file."""

import io
from pathlib import Path

import numpy as np

from relvae import owned
from relvae.errors import InputError
from relvae.models.trained import TrainedModel
from relvae.progress import Progress
from relvae.reading import pixels
from relvae.reading.arrays import ArrayImages
from relvae.reading.files import FileImages, list_images, some, warn_of_dangling_links
from relvae.reading.images import Images, check_size
from relvae.reading.names import readable
from relvae.reading.sources.npz import open_arrays
from relvae.spreadsheets import csv_bytes


def encode(model: TrainedModel, source: Path, out: Path, progress: Progress) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".npy", ".npz", ".csv"):
        raise InputError(f"--out {out}: end the name in .npy, .npz or .csv.")
    owned.check_replaceable(out)
    images, names = _open(source, progress)
    check_size(len(images), (max(3, model.shape[0]), *model.shape[1:]))
    read = images.read(np.arange(len(images)), model.shape[1:], images.adapt_scale(model.scale, progress), progress)
    codes, buffer = model.encode_bytes(pixels.with_channels(read, model.shape[0])).numpy(), io.BytesIO()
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


def _open(source: Path, progress: Progress) -> tuple[Images, list[str]]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images, an image, an .npy or an .npz.")
    if source.is_dir():
        listing = list_images(source)
        warn_of_dangling_links(listing)
        if not listing.images:
            raise InputError(f"{source} has no images that Pillow reads.")
        for reason, names in listing.left_out.items():
            progress.say(f"Left out {len(names):,}, {reason} ({some(names)}).")
        return FileImages([f"{source}/{name}" for name in listing.images]), list(map(readable, listing.images))
    if source.suffix.lower() not in (".npy", ".npz"):
        return FileImages([str(source)]), [readable(source.name)]
    arrays = list(open_arrays(source).values())
    if len(arrays) != 1:
        arrays = [array for array in arrays if len(array.shape) >= 3]
    if len(arrays) != 1:
        raise InputError(f"{source} has {len(arrays)} arrays that could be images. Save one in it.")
    images = ArrayImages(arrays[0])
    check_size(len(images), ())
    return images, [str(index) for index in range(len(images))]
