"""From a config to its dataset: all that can be wrong with the columns is found before an image is decoded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relvae.config import RunConfig
from relvae.data import splits
from relvae.data.datasets import Classes, Dataset, Factor, Pairs, Split
from relvae.data.inputs import Pixels
from relvae.data.labels import read_factor, read_groups, read_labels
from relvae.data.pairs import read_pairs
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from relvae.progress import SILENT, Progress
from relvae.reading import pixels
from relvae.reading.columns import Columns
from relvae.reading.files import some
from relvae.reading.images import check_size
from relvae.reading.sources.choice import open_source
from relvae.reading.sources.npz import SPLIT, Arrays
from relvae.reading.sources.source import Source
from relvae.reading.split_names import SPLITS, TRAIN, UNUSED, split_named

MAX_IMAGE_VALUES = 3 * 256 * 256


@dataclass(frozen=True)
class _Known:
    """What the source says of its images, in its own order."""

    label_column: str | None
    classes: Classes
    labels: np.ndarray
    factors: dict[Factor, np.ndarray]
    pairs: dict[str, Pairs]
    group_names: np.ndarray | None
    groups: np.ndarray | None

    def scored(self) -> np.ndarray:
        """Which images an evaluation can use. If none has a label, a factor or a pair, the losses use all."""
        found = self.labels >= 0
        for values in self.factors.values():
            found |= ~np.isnan(values)
        for pairs in self.pairs.values():
            found[pairs.a] = found[pairs.b] = True
        return found if found.any() else ~found


def load_dataset(config: RunConfig, arrays: Arrays | None = None, progress: Progress = SILENT) -> Dataset:
    """`arrays` are those of the config's .npz, if it has not been written yet."""
    with _blaming("dataset"):
        source = open_source(config, arrays or {}, progress)
        known = _read_known(source, config)
        parts, how = _split(source, known, config)
        order = np.arange(len(parts)) if source.is_shuffled else splits.shuffled(len(parts))
        rows = [order[parts[order] == split] for split in range(len(SPLITS))]
        images, scale = _read_images(source, rows, config, progress)
    dataset = Dataset(
        _gather(source, known, rows, images),
        known.classes.names,
        known.classes.ordered,
        tuple(known.factors),
        scale,
        known.label_column,
        (how, *(f"left out {len(names):,}, {why} ({some(names)})" for why, names in source.left_out.items())),
    )
    if not source.is_published:
        _check_pixels(dataset)
    return dataset.with_label_budget(config.label_budget)


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        raise FieldError((field,), str(error)) from error


def _read_known(source: Source, config: RunConfig) -> _Known:
    columns, pairs, group_names, groups = source.columns, {}, None, None
    with _blaming("label"):
        label = columns.named(config.label) if config.label else source.label
    classes, labels = read_labels(columns, label, config)
    with _blaming("factors"):
        if label and label in map(columns.named, config.factor_columns):
            raise InputError(f"{label} is the label already, and plain relations such as Gr use it. Remove it here.")
        factors = dict(read_factor(columns, spec) for spec in config.factor_specs)
    if config.pairs:
        with _blaming("pairs"):
            pairs = read_pairs(Path(config.dataset).parent / config.pairs, source.find)
    if config.group:
        with _blaming("group"):
            group_names, groups = read_groups(columns, columns.named(config.group))
    others = [name for name in columns.values if name not in (source.image_column, source.split, config.group)]
    if others and not (label or factors or pairs):
        notice(f"there is no column `label`, so no image has one. To use one of {', '.join(others)}, set `label`.")
    return _Known(label, classes, labels, factors, pairs, group_names, groups)


def _split(source: Source, known: _Known, config: RunConfig) -> tuple[np.ndarray, str]:
    """Each image's split, and in words how they were decided."""
    with _blaming("split"):
        column = source.columns.named(config.split) if config.split else source.split
        parts = _given_parts(source.columns, column) if column else np.full(len(known.labels), TRAIN)
    scored = known.scored()
    for split, name in enumerate(SPLITS):
        if split != TRAIN and (own := parts == split).any() and not scored[own].any():
            notice(f"the {own.sum():,} images of the given {name} split have no labels, so they are left out.")
            parts[own] = UNUSED
    carved = [name for split, name in enumerate(SPLITS) if split != TRAIN and not (parts == split).any()]
    parts = splits.carve(parts, known.labels, scored, known.groups)
    if known.groups is not None and (broken := splits.broken_groups(parts, known.groups)):
        notice(
            f"{broken:,} groups lie in more than one of the given splits, which makes the scores too good. "
            "Mend the splits, or remove them to have the data split by group."
        )
    how = "by group" if config.group else "by class" if known.classes.names else "at random"
    if column:
        return parts, "split as given" + (f", with {' and '.join(carved)} carved from train {how}" if carved else "")
    return parts, f"split {how}"


def _given_parts(columns: Columns, name: str) -> np.ndarray:
    texts, positions = columns.distinct(name)
    named = [split_named(text) for text in texts]
    parts = np.array([*(UNUSED if split is None else split for split in named), UNUSED])[positions]
    if (parts == UNUSED).any():
        index = (parts == UNUSED).argmax()
        value = f"'{texts[positions[index]]}'" if positions[index] >= 0 else "empty"
        raise columns.error(index, f"{name} is {value}. Write train, val or test.")
    return parts


def _read_images(
    source: Source, rows: list[np.ndarray], config: RunConfig, progress: Progress
) -> tuple[np.ndarray, pixels.Scale]:
    channels, *size = source.images.shape(config.alpha is not False, progress)
    if config.image_size:
        size = [config.image_size] * 2
    # Files in colour may all be grey, which only decoding shows.
    _check_shape((1 if source.names else channels, *size))
    check_size(len(source.images), (channels, *size))
    scale = source.images.choose_scale(rows[TRAIN], config.alpha is not False, progress)
    images = source.images.read(np.concatenate(rows), size, scale, progress)
    _check_shape(images.shape[1:])
    return images, scale


def _check_shape(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise FieldError(
            ("image_size",),
            f"images of {shape[1]}×{shape[2]} pixels are past the limit of {MAX_IMAGE_VALUES:,} values each. "
            "Set image_size, such as 64, to scale them down.",
        )


def _gather(source: Source, known: _Known, rows: list[np.ndarray], images: np.ndarray) -> dict[str, Split]:
    table = (
        source.columns.frame([source.image_column]).drop(columns=SPLIT, errors="ignore") if source.has_table else None
    )
    names = np.array(source.names, dtype=object) if source.names else np.arange(len(source.images))
    places = np.full(len(names), -1)
    places[np.concatenate(rows)] = np.arange(len(images))
    pairs = {name: own._replace(a=places[own.a], b=places[own.b]) for name, own in known.pairs.items()}
    found, start = {}, 0
    for name, own in zip(SPLITS, rows, strict=True):
        end = start + len(own)
        found[name] = Split(
            Pixels(images[start:end]),
            known.labels[own],
            None if table is None else table.iloc[own].reset_index(drop=True),
            {factor.name: values[own] for factor, values in known.factors.items()},
            {relation: _ending_within(judged, start, end) for relation, judged in pairs.items()},
            names[own],
            None if known.group_names is None else known.group_names[known.groups][own],
        )
        start = end
    return found


def _ending_within(pairs: Pairs, start: int, end: int) -> Pairs:
    later = np.maximum(pairs.a, pairs.b)
    return pairs.where((start <= later) & (later < end))


def _check_pixels(dataset: Dataset) -> None:
    if count := splits.copies(*(split.images for split in dataset.splits.values())):
        notice(
            f"{count:,} validation and test images are identical to an image of another split, which makes the "
            "scores too good. Remove the copies, or give them one `group`."
        )
    if (highest := dataset.splits["train"].images.max()) <= pixels.NEARLY_BLACK:
        notice(f"the images are nearly black: their brightest value is {highest} of 255. Scale them to fill the range.")
