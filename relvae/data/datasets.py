"""Any source of labelled images, as three splits of uint8 arrays."""

import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relvae import extensions
from relvae.config import DATASETS, Affects, ClassName, RunConfig, class_name
from relvae.data import idx, pixels
from relvae.errors import InputError, suggest
from relvae.parsing.documents import FieldError

MAX_CLASSES = 1000
MAX_IMAGE_VALUES = 3 * 256 * 256
MIN_PER_CLASS = 6
IDX_VALIDATION = 10_000
ARRAY_NAMES = (("images", "labels"), ("x", "y"), ("data", "target"), ("arr_0", "arr_1"))

DataKey = tuple[Any, ...]


@dataclass(frozen=True)
class Split:
    """Images as uint8 (N, C, H, W), their labels, and their rows of the dataset's table if it has one."""

    images: np.ndarray
    labels: np.ndarray
    table: Any = None

    def read_only(self) -> "Split":
        """For the user's code, which must not change what later steps and trials train on."""
        images = self.images.view()
        images.flags.writeable = False
        return Split(images, self.labels.copy(), None if self.table is None else self.table.copy())


@dataclass(frozen=True)
class Dataset:
    """Labels are positions in `classes`."""

    splits: dict[str, Split]
    classes: tuple[ClassName, ...]
    hash: str

    @property
    def shape(self) -> tuple[int, int, int]:
        _, channels, height, width = self.splits["train"].images.shape
        return channels, height, width

    def labels_of(self, names: Sequence[ClassName]) -> list[int]:
        return [_position(name, self.classes) for name in names]

    def withheld(self, config: RunConfig) -> list[int]:
        """The labels that Eq never sees."""
        if "held_out" in config.idle_fields():
            return []
        return self.labels_of(config.held_out + config.selection_held_out)


def _position(name: ClassName, classes: Sequence[ClassName]) -> int:
    if name in classes:
        return classes.index(name)
    folded = [str(known).lower() for known in classes]
    if str(name).lower() not in folded:
        raise InputError(f"the dataset has no class '{name}': {suggest(name, classes)}")
    return folded.index(str(name).lower())


def data_key(config: RunConfig) -> DataKey:
    """Configs with the same key have the same dataset."""
    return config.values(Affects.DATA)


def load_dataset(config: RunConfig, arrays: bytes | None = None) -> Dataset:
    """`arrays` is the content of the config's .npz, if that has not been written yet."""
    try:
        return _load(config, arrays)
    except FieldError:
        raise
    except InputError as error:
        raise FieldError(("dataset",), str(error)) from error


def _load(config: RunConfig, arrays: bytes | None) -> Dataset:
    parts = None
    if config.dataset in idx.TORCHVISION_NAMES:
        train, train_names, test, test_names = idx.load(config.dataset)
        if (len(train), len(test)) != (len(train_names), len(test_names)) or len(train) <= IDX_VALIDATION:
            raise InputError(f"the image and label files of {config.dataset} do not match. Fetch them again.")
        images, names = np.concatenate([train, test])[:, None], np.concatenate([train_names, test_names])
        parts = np.split(np.arange(len(images)), [len(train) - IDX_VALIDATION, len(train)])
    else:
        images, names = _read(config, arrays)
    if config.image_size:
        pixels.check_size(len(images), (images.shape[1], config.image_size, config.image_size))
        images = np.stack([pixels.resize(image, (config.image_size,) * 2) for image in images])
    _check_shape(images.shape[1:])
    classes, labels = _label(names, config.classes, len(images))
    parts = parts or _stratify(labels, classes)
    named = zip(("train", "val", "test"), parts, strict=True)
    splits = {name: Split(images[part], labels[part]) for name, part in named}
    digest = hashlib.sha256(repr((images.shape, classes)).encode())
    for split in splits.values():
        digest.update(np.ascontiguousarray(split.images).data)
        digest.update(split.labels.data)
    return Dataset(splits, classes, digest.hexdigest()[:16])


def _check_shape(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise FieldError(
            ("image_size",),
            f"images of shape {tuple(shape)} are past the limit of {MAX_IMAGE_VALUES:,} values each. "
            "Set image_size, such as 64, to scale them down.",
        )


def _read(config: RunConfig, unsaved: bytes | None) -> tuple[np.ndarray, Any]:
    if unsaved:
        given = np.load(io.BytesIO(unsaved))
        return pixels.from_array(given["images"]), given["labels"]
    if config.dataset == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return pixels.from_array(digits.images / 16), digits.target
    if extensions.is_import_path(config.dataset):
        function = extensions.resolve(config.dataset)
        try:
            images, names = function()
        except Exception as error:
            raise InputError(f"{config.dataset}() must return (images, labels), but: {error!r}") from error
        return pixels.from_array(images), names
    path = Path(config.dataset)
    if path.is_dir():
        return _read_folder(path, config.image_size)
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path, or {suggest(path.name, DATASETS)}")
    arrays = {key.lower(): value for key, value in read_npz(path).items()}
    for image_key, label_key in ARRAY_NAMES:
        if image_key in arrays and label_key in arrays:
            return pixels.from_array(arrays[image_key]), arrays[label_key]
    raise InputError(f"{path} holds {', '.join(arrays)}. Save its arrays as `images` and `labels`.")


def read_npz(path: Path) -> Mapping[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * pixels.MAX_VALUES:
                raise ValueError(f"it unpacks to over {4 * pixels.MAX_VALUES:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as an .npz of plain arrays: {error}.") from error


def _read_folder(folder: Path, image_size: int | None) -> tuple[np.ndarray, list[str]]:
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and not pixels.is_stray(path.name))
    if {"train", "test"} <= {path.name.lower() for path in subfolders}:
        raise InputError(f"{folder} is split into train and test. Name a folder of one subfolder per class.")
    files = [(path, subfolder.name) for subfolder in subfolders for path in pixels.image_files(subfolder)]
    if not files:
        raise InputError(f"{folder} has no PNG or JPEG files in subfolders. Use one subfolder per class.")
    paths, names = [path for path, _ in files], [name for _, name in files]
    for subfolder in subfolders:
        # Dropping a class unasked would change which class succeeds which.
        if subfolder.name not in names and isinstance(class_name(subfolder.name), int):
            raise InputError(f"the class folder {subfolder} has no PNG or JPEG files. Fill or remove it.")
    size = (image_size, image_size) if image_size else pixels.commonest_size(paths)
    _check_shape((1, *size))
    return pixels.from_files(paths, size), names


def _label(given: Any, order: tuple[ClassName, ...], count: int) -> tuple[tuple[ClassName, ...], np.ndarray]:
    array = np.asarray(given)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count} images, but labels of shape {array.shape}. Give one label each.")
    unique, inverse = np.unique(array.astype(str).ravel(), return_inverse=True)
    names = [class_name(name) for name in unique]
    found = list(dict.fromkeys(names))
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(f"the dataset has {len(found)} classes. It needs 2 to {MAX_CLASSES}.")
    if order:
        try:
            classes = [found[_position(name, found)] for name in order]
        except InputError as error:
            raise FieldError(("classes",), str(error)) from error
        if missing := [name for name in found if name not in classes]:
            raise FieldError(("classes",), f"{missing} are in the dataset too. List every class, in order.")
    elif all(map(_is_number, found)):
        classes = sorted(found, key=float)
    else:
        raise FieldError(
            ("classes",),
            "class order decides Gr and Su, and these names are not all numbers. State it, lowest first: "
            f"classes: [{', '.join(map(str, found))}]",
        )
    return tuple(classes), np.array([classes.index(name) for name in names], dtype=np.int64)[inverse]


def _is_number(name: ClassName) -> bool:
    try:
        return math.isfinite(float(name))
    except ValueError:
        return False


def _stratify(labels: np.ndarray, classes: Sequence[ClassName]) -> list[np.ndarray]:
    """60, 20 and 20% of each class. The seed is fixed, so no run trains on another run's test images."""
    # RandomState's stream is frozen across NumPy releases, and Generator's is not.
    order = np.random.RandomState(0).permutation(len(labels))
    part = np.zeros(len(labels), dtype=int)
    for label, name in enumerate(classes):
        members = np.flatnonzero(labels[order] == label)
        if len(members) < MIN_PER_CLASS:
            raise InputError(
                f"class '{name}' has {len(members)} images. Each needs {MIN_PER_CLASS} or more, two a split."
            )
        held = max(2, round(0.2 * len(members)))
        part[members[:held]], part[members[held : 2 * held]] = 1, 2
    return [order[part == index] for index in range(3)]
