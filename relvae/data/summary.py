"""What was read, for the user to check: one line, a list of each image's split, and some images of each class."""

import io

import numpy as np
from PIL import Image

from relvae.data import storage
from relvae.data.datasets import Dataset, Factor
from relvae.data.file_names import SPLIT_LIST
from relvae.names import some
from relvae.relations import KINDS_OF_FACTORS, FactorKind
from relvae.spreadsheets import csv_bytes

# Of the training images, for each class.
SAMPLES = 8
MAX_CLASSES_SHOWN = 50


def summary(dataset: Dataset) -> str:
    """The line that says what was read, and how it was split."""
    splits = dataset.whole_splits
    parts = [_inputs(dataset)]
    if (dataset.scale.black, dataset.scale.white) not in ((0, 1), (0, 255)):
        parts.append(f"{dataset.scale.black:g} is black and {dataset.scale.white:g} white")
    parts += _labels(dataset)
    for factor in dataset.factors:
        if factor.kind not in KINDS_OF_FACTORS:
            continue
        levels = f", {len(factor.levels)}" if factor.levels else ""
        parts.append(f"factor {factor.name} ({factor.kind}{levels})")
    groups = {name for split in splits.values() if split.groups is not None for name in split.groups}
    if groups:
        parts.append(f"{len(groups):,} groups")

    sizes = [f"{name} {len(split.labels):,}" for name, split in splits.items()]
    remarks = dataset.prepared.facts.remarks if dataset.prepared else ()
    parts.append(", ".join([*sizes, *remarks[:1]]))  # The first remark says how it was split.
    return f"Data: {'; '.join([*parts, *remarks[1:], *dataset.remarks])}."


def _inputs(dataset: Dataset) -> str:
    count = sum(len(split.labels) for split in dataset.whole_splits.values())
    if dataset.backbone and dataset.prepared:
        height, width = dataset.backbone.size
        name = dataset.prepared.facts.backbone
        return f"{count:,} images, as {dataset.shape[0]:,} features from {name} at {height}×{width}"
    if len(dataset.shape) == 1:
        return f"{count:,} images, as {dataset.shape[0]:,} features of your own"
    channels, height, width = dataset.shape
    colour = {1: "grey", 3: "colour"}.get(channels, f"{channels}-band")
    return f"{count:,} {colour} images, {height} high and {width} wide"


def _labels(dataset: Dataset) -> list[str]:
    classes = dataset.classes
    others = _tags_and_measurement(dataset)
    if not classes:
        return others or ["no labels"]
    names = ", ".join(map(str, classes)) if len(classes) <= 4 else f"{classes[0]} to {classes[-1]}"
    is_labelled = np.concatenate([split.labels >= 0 for split in dataset.whole_splits.values()])
    in_train = (dataset.splits["train"].labels >= 0).sum()
    count = "all labelled"
    if not is_labelled.all():
        count = f"{is_labelled.sum():,} labelled" + (
            f", {in_train:,} in train" if len(dataset.whole_splits) > 1 else ""
        )
    return [f"{len(classes)} classes ({names})", count, *others]


def _tags_and_measurement(dataset: Dataset) -> list[str]:
    def values(factor: Factor) -> np.ndarray:
        return np.concatenate([split.values(factor) for split in dataset.whole_splits.values()])

    parts = []
    if tags := dataset.factors_of(FactorKind.TAG):
        tagged = np.isfinite([values(tag) for tag in tags]).any(axis=0).sum()
        parts += [f"{len(tags)} tags ({some([tag.name for tag in tags])})", f"{tagged:,} tagged"]
    for factor in dataset.factors_of(FactorKind.MEASUREMENT):
        known = values(factor)[np.isfinite(values(factor))]
        span = f" from {known.min():g} to {known.max():g}" if len(known) else ""
        parts += [f"the measurement {factor.name}{span}", f"{len(known):,} measured"]
    return parts


def files(dataset: Dataset) -> dict[str, bytes]:
    """What a run or a sweep stores of its dataset, by the files' names."""
    assert dataset.prepared
    return storage.pack(dataset.prepared) | {SPLIT_LIST: splits_csv(dataset)}


def splits_csv(dataset: Dataset) -> bytes:
    """A row an image: its path or row number, its split, its label in this run, its group, its digest and its fold."""
    classes = np.array([*dataset.classes, None], dtype=object)
    rows: list[tuple[object, ...]] = []
    for name, split in dataset.whole_splits.items():
        blank = np.full(len(split.labels), None)
        folds = blank
        if name == "train" and dataset.fold_numbers is not None:
            folds = np.where(dataset.fold_numbers >= 0, dataset.fold_numbers, blank)
        columns = (split.names, np.full(len(blank), name), classes[split.labels], split.groups, split.contents, folds)
        filled = [blank if column is None else column for column in columns]
        rows += zip(*(column.tolist() for column in filled), strict=True)
    return csv_bytes([("image", "split", "label", "group", "content", "fold"), *rows])


def samples(dataset: Dataset) -> list[tuple[str, bytes]]:
    """For each class, and for the images without one, a PNG of some training images."""
    train = dataset.splits["train"]
    strips = []
    for label, name in [*enumerate(dataset.classes[:MAX_CLASSES_SHOWN]), (-1, "without a label")]:
        chosen = np.flatnonzero(train.labels == label)[:SAMPLES]
        pictures = train.inputs.pictures(chosen) if len(chosen) else None
        if pictures is not None:
            strip = np.concatenate(list(pictures), axis=2).transpose(1, 2, 0)
            file = io.BytesIO()
            Image.fromarray(strip).save(file, "png")
            strips.append((str(name), file.getvalue()))
    return strips
