import warnings

import numpy as np
import pytest
from PIL import Image

from relvae.config import RunConfig
from relvae.data.loading import load_dataset
from relvae.errors import Notice


def load(path, **fields):
    return load_dataset(RunConfig.parse({"dataset": str(path)} | fields))


def load_quietly(path, **fields):
    """Any warning fails the test."""
    with warnings.catch_warnings(action="error", category=Notice):
        return load(path, **fields)


def in_source_order(dataset, what="images"):
    """By row number, or by the number that a file is named with."""
    splits = dataset.splits.values()
    numbers = [int(str(name).rpartition("/")[2].partition(".")[0]) for split in splits for name in split.names]
    return np.concatenate([getattr(split, what) for split in splits])[np.argsort(numbers)]


@pytest.fixture(scope="session")
def grey(digits):
    """120 different images, 16 high and 8 wide."""
    return digits.splits["train"].images[:120, 0].repeat(2, axis=1)


@pytest.fixture(scope="session")
def labels():
    return np.arange(120) % 6


@pytest.fixture
def save(tmp_path, grey, labels):
    """Writes a folder of each image as `picture(n)`, at `path(n)`."""

    def write(picture=lambda n: Image.fromarray(grey[n]), path=lambda n: f"{labels[n]}/{n:05}.png", **options):
        for n in range(len(grey)):
            (file := tmp_path / "data" / path(n)).parent.mkdir(parents=True, exist_ok=True)
            picture(n).save(file, **options)
        return tmp_path / "data"

    return write


@pytest.fixture
def npz(tmp_path, grey, labels):
    def write(**arrays):
        arrays = {"images": grey, "labels": labels} | arrays
        np.savez_compressed(tmp_path / "data.npz", **{k: v for k, v in arrays.items() if v is not None})
        return tmp_path / "data.npz"

    return write
