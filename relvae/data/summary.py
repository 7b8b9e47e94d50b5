"""What was read, for the user to check: one line, a list of each image's split, and some images of each class."""

import io

import numpy as np
from PIL import Image

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.reading import pixels
from relvae.spreadsheets import csv_bytes

SAMPLES, MAX_CLASSES_SHOWN = 8, 50
FLAT_SHARE = 0.2  # Drawings and scans have at least this share of black or white pixels, and photographs less.


def summary(dataset: Dataset, config: RunConfig) -> str:
    splits, (channels, height, width) = dataset.splits.values(), dataset.shape
    sizes = [len(split.labels) for split in splits]
    colour = {1: "grey", 3: "colour"}.get(channels, f"{channels}-band")
    parts = [f"{sum(sizes):,} {colour} images, {height} high and {width} wide"]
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
    for relation in dataset.splits["train"].pairs:
        counts = [len({frozenset(pair) for pair in zip(*split.pairs[relation][:2], strict=True)}) for split in splits]
        parts.append(f"{sum(counts):,} pairs judged for {relation}, {counts[0]:,} in train")
    if groups := {name for split in splits if split.groups is not None for name in split.groups}:
        parts.append(f"{len(groups):,} groups")
    how, *left_out = dataset.remarks
    parts += [f"train {sizes[0]:,}, val {sizes[1]:,}, test {sizes[2]:,}, {how}", *left_out]
    line = f"Data: {'; '.join(parts)}."
    if not config.standardise and _look_like_photographs(dataset.splits["train"].images[:1000]):
        line += " For photographs, start from the presets `photos` and `photos-search`."
    return line


def _look_like_photographs(images: np.ndarray) -> bool:
    return bool(((images == 0) | (images == 255)).mean() < FLAT_SHARE)


def splits_csv(dataset: Dataset) -> bytes:
    """A row an image: its path or its row in the arrays, its split, the label that the run has, and its group."""
    classes = np.array([*dataset.classes, None], dtype=object)
    rows: list[tuple[object, ...]] = []
    for name, split in dataset.splits.items():
        blank = [None] * len(split.labels)
        names, groups = (blank if own is None else own.tolist() for own in (split.names, split.groups))
        rows += zip(names, [name] * len(blank), classes[split.labels], groups, strict=True)
    return csv_bytes([("image", "split", "label", "group"), *rows])


def samples(dataset: Dataset) -> list[tuple[str, bytes]]:
    """For each class, and for the images without one, a PNG of some training images as the model sees them."""
    train, found = dataset.splits["train"], []
    for label, name in [*enumerate(dataset.classes[:MAX_CLASSES_SHOWN]), (-1, "without a label")]:
        if len(chosen := np.flatnonzero(train.labels == label)[:SAMPLES]):
            strip, buffer = np.concatenate(list(pixels.viewable(train.images[chosen])), axis=2), io.BytesIO()
            Image.fromarray(strip.transpose(1, 2, 0)).save(buffer, "png")
            found.append((str(name), buffer.getvalue()))
    return found
