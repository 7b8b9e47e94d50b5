"""A dataset's images at their full size, for a page on which a user labels them."""

from collections.abc import Iterator, Sequence

import numpy as np

from relvae.config.data import DataConfig
from relvae.images.pixels import Scale
from relvae.ingest.features import find_features
from relvae.ingest.sources.choice import open_source
from relvae.ingest.sources.npz import Arrays
from relvae.progress import SILENT


def read_pictures(
    config: DataConfig, arrays: Arrays, names: Sequence[str], scale: Scale
) -> Iterator[tuple[str, np.ndarray]]:
    """Each name with its image as bytes (C, H, W), one at a time. There are none if the dataset has only features."""
    source = open_source(config, arrays, SILENT, find_features(config, arrays))
    if source.has_pictures:
        for place, read in source.images.readers(np.array([source.find(name) for name in names]), scale):
            yield names[place], read()
