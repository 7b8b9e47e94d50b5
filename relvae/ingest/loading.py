"""From a config to its dataset: prepared from the user's files, or taken as a run or a sweep has stored it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relvae.config.data import DataConfig
from relvae.data import storage
from relvae.data.assembly import Contents, assemble
from relvae.data.changes import compare
from relvae.data.class_folds import with_class_folds
from relvae.data.datasets import Dataset
from relvae.data.prepared import Prepared
from relvae.data.split_names import TRAIN
from relvae.errors import InputError, Notice, notice
from relvae.images.copies import near_copies
from relvae.ingest import earlier_reading
from relvae.ingest.annotations import blaming, read_annotations
from relvae.ingest.contents import Fetcher, Wanted, features_digest
from relvae.ingest.features import find_features
from relvae.ingest.other_data import with_transfer_data
from relvae.ingest.preparing import feature_rows, prepare
from relvae.ingest.sources.choice import open_source
from relvae.ingest.sources.npz import Arrays
from relvae.ingest.sources.source import Source
from relvae.ingest.splits import Splitter, copy_numbers
from relvae.ingest.stable import components
from relvae.ingest.stored_images import find_images
from relvae.parsing.documents import FieldError
from relvae.progress import SILENT, Progress

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo
    from relvae.backbones.extraction import Computing


class StoredData(NamedTuple):
    """The data of a run or a sweep that is gone on from.

    Attributes:
        folder: Where it is stored. Its images keep their splits, and only others are placed.
        is_continued: Whether the same run or sweep goes on, so that its backbone must give the same features.
        use_rows: Whether its rows stand for the user's files, as long as the config names the same ones.
        advice: How to use the files instead, if they have changed.
    """

    folder: Path
    is_continued: bool = False
    use_rows: bool = False
    advice: str = ""


def load_dataset(
    config: DataConfig,
    arrays: Arrays | None = None,
    progress: Progress = SILENT,
    earlier: StoredData | None = None,
    compute: "Computing | None" = None,
    labelling: bool = False,
) -> Dataset:
    """The config's data, read, split and checked.

    Args:
        arrays: Those of the config's .npz, if it has not been written yet.
        compute: Where a backbone's features are computed, if not on this machine's best device.
        labelling: Whether it is read to choose what to label, so that it need not be fit to train on.
    """
    with blaming("features"):
        fetcher = Fetcher(config, find_features(config, arrays or {}), progress, compute)
    with blaming("dataset"):
        stored = storage.read(earlier.folder) if earlier and earlier.is_continued else None
        if earlier and earlier.use_rows and stored and not arrays and _stands_for(stored, config):
            dataset = _from_stored(stored, fetcher, earlier.advice)
            _tell_of_changes(stored, fetcher, earlier)
        else:
            as_then = bool(earlier and earlier.is_continued and not stored)
            dataset = _from_files(fetcher, arrays or {}, earlier.folder if earlier else None, labelling, as_then)
        if stored:
            check_same_features(stored.facts.backbone_info, dataset)
    if config.transfer_data and not labelling:
        with blaming("transfer_data"):
            dataset = with_transfer_data(dataset, config, progress, compute)
    if config.class_folds and not labelling:
        with blaming("class_folds"):
            dataset = with_class_folds(dataset, config.class_folds)
    return dataset.with_label_budget(config.label_budget)


def check_same_features(stored: "BackboneInfo | None", dataset: Dataset) -> None:
    """Refuse a backbone that has the stored one's weights and preprocessing, and yet gives other features."""
    from relvae.backbones.backbone import FEATURES_CHANGED

    if stored and stored == dataset.backbone and not stored.computes_like(dataset.backbone):
        raise FieldError(("backbone",), FEATURES_CHANGED)


def _stands_for(stored: Prepared, config: DataConfig) -> bool:
    """Whether a stored dataset was prepared from this config's files. A built-in one is always the same anyway."""
    return not stored.facts.is_built_in and stored.facts.request == config.request()


def _from_files(fetcher: Fetcher, arrays: Arrays, earlier: Path | None, labelling: bool, as_then: bool) -> Dataset:
    """All that can be wrong with the columns is found before an image is decoded.

    With `as_then`, the `earlier` run has stored no rows, and its files are read as they were for it.
    """
    config = fetcher.config
    if earlier and as_then:
        stated = earlier_reading.config_as_then(config, earlier)
        source = earlier_reading.source_as_then(open_source(stated, arrays, fetcher.progress, fetcher.features))
        annotations = earlier_reading.annotations_as_then(read_annotations(source, stated, labelling))
    else:
        source = open_source(config, arrays, fetcher.progress, fetcher.features)
        annotations = read_annotations(source, config, labelling)
    splitter = Splitter(source, annotations, config, earlier, labelling)
    _check_feature_rows(source, fetcher)
    size = fetcher.pixel_size(source.images)

    digests = _digests(source, fetcher.progress)
    copies = copy_numbers(digests or range(len(source.images)))
    placement = splitter.place(digests, copies)
    fetched = placement.order
    training = int((placement.splits == TRAIN).sum())
    rows_of_features = feature_rows(source, fetched)
    wanted = Wanted(source.images, fetched, training, source.has_pictures, rows_of_features, scale=None, size=size)
    contents = fetcher.fetch(wanted)

    # Files that differ may still show the same picture, which only their contents tell.
    if not source.is_published:
        alike = _with_alike_pictures(copies, fetched, contents)
        if not np.array_equal(alike, copies):
            placement = splitter.place(digests, alike)
    splitter.check(placement)

    prepared = prepare(source, annotations, digests, placement, config)
    facts = replace(
        prepared.facts,
        scale=contents.scale,
        backbone_info=contents.backbone,
        usual_size=None if config.size else size,
        features_digest=None if fetcher.features is None else features_digest(fetcher.features),
    )
    places = np.full(len(source.images), -1)
    places[fetched] = np.arange(len(fetched))
    return assemble(replace(prepared, facts=facts), contents, places[placement.order])


def _from_stored(prepared: Prepared, fetcher: Fetcher, advice: str) -> Dataset:
    contents = fetcher.fetch(find_images(prepared, fetcher, advice))
    facts = replace(prepared.facts, backbone=fetcher.config.backbone, backbone_info=contents.backbone)
    return assemble(replace(prepared, facts=facts), contents, np.arange(len(prepared.rows)))


def _tell_of_changes(stored: Prepared, fetcher: Fetcher, earlier: StoredData) -> None:
    """Say so if the user's files no longer give the stored rows. No image is decoded for that."""
    config = fetcher.config
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):
            source = open_source(config, {}, SILENT, fetcher.features)
            annotations = read_annotations(source, config, labelling=True)
            digests = _digests(source, fetcher.progress)
            splitter = Splitter(source, annotations, config, earlier.folder, labelling=False)
            placement = splitter.place(digests, copy_numbers(digests))
    except InputError as error:
        notice(f"the rows that were stored are used. Your own files can no longer be read: {error}")
        return
    changes = compare(stored, prepare(source, annotations, digests, placement, config))
    if changes:
        notice(
            f"the rows that were stored are used, though your files now differ: {changes}. "
            f"To use the files as they are now, {earlier.advice}"
        )


def _digests(source: Source, progress: Progress) -> Sequence[bytes]:
    """Each image's digest. A built-in dataset needs none."""
    return [] if source.is_published else source.images.digests(np.arange(len(source.images)), progress)


def _check_feature_rows(source: Source, fetcher: Fetcher) -> None:
    if fetcher.features is not None and fetcher.features.shape[0] != len(source.images):
        raise FieldError(
            ("features",),
            f"there are {fetcher.features.shape[0]:,} rows for {len(source.images):,} images. Give a row for each.",
        )


def _with_alike_pictures(copies: np.ndarray, fetched: np.ndarray, contents: Contents) -> np.ndarray:
    """`copies`, in which images also share a number if they have the same pixels, or nearly so."""
    links = [np.empty((2, 0), int)]
    if contents.fingerprints:
        same_pixels = copy_numbers(contents.fingerprints)
        firsts = np.unique(same_pixels, return_index=True)[1]
        links.append(np.stack([np.arange(len(fetched)), firsts[same_pixels]]))
    if contents.sketches is not None:
        links.append(near_copies(contents.sketches))
    linked_copies = copies[fetched][np.concatenate(links, axis=1)]
    return copy_numbers(components(copies.max() + 1, linked_copies)[copies].tolist())
