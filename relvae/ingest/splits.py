"""Which images train, which validate and which test. No run's seed has a say, so none trains on another's test."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relvae.config.classes import class_key
from relvae.config.data import DataConfig
from relvae.data.split_names import SPLITS, TEST, TRAIN, UNUSED, VAL, split_named
from relvae.errors import InputError, notice
from relvae.ingest import dealing, shuffled, stable
from relvae.ingest.annotations import Annotations, blaming
from relvae.ingest.columns import Columns
from relvae.ingest.sources.npz import SPLIT
from relvae.ingest.sources.source import Source
from relvae.ingest.stored_split import read_stored_split
from relvae.names import folded, some
from relvae.parsing.documents import FieldError

MAX_NAMED = 30


class Placement(NamedTuple):
    """Where a source's images go. `splits`, `is_copy` and `folds` are in the source's order.

    Attributes:
        splits: Each image's split, or UNUSED.
        is_copy: Whether an earlier split has a copy of it.
        folds: Each image's fold, or -1. None without cross-validation.
        fold_count: As `Facts.folds`.
        order: The images that are used: split by split, and within each in a random order.
        remarks: In words, how they were split.
    """

    splits: np.ndarray
    is_copy: np.ndarray
    folds: np.ndarray | None
    fold_count: int | None
    order: np.ndarray
    remarks: tuple[str, ...]


class Splitter:
    """Completes the split that the user gave, if they gave one.

    Attributes:
        given: Each image's split as given, and TRAIN if there is none.
        wanted: The splits that are to be taken out of the training images.
        fold_count: As `Facts.folds`.
        by_position: Whether they are an exact fifth of each class. Built-in datasets are split so, and so was any
            run that has stored no split.
    """

    def __init__(
        self, source: Source, annotations: Annotations, config: DataConfig, earlier: Path | None, labelling: bool
    ) -> None:
        """`earlier` is a folder whose split is kept. While `labelling`, a given split without labels stays too."""
        self.source = source
        self.annotations = annotations
        self.labelling = labelling
        self.stored = read_stored_split(earlier) if earlier and not source.is_published else None
        self.by_position = source.is_published or (earlier is not None and self.stored is None)

        with blaming("split"):
            column = source.columns.named(config.split) if config.split else source.split
            self.given = _given_splits(source.columns, column) if column else np.full(len(source.images), TRAIN)
        can_score = annotations.scored() | labelling
        self.lacking = [split for split in (VAL, TEST) if not can_score[self.given == split].any()]
        self.fold_count = self._fold_count(config)
        self.wanted = [] if self.fold_count else self.lacking
        self.column = column
        if self.wanted and self.stored and self.stored.holds_back is False:
            self.stored = None  # All its images trained, so none could be held back.

        self.left_out = []
        for split in self.lacking:
            is_left_out = self.given == split
            if is_left_out.any() and (split == TEST or self.fold_count):
                count = is_left_out.sum()
                self.left_out.append(
                    f"left out the {count:,} images of the given {SPLITS[split]} split: none has a label"
                )
                self.given[is_left_out] = UNUSED
        self._check_groups(self.given, "given")

    def _fold_count(self, config: DataConfig) -> int | None:
        """The config's `folds`, or else the default for this data."""
        has_val = VAL not in self.lacking or VAL in self.annotations.added.splits
        if config.folds and has_val:
            raise FieldError(("folds",), "the data has a validation set, which the folds would not use. Set it to 0.")
        if config.folds is not None:
            return config.folds
        held_back = self.stored.holds_back if self.stored else None
        if has_val or held_back or self.by_position or not (config.backbone or config.features):
            return 0
        annotated = (self.annotations.is_annotated() & (self.given == TRAIN)).sum()
        if not (annotated or self.labelling):
            return None
        usual = 2 if config.class_folds else dealing.USUAL_FOLDS  # Beside class folds, these only calibrate.
        return usual if annotated <= dealing.FEW or held_back is False else 0

    def _how(self, folds: np.ndarray | None) -> str:
        """How the images are split, in words."""
        if self.annotations.group_column:
            rule = f"by {self.annotations.group_column}"
        elif self.annotations.classes.names and (self.by_position or self.fold_count):
            rule = "by class"
        else:
            rule = "at random"
        given = "split as given"
        if self.column and folded(self.column) not in ("split", SPLIT):
            given += f" in {self.column}"

        if folds is not None:
            count = folds.max() + 1
            how = f"cross-validated in {count} folds {rule}" if count else "with too few labels for folds"
            return f"{given}, and {how}" if self.column else how
        if not self.column:
            return f"split {rule}"
        if not self.wanted:
            return given
        carved = " and ".join(SPLITS[split] for split in self.wanted)
        return f"{given}, with {carved} taken from train {rule}"

    def _check_groups(self, splits: np.ndarray, which: str) -> None:
        """Refuse splits that part a group."""
        groups = self.annotations.groups
        if groups is None or self.annotations.group_names is None:
            return
        is_used = splits != UNUSED
        group_in_split, _ = np.unique([groups[is_used], splits[is_used]], axis=1)
        is_parted = np.bincount(group_in_split) > 1
        if is_parted.any():
            raise FieldError(
                ("group",),
                f"{is_parted.sum():,} groups of {self.annotations.group_column}, such as "
                f"'{self.annotations.group_names[is_parted.argmax()]}', lie in more than one of the {which} splits, "
                "which makes the scores too good. Mend the splits, or do without them to have the data split by "
                "group. If that is meant, set `group: false`.",
            )

    def place(self, digests: Sequence[bytes], copies: np.ndarray) -> Placement:
        """`copies` has a number for each image, which it shares with its copies."""
        # Labels that come later have no say, so that every round has the same split.
        first = self.annotations.before_more_labels()
        stored_rows = np.full(len(self.given), -1)
        if self.by_position and self.wanted:
            splits = shuffled.carve(self.given, first.labels, first.scored(), first.groups)
        elif self.stored:
            stored_rows = self.stored.rows_of(self.source.names, digests)
            splits = self._by_content(first, digests, copies, self.stored.splits_at(stored_rows))
            self._check_groups(splits, "stored")
        else:
            splits = self._by_content(first, digests, copies, np.full(len(self.given), UNUSED))
        splits = self._as_stated(splits)
        self._check_sizes(splits, copies)

        order = self._random_order(digests, stored_rows)
        order = np.concatenate([order[splits[order] == split] for split in range(len(SPLITS))])
        folds = self._folds(splits, digests, copies) if self.fold_count else None
        remarks = (self._how(folds), *self.left_out)
        return Placement(splits, _have_earlier_copies(splits, copies), folds, self.fold_count, order, remarks)

    def _folds(self, splits: np.ndarray, digests: Sequence[bytes], copies: np.ndarray) -> np.ndarray:
        assert self.fold_count
        training = np.flatnonzero(splits == TRAIN)
        digests = digests or [hashlib.sha256(bytes(str(row), "ascii")).digest() for row in range(len(splits))]
        pool = _pool(self.annotations, training, digests, copies, np.full(len(splits), UNUSED))
        can_score = self.annotations.is_annotated() & self.annotations.is_random()
        folds = np.full(len(splits), -1)
        folds[training] = dealing.deal(pool._replace(scored=can_score[training]), self.fold_count)
        return folds

    def _random_order(self, digests: Sequence[bytes], stored_rows: np.ndarray) -> np.ndarray:
        count = len(self.given)
        if self.by_position:
            return np.arange(count) if self.source.is_shuffled else shuffled.shuffled(count)
        if (stored_rows[self.given != UNUSED] >= 0).all():
            return np.argsort(stored_rows, kind="stable")  # The batches, and so the weights, depend on it.
        return np.argsort(stable.random_numbers(digests)[:, 2], kind="stable")

    def _by_content(
        self, annotations: Annotations, digests: Sequence[bytes], copies: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """The given splits, with the wanted ones taken from training. An image that has a `kept` split stays there."""
        splits = self.given.copy()
        training = np.flatnonzero(self.given == TRAIN)
        if self.wanted and len(training):
            kept = np.where(np.isin(kept, [UNUSED, *self.wanted]), kept, TRAIN)  # The user's own split comes first.
            splits[training] = stable.place(_pool(annotations, training, digests, copies, kept), self.wanted)
        return splits

    def _as_stated(self, splits: np.ndarray) -> np.ndarray:
        """`splits`, with each image and its group in the split that a table of `more_labels` states for it."""
        groups = self.annotations.groups
        stated = self.annotations.added.splits
        for split in (TRAIN, VAL, TEST):
            is_moved = stated == split
            if groups is not None:
                is_moved = np.isin(groups, groups[is_moved])
            splits = np.where(is_moved, split, splits)
        return splits

    def _needed(self) -> list[int]:
        """The splits that there must be."""
        return [TRAIN] if self.fold_count else [TRAIN, VAL, TEST]

    def _check_sizes(self, splits: np.ndarray, copies: np.ndarray) -> None:
        count = len(splits)
        for split, name in enumerate(SPLITS):
            size = (splits == split).sum()
            if size >= 2 or (size == 0 and split not in self._needed()):
                continue
            problem = f"the {name} split would have {size} of the {count:,} images"
            if self.annotations.group_names is not None:
                problem += f", in {len(self.annotations.group_names)} groups"
            if copies.max() + 1 < count:
                problem += f", of which only {copies.max() + 1:,} differ"
            raise InputError(f"{problem}. It needs two.")

    def check(self, placement: Placement) -> None:
        """Refuse a placement that leaves a split nothing to score, and name the classes that nothing teaches."""
        for split in (VAL, TEST):
            is_member = placement.splits == split
            copies = placement.is_copy[is_member].sum()
            if is_member.any() and is_member.sum() - copies < 2:
                raise InputError(
                    f"{copies:,} of the {is_member.sum():,} {SPLITS[split]} images are copies of images in another "
                    "split, so too few are left to score. Give it images of its own."
                )
        if not self.labelling:
            self._check_added_labels(placement.splits)
            self._name_untaught_classes(placement.splits)
            self._name_unscored_classes(placement)

    def _check_added_labels(self, splits: np.ndarray) -> None:
        """Refuse a split that the labels of `more_labels` have passed by."""
        if not self.annotations.added.is_added.any():
            return
        scored = self.annotations.scored()
        for split, name in enumerate(SPLITS):
            count = scored[splits == split].sum()
            if count < 2 and split in self._needed():
                raise FieldError(
                    ("more_labels",),
                    f"{count} of the {(splits == split).sum():,} {name} images have a label, and two are needed. "
                    "`relvae suggest` with the same fields draws some.",
                )

    def _name_untaught_classes(self, splits: np.ndarray) -> None:
        labels = self.annotations.labels
        untaught = np.setdiff1d(labels[labels >= 0], labels[splits == TRAIN])
        if len(untaught):
            names = [f"'{self.annotations.classes.names[label]}'" for label in untaught]
            notice(
                f"no training image has the class {some(names)}, so the model cannot learn to predict it. "
                "Move some of its images to the training split, or label more."
            )

    def _name_unscored_classes(self, placement: Placement) -> None:
        labels = self.annotations.labels
        if placement.folds is None:
            is_scored = (placement.splits == VAL) & ~placement.is_copy
        else:
            is_scored = (placement.folds >= 0) & self.annotations.is_random()
            if not is_scored.any():
                notice("too few labels were drawn at random for folds, so the model has no validation score.")
                return
        counts = np.bincount(labels[is_scored & (labels >= 0)], minlength=len(self.annotations.classes.names))
        rare = [f"'{name}'" for name, count in zip(self.annotations.classes.names, counts, strict=True) if count < 2]
        if rare:
            notice(
                f"these classes have too few labels to be scored, so the scores say little of them: "
                f"{', '.join(rare[:MAX_NAMED])}{' and more' if len(rare) > MAX_NAMED else ''}. "
                "Check their spelling, or label more."
            )


def _pool(
    annotations: Annotations, images: np.ndarray, digests: Sequence[bytes], copies: np.ndarray, kept: np.ndarray
) -> stable.Pool:
    """These images, as a split or the folds take them."""
    keys = stable.random_numbers(digests)[images]
    groups = np.arange(len(images))
    if annotations.groups is not None and annotations.group_names is not None:
        group_digests = [hashlib.sha256(class_key(name).encode()).digest() for name in annotations.group_names]
        keys = stable.random_numbers(group_digests)[annotations.groups[images]]
        groups = np.unique(annotations.groups[images], return_inverse=True)[1]

    links = annotations.links()
    is_among_them = np.isin(links, images).all(axis=0)
    return stable.Pool(
        keys=keys,
        copies=copies[images],
        groups=groups,
        labels=annotations.labels[images],
        scored=annotations.scored()[images],
        earlier=kept[images],
        pairs=np.searchsorted(images, links[:, is_among_them]),
    )


def _given_splits(columns: Columns, name: str) -> np.ndarray:
    texts, positions = columns.distinct(name)
    named = [split_named(text) for text in texts]
    by_value = [UNUSED if split is None else split for split in named]
    splits = np.array([*by_value, UNUSED])[positions]
    if (splits == UNUSED).any():
        index = (splits == UNUSED).argmax()
        value = f"'{texts[positions[index]]}'" if positions[index] >= 0 else "empty"
        raise columns.error(index, f"{name} is {value}. Write train, val or test.")
    return splits


def copy_numbers(contents: Sequence[object]) -> np.ndarray:
    """For each image, a number from 0 that only those with the same content share."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(content, len(numbers)) for content in contents])


def _have_earlier_copies(splits: np.ndarray, copies: np.ndarray) -> np.ndarray:
    is_copy = np.zeros(len(splits), bool)
    for split in (VAL, TEST):
        in_earlier_split = (splits != UNUSED) & (splits < split)
        is_copy |= (splits == split) & np.isin(copies, copies[in_earlier_split])
    return is_copy
