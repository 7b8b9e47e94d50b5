"""Data that a model is only scored on. It is read as the model's own data was, and gets the same kind of inputs."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relvae.config.classes import class_key
from relvae.config.data import DataConfig
from relvae.data.datasets import Classes, Dataset, Split
from relvae.data.inputs import Features, Inputs, Pixels, Shape, kind_of
from relvae.data.prepared import content_id
from relvae.data.split_names import UNUSED
from relvae.errors import InputError
from relvae.images import pixels
from relvae.images.arrays import Array
from relvae.images.base import check_size
from relvae.images.pixels import Scale
from relvae.ingest import dealing, stable, tables
from relvae.ingest.annotations import Annotations, read_annotations
from relvae.ingest.features import find_features, read_rows
from relvae.ingest.labels import in_own_order
from relvae.ingest.preparing import feature_rows
from relvae.ingest.sources import npz
from relvae.ingest.sources.choice import open_source
from relvae.ingest.sources.source import Source
from relvae.ingest.splits import copy_numbers
from relvae.parsing.documents import FieldError
from relvae.progress import Progress

if TYPE_CHECKING:
    from relvae.backbones.backbone import Backbone
    from relvae.backbones.extraction import Computing

READING_FIELDS = ("dataset", "image_column", "image_folder", "label", "unlabelled", "group", "features")
MOST_IN_A_PART = 2000  # Of `transfer_data`, whose inputs every trial of a sweep encodes.


class InputKind(NamedTuple):
    """The inputs that a model takes. Features without a backbone are the user's own."""

    shape: Shape
    scale: Scale
    backbone: "Backbone | None"
    jpeg_draft: bool


@dataclass(frozen=True)
class OtherData:
    """Other data, whose images have not been decoded yet.

    Attributes:
        rows: The images that can be scored, in a random order.
        seen: How many were left out since the model has learned from them.
        repeated: How many were left out since they are copies of another.
    """

    source: Source
    annotations: Annotations
    features: Array | None
    digests: list[bytes]
    rows: np.ndarray
    seen: int
    repeated: int

    def left_out(self) -> list[str]:
        """In words, all that is not among the rows."""
        counts = {"that the model has learned from": self.seen, "that are copies of another": self.repeated}
        remarks = [f"left out {count:,} {reason}" for reason, count in counts.items() if count]
        return remarks + [f"left out {len(names):,}, {reason}" for reason, names in self.source.left_out.items()]

    def split(self, rows: np.ndarray, kind: InputKind, progress: Progress, compute: "Computing | None") -> Split:
        """These images with their inputs. The labels are positions among this data's own classes."""
        annotations = self.annotations
        return Split(
            inputs=self._inputs(rows, kind, progress, compute),
            labels=annotations.labels[rows],
            groups=None if annotations.groups is None else annotations.groups[rows],
            contents=np.array([content_id(self.digests[row]) for row in rows], dtype=object),
        )

    def _inputs(self, rows: np.ndarray, kind: InputKind, progress: Progress, compute: "Computing | None") -> Inputs:
        images = self.source.images
        check_size(len(rows), kind.shape)
        if self.features is not None:
            if self.features.shape != (len(images), *kind.shape):
                raise InputError(f"its features have shape {self.features.shape}, not {(len(images), *kind.shape)}.")
            return Features(read_rows(self.features, feature_rows(self.source, rows)))
        scale = images.checked_scale(kind.scale, progress)
        if kind.backbone is not None:
            from relvae.backbones.extraction import HERE, extract

            return Features(extract(kind.backbone, images, rows, scale, progress, compute or HERE).features)
        images.shape(scale.alpha, progress)  # Files that differ in their bands are refused.
        decoded = images.decode(rows, kind.shape[1:], scale, progress, kind.jpeg_draft)
        return Pixels(pixels.with_channels(decoded.images, kind.shape[0]))


def open_other(
    own: DataConfig,
    changes: Mapping[str, Any],
    arrays: npz.Arrays,
    shape: Shape,
    seen: Collection[str],
    progress: Progress,
) -> OtherData:
    """The data that `changes` name, or else the `arrays`, less the images whose content ids are among the `seen`."""
    config = _config(own, changes, arrays, shape)
    features = find_features(config, arrays)
    source = open_source(config, arrays, progress, features)
    if config.group and not source.columns.first_of(config.group) and "group" not in changes:
        config = config.model_copy(update={"group": None})
    annotations = read_annotations(source, config, labelling=True)

    digests = source.images.digests(np.arange(len(source.images)), progress)
    is_seen = np.array([content_id(digest) in seen for digest in digests])
    if source.is_published and config.names_same_data(own):
        raise InputError(
            f"the model has learned from {config.dataset}. `relvae evaluate` without --on scores it there."
        )
    is_first = np.zeros(len(digests), bool)
    is_first[np.unique(copy_numbers(digests), return_index=True)[1]] = True
    order = np.argsort(stable.random_numbers(digests)[:, 2], kind="stable")
    rows = order[(is_first & ~is_seen)[order]]
    if len(rows) < 2:
        raise InputError(
            f"the model has learned from {is_seen.sum():,} of these {len(digests):,} images, and too few others are "
            "left to score it on. Give it new images."
        )
    return OtherData(
        source, annotations, features, digests, rows, int(is_seen.sum()), int((~is_first & ~is_seen).sum())
    )


def _config(own: DataConfig, changes: Mapping[str, Any], arrays: npz.Arrays, shape: Shape) -> DataConfig:
    """How other data is read: a table by the columns of the model's own, and all else by the defaults."""
    for field in changes:
        if field not in READING_FIELDS:
            raise FieldError((field,), f"does not say how other data is read. Those do: {', '.join(READING_FIELDS)}.")
    name = str(changes.get("dataset", "arrays.npz"))
    path = Path(name)
    fields: dict[str, Any] = {"dataset": name, "unlabelled": own.unlabelled, "alpha": own.alpha, "group": own.group}
    if tables.is_table(path) and tables.is_table(Path(own.dataset)):
        fields |= {"image_column": own.image_column, "label": own.label or None}
    elif path.suffix.lower() == Path(own.dataset).suffix.lower() == ".npz" and not arrays:
        fields["label"] = own.label or None

    needs_features = kind_of(shape) is Features and not own.backbone
    if npz.FEATURES in arrays or (needs_features and not arrays and path.suffix.lower() == ".npz"):
        fields["features"] = str(path.absolute())
    fields |= changes
    if changes.get("features"):
        fields["features"] = str(Path(changes["features"]).expanduser().absolute())
    if needs_features and not fields.get("features"):
        raise InputError("this model takes features of your own. Give an .npz with the arrays `features` and `labels`.")
    return DataConfig.parse(fields)


def classes_of(own: DataConfig, names: tuple[Any, ...]) -> Classes:
    """A model's classes, and whether they have an order."""
    return Classes(names, ordered=bool(own.classes) or in_own_order(list(names)).ordered)


def with_transfer_data(
    dataset: Dataset, config: DataConfig, progress: Progress, compute: "Computing | None"
) -> Dataset:
    """The dataset with the config's `transfer_data`, halved by class and by group into a validation and a test part."""
    learned = [split.contents for name, split in dataset.whole_splits.items() if name != "test"]
    seen = {content for contents in learned if contents is not None for content in contents}
    other = open_other(config, {"dataset": config.transfer_data}, {}, dataset.shape, seen, progress)
    labels = other.annotations.labels
    labelled = other.rows[labels[other.rows] >= 0]
    halves = _halves(other, labelled) if len(labelled) else labelled
    parts = {name: labelled[halves == half][:MOST_IN_A_PART] for half, name in enumerate(("val", "test"))}
    for name, rows in parts.items():
        if (np.bincount(labels[rows]) > 1).sum() < 2:
            raise InputError(
                f"its {name} half needs two classes with two labelled images each, and it has {len(labelled):,} "
                f"labelled images in all{''.join(f', having {remark}' for remark in other.left_out())}. Label more."
            )

    kind = InputKind(dataset.shape, dataset.scale, None, config.jpeg_draft)
    if dataset.backbone:
        from relvae.backbones.backbone import load_stored_backbone

        backbone = load_stored_backbone(str(config.backbone), dataset.backbone)
        kind = kind._replace(backbone=backbone.in_precision(config.backbone_precision))
    splits = {name: other.split(rows, kind, progress, compute) for name, rows in parts.items()}
    sizes = ", ".join(f"{name} {len(rows):,}" for name, rows in parts.items())
    remark = ", ".join([f"transfer_data with {sizes} of {len(labels):,} images", *other.left_out()])
    return replace(dataset, transfer=splits, remarks=(*dataset.remarks, remark))


def _halves(other: OtherData, rows: np.ndarray) -> np.ndarray:
    """0 or 1 for each of the rows. A group stays whole."""
    annotations = other.annotations
    keys = stable.random_numbers([other.digests[row] for row in rows])
    groups = np.arange(len(rows))
    if annotations.groups is not None and annotations.group_names is not None:
        of_names = [hashlib.sha256(class_key(name).encode()).digest() for name in annotations.group_names]
        keys = stable.random_numbers(of_names)[annotations.groups[rows]]
        groups = np.unique(annotations.groups[rows], return_inverse=True)[1]
    pool = stable.Pool(
        keys=keys,
        copies=np.arange(len(rows)),
        groups=groups,
        labels=annotations.labels[rows],
        scored=np.ones(len(rows), bool),
        earlier=np.full(len(rows), UNUSED),
        pairs=np.empty((2, 0), int),
    )
    return dealing.deal(pool, 2)
