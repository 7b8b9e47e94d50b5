"""From a config to its dataset: all that can be wrong with the columns is found before an image is decoded."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from relvae.config import DataConfig
from relvae.data import contents, pairs, splits
from relvae.data.contents import Contents
from relvae.data.datasets import Dataset, Pairs, Split
from relvae.data.inputs import Features, Inputs, Pixels
from relvae.data.known import Known, blaming, read_known
from relvae.progress import SILENT, Progress
from relvae.reading.features import find_features
from relvae.reading.files import some
from relvae.reading.sources.choice import open_source
from relvae.reading.sources.npz import SPLIT, Arrays
from relvae.reading.sources.source import Source
from relvae.reading.split_names import SPLITS, TRAIN, UNUSED, VAL
from relvae.reading.stored_split import content_id

if TYPE_CHECKING:
    from relvae.backbones.extraction import Computer

VALIDATION_THUMBNAILS = 2000
SAMPLES, MAX_CLASSES_SHOWN = 8, 50  # Of the training images, for each class.


def load_dataset(
    config: DataConfig,
    arrays: Arrays | None = None,
    progress: Progress = SILENT,
    earlier: Path | None = None,
    compute: "Computer | None" = None,
    labelling: bool = False,
) -> Dataset:
    """The config's data, read, split and checked.

    Args:
        arrays: Those of the config's .npz, if it has not been written yet.
        earlier: A stored splits.csv. Its images keep their splits, and only others are placed.
        compute: Where a backbone's features are computed, if not on this machine's best device.
        labelling: Whether it is read to choose what to label, so that it need not be fit to train on.
    """
    with blaming("features"):
        features = find_features(config, arrays or {})
    with blaming("dataset"):
        source = open_source(config, arrays or {}, progress, features)
        known = read_known(source, config, labelling)
        splitter, count = splits.Splitter(source, known, config, labelling), len(source.images)
        if not (config.backbone or config.features):
            contents.check_pixels_fit(source, config, progress)
        digests = [] if source.is_published else source.images.digests(np.arange(count), progress)
        copies = splits.copy_numbers(digests or range(count))
        rows = splitter.rows(digests, copies, earlier)
        if features is not None:
            read = contents.given_features(source, rows, features, config, progress)
        elif config.backbone:
            read = contents.compute_features(source, rows, config, progress, compute)
        else:
            read = contents.read_pixels(source, rows, config, progress)
        places = _places(rows, count)
        if read.fingerprints and not source.is_published:  # Files that differ may have the same pixels.
            alike = splits.copy_numbers([read.fingerprints[at] if at >= 0 else row for row, at in enumerate(places)])
            if not np.array_equal(alike, copies):
                rows, copies = splitter.rows(digests, alike, earlier), alike
        if not labelling:
            splitter.check_scored(rows)
        scored_rows = splits.without_copies(rows, copies)
        placed = _gather(source, known, digests, rows, read, places)
        scored = _scored(placed, rows, scored_rows, known, read, places)
    dataset = Dataset(
        scored,
        known.classes.names,
        known.classes.ordered,
        tuple(known.factors),
        read.scale,
        known.label_column,
        _remarks(source, known, splitter, rows, scored_rows),
        read.backbone,
        placed={name: split for name, split in placed.items() if name != "train"},
    )
    return dataset.with_label_budget(config.label_budget)


def _places(rows: list[np.ndarray], count: int) -> np.ndarray:
    """Each image's position when those of the splits are joined, or -1."""
    places, order = np.full(count, -1), np.concatenate(rows)
    places[order] = np.arange(len(order))
    return places


def _parts(rows: list[np.ndarray], count: int) -> np.ndarray:
    """Each image's split, or UNUSED."""
    parts = np.full(count, UNUSED)
    for split, members in enumerate(rows):
        parts[members] = split
    return parts


def _taken(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Those rows, without a copy if they follow each other."""
    return values[places[0] : places[-1] + 1] if (np.diff(places) == 1).all() else values[places]


def _gather(
    source: Source, known: Known, digests: list[bytes], rows: list[np.ndarray], read: Contents, places: np.ndarray
) -> dict[str, Split]:
    """The splits as they were placed. Each has the pairs whose later image it holds."""
    count, table = len(places), None
    if source.has_table:
        table = known.columns.frame([source.image_column, known.group_column]).drop(columns=SPLIT, errors="ignore")
    names = np.array(source.names, dtype=object) if source.names else np.arange(count)
    content_ids = np.array([content_id(digest) for digest in digests], dtype=object)
    judged = {relation: pairs.as_pairs(judgements) for relation, judgements in known.judged.by_relation.items()}
    parts, numbers = _parts(rows, count), _places(rows, count)
    gathered = {}
    for split, (name, members) in enumerate(zip(SPLITS, rows, strict=True)):
        values = _taken(read.values, places[members])
        gathered[name] = Split(
            Features(values) if values.ndim == 2 else Pixels(values),
            known.labels[members],
            None if table is None else table.iloc[members].reset_index(drop=True),
            {factor.name: cells[members] for factor, cells in known.factors.items()},
            {
                relation: _renumbered(every.where(np.maximum(parts[every.a], parts[every.b]) == split), numbers)
                for relation, every in judged.items()
            },
            names[members],
            None if known.group_names is None else known.group_names[known.groups][members],
            content_ids[members] if digests else None,
            None if read.keys is None else read.keys[places[members]],
        )
    return gathered


def _renumbered(judged: Pairs, numbers: np.ndarray) -> Pairs:
    return judged._replace(a=numbers[judged.a], b=numbers[judged.b])


def _scored(
    placed: dict[str, Split],
    rows: list[np.ndarray],
    scored_rows: list[np.ndarray],
    known: Known,
    read: Contents,
    places: np.ndarray,
) -> dict[str, Split]:
    """The splits without the copies and the pairs that would make a score too good, and with their thumbnails."""
    order = np.concatenate(rows)
    parts, numbers = _parts(scored_rows, len(places))[order], _places(scored_rows, len(places))[order]
    scored = {}
    for split, (name, whole) in enumerate(placed.items()):
        usable = {
            relation: _renumbered(every.where(pairs.split_of_pairs(parts[every.a], parts[every.b]) == split), numbers)
            for relation, every in whole.pairs.items()
        }
        kept = whole.where(np.isin(rows[split], scored_rows[split]))
        inputs: Inputs = kept.inputs
        if isinstance(inputs, Features):
            shown = _shown(split, kept.labels, len(known.classes.names))
            pictures = read.thumbnails(at := places[scored_rows[split][shown]])
            thumbnails = {
                index: pictures[place] for index, place in zip(shown.tolist(), at, strict=True) if place in pictures
            }
            inputs = replace(inputs, thumbnails=thumbnails)
        scored[name] = replace(kept, inputs=inputs, pairs=usable)
    return scored


def _shown(split: int, labels: np.ndarray, classes: int) -> np.ndarray:
    """The images of a split that figures may show."""
    if split == TRAIN:
        by_class = [np.flatnonzero(labels == label)[:SAMPLES] for label in range(-1, min(classes, MAX_CLASSES_SHOWN))]
        return np.concatenate(by_class)
    return np.arange(min(len(labels), VALIDATION_THUMBNAILS) if split == VAL else 0)


def _remarks(
    source: Source, known: Known, splitter: splits.Splitter, rows: list[np.ndarray], scored_rows: list[np.ndarray]
) -> tuple[str, ...]:
    remarks, parts = list(splitter.remarks), _parts(scored_rows, len(known.labels))
    if count := sum(map(len, rows)) - sum(map(len, scored_rows)):
        remarks.append(f"not scored: {count:,} val and test images that are copies of an image in another split")
    remarks += [pairs.describe(*judged, parts) for judged in known.judged.by_relation.items()]
    remarks += known.judged.remarks
    if source.has_table:
        used = {"images": source.image_column, "labels": known.label_column}
        if named := [f"{what} from the column {column}" for what, column in used.items() if column]:
            remarks.append(", ".join(named))
    remarks += [f"left out {len(names):,}, {why} ({some(names)})" for why, names in source.left_out.items()]
    return (*remarks, *known.columns.remarks)
