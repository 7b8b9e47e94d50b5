"""Which source a config's `dataset` names."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from relvae import extensions
from relvae.config.data import DataConfig
from relvae.config.places import DATASETS
from relvae.errors import InputError, suggest
from relvae.images.arrays import Array
from relvae.ingest import tables
from relvae.ingest.sources import folder, idx, npz, table
from relvae.ingest.sources.source import Source
from relvae.parsing.documents import FieldError
from relvae.progress import Progress

IDX_VALIDATION = 10_000


def open_source(config: DataConfig, arrays: npz.Arrays, progress: Progress, features: Array | None) -> Source:
    """The config's source. `arrays` are those of its .npz, if that has not been written yet.

    With the user's `features`, a table or arrays need have no images.
    """
    name = config.dataset
    path = Path(config.dataset)
    if tables.is_table(path) and not path.is_dir():
        return table.from_table(path, config, features)
    for field in ("image_column", "image_folder"):
        if getattr(config, field):
            raise FieldError((field,), "is for a dataset that is a table. Make `dataset` the table, or remove it.")
    has_more_than_features = bool(arrays.keys() - {npz.FEATURES})
    features_are_the_dataset = bool(arrays) and path.resolve() == Path(config.features or "").resolve()
    if has_more_than_features or features_are_the_dataset:
        return npz.from_memory("the arrays", arrays, features)
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return replace(npz.from_memory(name, {"x": digits.images / 16, "y": digits.target}), is_published=True)
    if name in idx.TORCHVISION_NAMES:
        return _from_idx(name, progress)
    if extensions.is_import_path(name):
        return _from_function(name)
    if path.is_dir():
        return folder.from_folder(path, config)
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path, or {suggest(path.name, DATASETS)}")
    if path.suffix.lower() not in (".npy", ".npz") and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a table, a folder, an .npz or an .npy. Make `dataset` one of those.")
    return npz.from_arrays(name, npz.open_arrays(path), features)


def _from_idx(name: str, progress: Progress) -> Source:
    train, train_labels, test, test_labels = idx.load(name, progress)
    if (len(train), len(test)) != (len(train_labels), len(test_labels)) or len(train) <= IDX_VALIDATION:
        raise InputError(f"the image and label files of {name} do not match. Fetch them again.")
    arrays = {"x_test": test, "y_test": test_labels}
    for key, values in (("x", train), ("y", train_labels)):
        arrays[f"{key}_train"], arrays[f"{key}_val"] = np.split(values, [-IDX_VALIDATION])
    return replace(npz.from_memory(name, arrays), is_published=True, is_shuffled=True)


def _from_function(path: str) -> Source:
    function = extensions.resolve(path)
    try:
        images, labels = function()
    except Exception as error:
        raise InputError(f"{path}() must return (images, labels), but: {error!r}") from error
    return npz.from_memory(path, npz.given_arrays(images, labels, None))
