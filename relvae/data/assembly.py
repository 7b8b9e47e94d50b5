"""From a prepared dataset and its images' inputs to the splits that training and the evaluations see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from relvae.data.datasets import Dataset, Split
from relvae.data.folds import cross_validated
from relvae.data.inputs import Features, Pixels
from relvae.data.prepared import Prepared, content_id
from relvae.data.split_names import SPLITS, TRAIN, UNUSED, VAL
from relvae.data.summary import MAX_CLASSES_SHOWN, SAMPLES
from relvae.images.pixels import Scale

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo

VALIDATION_THUMBNAILS = 2000


@dataclass(frozen=True)
class Contents:
    """The inputs of some images, in the order in which they were asked for.

    Attributes:
        values: Bytes (N, C, H, W), or features (N, D).
        fingerprints: For each, a value that only its copies share, if its digest does not show them all.
        sketches: For each, a tiny picture by which near copies are found. None for the user's own features.
        keys: What stands for each in the dataset's hash, if its values differ between machines.
        pooled_width: As in `Dataset`.
        thumbnails: For features, gives small pictures of the images at some places, by place.
    """

    values: np.ndarray
    scale: Scale
    fingerprints: Sequence[bytes] | None
    sketches: np.ndarray | None = None
    keys: np.ndarray | None = None
    backbone: "BackboneInfo | None" = None
    pooled_width: int | None = None
    thumbnails: Callable[[np.ndarray], dict[int, np.ndarray]] = field(default=lambda places: {})


def assemble(prepared: Prepared, contents: Contents, places: np.ndarray) -> Dataset:
    """The dataset. `places` has each row's place in `contents`."""
    rows = prepared.rows
    present = {name: split for split, name in enumerate(SPLITS) if (rows.split == split).any()}
    placed = {name: _placed(prepared, contents, places, split) for name, split in present.items()}

    # Copies and the pairs that join two splits would make a score too good.
    scored_split = np.append(np.where(rows.is_copy, UNUSED, rows.split), UNUSED)
    scored_numbers = np.cumsum(~rows.is_copy) - 1
    scored = {}
    is_scored = prepared.is_annotated() & rows.is_random
    for name, split in present.items():
        pairs = {}
        for relation, judged in prepared.pairs.items():
            is_here = split_of_pairs(scored_split[judged.a], scored_split[judged.b]) == split
            pairs[relation] = judged.where(is_here).renumbered(scored_numbers)
        kept = placed[name]
        is_copy = rows.is_copy[rows.split == split]
        if is_copy.any():
            kept = kept.take(np.flatnonzero(~is_copy))
        shown = _shown(kept.labels, split)
        if split == TRAIN and rows.fold is not None:
            shown = np.union1d(shown, np.flatnonzero(is_scored[rows.split == TRAIN])[:VALIDATION_THUMBNAILS])
        scored[name] = _with_thumbnails(replace(kept, pairs=pairs), shown, contents, places[rows.split == split])
    del placed["train"]

    facts = prepared.facts
    dataset = Dataset(
        splits=scored,
        classes=facts.classes,
        ordered=facts.ordered,
        factors=facts.factors,
        scale=facts.scale,
        label_column=facts.label_column,
        is_order_stated=facts.is_order_stated,
        is_built_in=facts.is_built_in,
        backbone=contents.backbone,
        placed=placed,
        prepared=prepared,
        pooled_width=contents.pooled_width,
    )
    if rows.fold is None:
        return dataset
    return cross_validated(dataset, rows.fold[rows.split == TRAIN], is_scored[rows.split == TRAIN])


def split_of_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The split that uses each pair, given its images' splits.

    A pair trains if both images do, and counts for the later split if neither does. Any other is UNUSED: the model
    has learned its training image's place, so it would be scored on what it has seen.
    """
    earlier = np.minimum(first, second)
    later = np.maximum(first, second)
    joins_training_to_another = (earlier == TRAIN) & (later != TRAIN)
    return np.where((earlier == UNUSED) | joins_training_to_another, UNUSED, later)


def _placed(prepared: Prepared, contents: Contents, places: np.ndarray, split: int) -> Split:
    """All the images of a split, with the pairs whose later image it holds."""
    rows = prepared.rows
    members = np.flatnonzero(rows.split == split)
    values = _taken(contents.values, places[members])
    split_of = np.append(rows.split, UNUSED)
    pairs = {
        relation: judged.where(np.maximum(split_of[judged.a], split_of[judged.b]) == split)
        for relation, judged in prepared.pairs.items()
    }
    return Split(
        inputs=Features(values) if values.ndim == 2 else Pixels(values),
        labels=rows.label[members],
        table=None if rows.table is None else rows.table.iloc[members].reset_index(drop=True),
        factors={name: column[members] for name, column in rows.factors.items()},
        pairs=pairs,
        names=rows.name[members],
        groups=None if rows.group is None else rows.group[members],
        contents=None if rows.digest is None else np.array([*map(content_id, rows.digest[members])], dtype=object),
        keys=None if contents.keys is None else contents.keys[places[members]],
    )


def _taken(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Those rows, without a copy if they follow each other."""
    follow_each_other = (np.diff(places) == 1).all()
    return values[places[0] : places[-1] + 1] if follow_each_other else values[places]


def _with_thumbnails(images: Split, shown: np.ndarray, contents: Contents, places: np.ndarray) -> Split:
    """The split, with pictures of the `shown` images, unless its inputs are pictures. `places` are its values'."""
    inputs = images.inputs
    if not isinstance(inputs, Features):
        return images
    rows = shown if inputs.selection is None else inputs.selection[shown]
    pictures = contents.thumbnails(places[rows])
    thumbnails = {row: pictures[places[row]] for row in rows.tolist() if places[row] in pictures}
    return replace(images, inputs=replace(inputs, thumbnails=thumbnails))


def _shown(labels: np.ndarray, split: int) -> np.ndarray:
    """The images of a split that figures may show."""
    if split == TRAIN:
        return np.concatenate([np.flatnonzero(labels == label)[:SAMPLES] for label in range(-1, MAX_CLASSES_SHOWN)])
    return np.arange(min(len(labels), VALIDATION_THUMBNAILS) if split == VAL else 0)
