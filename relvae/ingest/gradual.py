"""A dataset that is read while it is being labelled: its names at once, and its features a few at a time."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from relvae.backbones.backbone import Backbone
from relvae.backbones.extraction import Computer, extract
from relvae.config.data import DataConfig
from relvae.data.assembly import Contents, assemble
from relvae.data.datasets import Dataset
from relvae.data.split_names import TEST, TRAIN, UNUSED, VAL
from relvae.errors import InputError
from relvae.images.base import check_size
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.ingest import dealing, stable
from relvae.ingest.annotations import Annotations, blaming, read_annotations
from relvae.ingest.contents import GROUND_SAMPLES, backbone_of
from relvae.ingest.features import find_features, read_rows
from relvae.ingest.preparing import feature_rows, prepare
from relvae.ingest.sources.choice import open_source
from relvae.ingest.splits import Placement, Splitter, copy_numbers
from relvae.names import folded
from relvae.progress import SILENT, Progress
from relvae.relations import FactorKind

SCALE_SAMPLES = 64  # The images whose scale serves for showing them, until that of all is known.
PIXEL_SIZE = (24, 24)  # Without features, images are compared at this size.
IMAGES_AT_ONCE = 64
MAX_ANNOTATED = 2000  # Of the images that were annotated before, a quick fit reads so many.

TableField = Literal["more_labels", "pairs"]


class Snapshot(NamedTuple):
    """Some of the images as a cross-validated dataset, and each one's position in the source."""

    dataset: Dataset
    images: np.ndarray


class GradualData:
    """A config's training images, and the answers that a table in one of its fields has for them so far.

    Attributes:
        order: The positions of the training images, in a random order that follows from the seed and their names.
        has_features: For each image of the source, whether its features are known yet.
        own_labels: Each image's label without that table, or an empty text.
        own_classes: The classes or the tags among those labels.
        factor_kind: TAG or MEASUREMENT, if the labels are those and no classes.
        is_skipped: Whether another table has asked for the image's label, and got none.
        stated_order: The classes that the config lists, lowest first.
    """

    def __init__(self, config: DataConfig, field: TableField, table: Path, seed: int, progress: Progress) -> None:
        table = table.resolve()
        if table == Path(config.dataset).resolve():
            raise InputError(f"--out {table} is the dataset itself. Name another table for the answers.")
        others = [str(path) for path in config.tables(field) if path.resolve() != table]
        self._without_table = type(config).parse(config.plain() | {field: others})
        self._config = type(config).parse(config.plain() | {field: [*others, str(table)]})

        with blaming("features"):
            self._given_features = find_features(config, {})
        with blaming("dataset"):
            self.source = open_source(self._config, {}, progress, self._given_features)
        if not self.source.has_pictures:
            raise InputError(f"{config.dataset} has features and no images, so there is nothing to show.")
        count = len(self.source.images)
        if self._given_features is not None and self._given_features.shape[0] != count:
            raise InputError(f"the features have {self._given_features.shape[0]:,} rows for {count:,} images.")

        own = self.annotations(with_table=False)
        self.factor_kind = _factor_kind(own, config)
        if self.factor_kind:
            self.own_classes = [factor.name for factor in own.factors if factor.kind is FactorKind.TAG]
            self.own_labels = _known_cells(own, self.factor_kind)
        else:
            self.own_classes = _spelled_classes(own)
            self.own_labels = np.array([*self.own_classes, ""], dtype=object)[own.labels]
        self.is_skipped = own.added.is_skipped
        self.stated_order = [str(name) for name in config.classes]

        training = np.flatnonzero(Splitter(self.source, own, config, None, labelling=True).given == TRAIN)
        names = self.source.names or range(count)
        self.order = np.array(sorted(training.tolist(), key=lambda image: _random_key(names[image], seed)), int)
        self.has_features = np.zeros(count, bool)
        self._backbone: Backbone | None = None
        if config.backbone:
            self._backbone = backbone_of(config)
            check_size(count, (self._backbone.width, np.float32().itemsize))
        self._scale = self._scale_of_a_sample()
        self._features = np.empty((count, self._backbone.width if self._backbone else 0), np.float32)
        self._digests: Sequence[bytes] = []

    def annotations(self, with_table: bool) -> Annotations:
        """All that is known of the images, read just as `train` will read it."""
        return read_annotations(self.source, self._config if with_table else self._without_table, labelling=True)

    def _scale_of_a_sample(self) -> Scale:
        images = self.source.images
        sample = self.order[:SCALE_SAMPLES]
        if isinstance(images, FileImages):  # Or each file's header would be read first.
            images = FileImages([images.files[image] for image in sample])
            sample = np.arange(len(sample))
        return images.choose_scale(sample, self._config.alpha, SILENT, GROUND_SAMPLES)

    def picture(self, image: int) -> np.ndarray:
        """An image as bytes (C, H, W), at its full size."""
        ((_, read),) = self.source.images.readers(np.array([image]), self._scale)
        return read()

    def digest(self, image: int) -> bytes | None:
        """What an image shares with its copies. None until the files have been compared."""
        return self._digests[image] if self._digests else None

    def compute_features(
        self, urgent: Callable[[], np.ndarray], progress: Progress, compute: Computer
    ) -> Iterator[None]:
        """Computes the training images' features, and yields whenever more are known.

        Before each step, `urgent` gives the images that are to come first.
        """
        images = self.source.images
        count = len(images)
        self._scale = images.choose_scale(self.order, self._config.alpha, progress, GROUND_SAMPLES)
        self._digests = images.digests(np.arange(count), progress)
        if self._backbone is None:
            self._features = self._features_without_backbone(progress)
            self.has_features[self.order] = True
            yield
            return

        while not self.has_features[self.order].all():
            wanted = np.concatenate([urgent(), self.order])
            step = wanted[~self.has_features[wanted]][:IMAGES_AT_ONCE]
            self._features[step] = extract(self._backbone, images, step, self._scale, progress, compute).features
            self.has_features[step] = True
            yield

    def _features_without_backbone(self, progress: Progress) -> np.ndarray:
        everyone = np.arange(len(self.source.images))
        if self._given_features is not None:
            return read_rows(self._given_features, feature_rows(self.source, everyone))
        small = self.source.images.decode(everyone, PIXEL_SIZE, self._scale, progress).images
        return small.reshape(len(small), -1).astype(np.float32)

    def snapshot(self, annotations: Annotations, answered: np.ndarray, unlabelled: np.ndarray) -> Snapshot:
        """These training images and the other annotated ones, as far as their features are known."""
        is_used = np.zeros(len(self.has_features), bool)
        is_used[self.order[annotations.is_annotated()[self.order]][:MAX_ANNOTATED]] = True
        is_used[answered] = True
        is_used[unlabelled] = True
        is_used &= self.has_features & ~np.isin(annotations.added.splits, [VAL, TEST])
        images = self.order[is_used[self.order]]

        folds = np.full(len(is_used), -1)
        folds[images] = dealing.deal(self._pool(annotations, images), dealing.USUAL_FOLDS)
        splits = np.where(is_used, TRAIN, UNUSED)
        placement = Placement(splits, np.zeros(len(splits), bool), folds, dealing.USUAL_FOLDS, images, ())
        prepared = prepare(replace(self.source, has_table=False), annotations, self._digests, placement, self._config)
        pooled_width = self._backbone.pooled_width if self._backbone else None
        contents = Contents(self._features[images], self._scale, None, pooled_width=pooled_width)
        return Snapshot(assemble(prepared, contents, np.arange(len(images))), images)

    def _pool(self, annotations: Annotations, images: np.ndarray) -> stable.Pool:
        """These images, as the folds take them."""
        digests = [self._digests[image] for image in images]
        groups = images if annotations.groups is None else annotations.groups[images]
        places = np.full(len(self.has_features), -1)
        places[images] = np.arange(len(images))
        links = places[annotations.links()]
        return stable.Pool(
            keys=stable.random_numbers(digests),
            copies=copy_numbers(digests),
            groups=copy_numbers(groups.tolist()),
            labels=annotations.labels[images],
            scored=(annotations.is_annotated() & annotations.is_random())[images],
            earlier=np.full(len(images), UNUSED),
            pairs=links[:, (links >= 0).all(axis=0)],
        )


def declarations(config: DataConfig, kind: FactorKind) -> list[str]:
    """What, after `--set`, makes the labels tags or a measurement, unless the config does so already."""
    column = config.label or "label"
    if kind is FactorKind.TAG:
        return [] if config.tags else [f"tags={json.dumps(column)}"]
    continuous = f"{column}=continuous"
    return [] if continuous in config.factors else [f"factors={json.dumps([*config.factors, continuous])}"]


def _factor_kind(annotations: Annotations, config: DataConfig) -> FactorKind | None:
    if annotations.label_column and folded(annotations.label_column) == folded(str(config.tags)):
        return FactorKind.TAG
    is_measured = any(factor.kind is FactorKind.MEASUREMENT for factor in annotations.factors)
    return FactorKind.MEASUREMENT if is_measured else None


def _known_cells(annotations: Annotations, kind: FactorKind) -> np.ndarray:
    """Each image's tags or measurement as it is written, or an empty text."""
    assert annotations.label_column
    texts = np.array(annotations.columns.texts(annotations.label_column), dtype=object)
    for factor, values in annotations.factors.items():
        if factor.kind is kind:
            texts[np.isnan(values)] = ""
    return texts


def _random_key(name: object, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {name}".encode(errors="backslashreplace")).digest()


def _spelled_classes(annotations: Annotations) -> list[str]:
    """The classes as their column spells them, which is how a further label should."""
    if not annotations.label_column:
        return []
    texts = annotations.columns.texts(annotations.label_column)
    labels, firsts = np.unique(annotations.labels, return_index=True)
    return [texts[first] for first in firsts[labels >= 0]]
