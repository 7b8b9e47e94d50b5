import warnings

import numpy as np
import pytest
from PIL import Image

from relvae.config.data import DataConfig
from relvae.data.summary import summary
from relvae.errors import Notice
from relvae.ingest.given import open_images, read_for_model
from relvae.ingest.loading import StoredData, load_dataset


def load(path, earlier=None, **fields):
    return load_dataset(DataConfig.parse({"dataset": str(path)} | fields), earlier=earlier and StoredData(earlier))


def load_quietly(path, **fields):
    """Any warning fails the test."""
    with warnings.catch_warnings(action="error", category=Notice):
        return load(path, **fields)


def in_source_order(dataset, what="images"):
    """By row number, or by the number that a file is named with."""
    splits = dataset.whole_splits.values()
    numbers = [int(str(name).rpartition("/")[2].partition(".")[0]) for split in splits for name in split.names]
    return np.concatenate([getattr(split, what) for split in splits])[np.argsort(numbers)]


def as_model_sees(given, dataset, scale=None):
    """The bytes that a model of this dataset gets for new images."""
    images, _ = open_images(given, shape=dataset.shape)
    return np.concatenate(list(read_for_model(images, dataset.shape, scale or dataset.scale)))


def line(dataset):
    return summary(dataset)


def split_by_name(dataset):
    return {name: part for part, split in dataset.whole_splits.items() for name in split.names.tolist()}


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
