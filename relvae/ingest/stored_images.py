"""Finds the images of a stored dataset again, by their digests."""

import os
from pathlib import Path

import numpy as np

from relvae.config.data import DataConfig
from relvae.data.prepared import Prepared, Rows
from relvae.data.split_names import TRAIN
from relvae.errors import InputError
from relvae.images.arrays import standing_in
from relvae.images.base import Images
from relvae.images.files import FileImages, list_images
from relvae.ingest import tables
from relvae.ingest.contents import Fetcher, Wanted, features_digest
from relvae.ingest.sources.choice import open_source
from relvae.names import some


def find_images(prepared: Prepared, fetcher: Fetcher, advice: str) -> Wanted:
    """The stored rows' images. It reads no label, and refuses if one is gone or has changed."""
    rows = prepared.rows
    facts = prepared.facts
    anew = f"Put it back. Or, to use the data as it is now, {advice}"
    if fetcher.features is not None and features_digest(fetcher.features) != facts.features_digest:
        raise InputError(f"{fetcher.config.features} is no longer the file of features that was trained on. {anew}")

    has_pictures = True
    if rows.place is not None:
        images = _files(rows, fetcher)
    else:
        images, has_pictures = _held_images(fetcher.config, fetcher)
    positions = _positions(rows, images, fetcher)
    if (positions < 0).any():
        missing = [str(name) for name in rows.name[positions < 0]]
        raise InputError(f"an image that was trained on is gone or has changed: {some(missing)}. {anew}")

    training = int((rows.split == TRAIN).sum())
    size = fetcher.pixel_size(images, facts.usual_size)
    return Wanted(images, positions, training, has_pictures, rows.feature_row, facts.scale, size)


def _files(rows: Rows, fetcher: Fetcher) -> Images:
    """The files at the rows' places. If some have moved, as to another class's folder, they are sought nearby."""
    assert rows.place is not None
    in_place = FileImages([place for place in rows.place if os.path.isfile(place)])
    if (_positions(rows, in_place, fetcher) >= 0).all():
        return in_place
    folder = Path(os.path.commonpath([os.path.dirname(place) for place in rows.place]))
    if not folder.is_dir():
        return in_place
    nearby = FileImages([f"{folder}/{name}" for name in list_images(folder).images])
    positions = _positions(rows, nearby, fetcher)
    return FileImages([nearby.files[position] for position in positions[positions >= 0]])


def _held_images(config: DataConfig, fetcher: Fetcher) -> tuple[Images, bool]:
    """The images that arrays or a Parquet table hold, and whether they are pictures."""
    path = Path(config.dataset)
    only_describes_features = tables.is_table(path) and path.suffix.lower() not in tables.PARQUET
    if fetcher.features is not None and only_describes_features:
        return standing_in(fetcher.features), False
    source = open_source(config, {}, fetcher.progress, fetcher.features)
    return source.images, source.has_pictures


def _positions(rows: Rows, images: Images, fetcher: Fetcher) -> np.ndarray:
    """Each row's position among the images, or -1. Copies each get one of their own."""
    assert rows.digest is not None
    by_digest: dict[bytes, list[int]] = {}
    for position, digest in enumerate(images.digests(np.arange(len(images)), fetcher.progress)):
        by_digest.setdefault(digest, []).append(position)
    positions = np.full(len(rows), -1)
    for row, digest in enumerate(rows.digest):
        unused = by_digest.get(digest)
        if unused:
            positions[row] = unused.pop(0)
    return positions
