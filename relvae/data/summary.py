"""What was read, for the user to check: one line, a list of each image's split, and some images of each class."""

import io

import numpy as np
from PIL import Image

from relvae.config import DataConfig
from relvae.data.datasets import Dataset
from relvae.data.loading import MAX_CLASSES_SHOWN, SAMPLES
from relvae.spreadsheets import csv_bytes


def summary(dataset: Dataset, config: DataConfig) -> str:
    """The line that says what was read, and how it was split."""
    splits = dataset.whole_splits.values()
    sizes = [len(split.labels) for split in splits]
    parts = [_inputs(dataset, config, sum(sizes))]
    if (dataset.scale.black, dataset.scale.white) not in ((0, 1), (0, 255)):
        parts.append(f"{dataset.scale.black:g} is black and {dataset.scale.white:g} white")
    if classes := dataset.classes:
        labelled = [int((split.labels >= 0).sum()) for split in splits]
        names = ", ".join(map(str, classes)) if len(classes) <= 4 else f"{classes[0]} to {classes[-1]}"
        count = "all labelled" if labelled == sizes else f"{sum(labelled):,} labelled, {labelled[0]:,} in train"
        parts += [f"{len(classes)} classes ({names})", count]
    else:
        parts.append("no labels")
    for factor in dataset.factors:
        parts.append(f"factor {factor.name} ({factor.kind}{f', {len(factor.levels)}' if factor.levels else ''})")
    if groups := {name for split in splits if split.groups is not None for name in split.groups}:
        parts.append(f"{len(groups):,} groups")
    how, *others = dataset.remarks
    return f"Data: {'; '.join([*parts, f'train {sizes[0]:,}, val {sizes[1]:,}, test {sizes[2]:,}, {how}', *others])}."


def _inputs(dataset: Dataset, config: DataConfig, count: int) -> str:
    if dataset.backbone:
        height, width = dataset.backbone.size
        return f"{count:,} images, as {dataset.shape[0]:,} features from {config.backbone} at {height}×{width}"
    if len(dataset.shape) == 1:
        return f"{count:,} images, as {dataset.shape[0]:,} features of your own"
    channels, height, width = dataset.shape
    colour = {1: "grey", 3: "colour"}.get(channels, f"{channels}-band")
    return f"{count:,} {colour} images, {height} high and {width} wide"


def splits_csv(dataset: Dataset) -> bytes:
    """A table with a row an image: its path or row number, its split, its label in this run, its group and digest."""
    classes = np.array([*dataset.classes, None], dtype=object)
    rows: list[tuple[object, ...]] = []
    for name, split in dataset.whole_splits.items():
        blank = [None] * len(split.labels)
        names, groups, contents = (
            blank if column is None else column.tolist() for column in (split.names, split.groups, split.contents)
        )
        rows += zip(names, [name] * len(blank), classes[split.labels], groups, contents, strict=True)
    return csv_bytes([("image", "split", "label", "group", "content"), *rows])


def samples(dataset: Dataset) -> list[tuple[str, bytes]]:
    """For each class, and for the images without one, a PNG of some training images."""
    train, strips = dataset.splits["train"], []
    for label, name in [*enumerate(dataset.classes[:MAX_CLASSES_SHOWN]), (-1, "without a label")]:
        chosen = np.flatnonzero(train.labels == label)[:SAMPLES]
        if len(chosen) and (pictures := train.inputs.pictures(chosen)) is not None:
            Image.fromarray(np.concatenate(list(pictures), axis=2).transpose(1, 2, 0)).save(file := io.BytesIO(), "png")
            strips.append((str(name), file.getvalue()))
    return strips
