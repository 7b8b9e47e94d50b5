"""Which images train, which validate and which test. No run's seed has a say, so none trains on another's test."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relvae.config import DataConfig
from relvae.config.classes import class_name
from relvae.data import shuffled, stable
from relvae.data.known import Known, blaming
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from relvae.reading.columns import Columns
from relvae.reading.names import folded
from relvae.reading.sources.source import Source
from relvae.reading.split_names import SPLITS, TEST, TRAIN, UNUSED, VAL, split_named
from relvae.reading.stored_split import read_stored_split


class Splitter:
    """Completes the split that the user gave, if they gave one.

    Attributes:
        given: Each image's split as given, and TRAIN if there is none.
        wanted: The splits that are to be taken out of the training images.
        remarks: In words, how the images are split.
    """

    def __init__(self, source: Source, known: Known, config: DataConfig, labelling: bool) -> None:
        """While `labelling`, a given split without labels stays as it is, to get some."""
        # Labels that come later have no say, so that every round has the same split.
        self.source, self.known, self.scored = source, known.before_more_labels(), known.scored()
        self.is_shuffled = source.is_published or config.split_rule == "shuffled"
        with blaming("split"):
            column = source.columns.named(config.split) if config.split else source.split
            self.given = _given_parts(source.columns, column) if column else np.full(len(known.labels), TRAIN)
        self.wanted = [split for split in (VAL, TEST) if not (self.scored | labelling)[self.given == split].any()]
        self.remarks = [self._how(column)]
        for split in self.wanted:
            if (split == TEST or self.is_shuffled) and (count := (self.given == split).sum()):
                self.remarks.append(
                    f"left out the {count:,} images of the given {SPLITS[split]} split: none has a label"
                )
                self.given[self.given == split] = UNUSED
        self.is_broken = self._check_groups(self.given, "given", allowed=self.is_shuffled)

    def _how(self, column: str | None) -> str:
        known = self.known
        how = "by class" if self.is_shuffled and known.classes.names else "at random"
        how = f"by {known.group_column}" if known.group_column else how
        if not column:
            return f"split {how}"
        carved = " and ".join(SPLITS[split] for split in self.wanted)
        return "split as given" + (f", with {carved} taken from train {how}" if carved else "")

    def _check_groups(self, parts: np.ndarray, which: str, allowed: bool = False) -> bool:
        """Whether a group lies in more than one split, which is refused unless that is `allowed`."""
        if (groups := self.known.groups) is None or self.known.group_names is None:
            return False
        spread = np.bincount(np.unique([groups[parts != UNUSED], parts[parts != UNUSED]], axis=1)[0]) > 1
        if spread.any():
            problem = (
                f"{spread.sum():,} groups of {self.known.group_column}, such as "
                f"'{self.known.group_names[spread.argmax()]}', lie in more than one of the {which} splits, which makes "
                "the scores too good. Mend the splits, or do without them to have the data split by group. If that "
                "is meant, set `group: false`."
            )
            if not allowed:
                raise FieldError(("group",), problem)
            notice(problem)
        return bool(spread.any())

    def rows(self, digests: Sequence[bytes], copies: np.ndarray, earlier: Path | None) -> list[np.ndarray]:
        """The images of each split, in a random order. `copies` has a number that each shares with its copies."""
        known, count = self.known, len(self.given)
        if self.source.is_published or (self.is_shuffled and not earlier):
            parts = shuffled.carve(self.given, known.labels, known.scored(), known.groups)
        else:
            kept = read_stored_split(earlier, self.source.names, digests) if earlier else np.full(count, UNUSED)
            parts = self._stable(digests, copies, kept)
            if earlier and not self.is_broken:
                self._check_groups(parts, "stored")
        parts = self._as_stated(parts)
        for split, name in enumerate(SPLITS):
            if (size := (parts == split).sum()) < 2:
                among = "" if known.group_names is None else f", in {len(known.group_names)} groups"
                among += f", of which only {copies.max() + 1:,} differ" if copies.max() + 1 < count else ""
                raise InputError(f"the {name} split would have {size} of the {count:,} images{among}. It needs two.")
        if self.is_shuffled:
            order = np.arange(count) if self.source.is_shuffled else shuffled.shuffled(count)
        else:
            order = np.argsort(stable.words(digests)[:, 2], kind="stable")
        return [order[parts[order] == split] for split in range(len(SPLITS))]

    def _as_stated(self, parts: np.ndarray) -> np.ndarray:
        """`parts`, with each image and its group in the split that a table of `more_labels` states for it."""
        groups, stated = self.known.groups, self.known.added.splits
        for split in (TRAIN, VAL, TEST):
            moved = stated == split if groups is None else np.isin(groups, groups[stated == split])
            parts = np.where(moved, split, parts)
        return parts

    def check_scored(self, rows: list[np.ndarray]) -> None:
        """Refuses a split that labels from `more_labels` have passed by."""
        for name, members in zip(SPLITS, rows, strict=True):
            if self.known.added.is_added.any() and (count := self.scored[members].sum()) < 2:
                raise FieldError(
                    ("more_labels",),
                    f"{count} of the {len(members):,} {name} images have a label, and two are needed. "
                    "`relvae suggest` with the same fields draws some.",
                )

    def _stable(self, digests: Sequence[bytes], copies: np.ndarray, kept: np.ndarray) -> np.ndarray:
        known, parts, pool = self.known, self.given.copy(), np.flatnonzero(self.given == TRAIN)
        if not (self.wanted and len(pool)):
            return parts
        keys, groups = stable.words(digests)[pool], np.arange(len(pool))
        if known.groups is not None and known.group_names is not None:
            names = (folded(str(class_name(name))).encode() for name in known.group_names)
            keys = stable.words([hashlib.sha256(name).digest() for name in names])[known.groups[pool]]
            groups = np.unique(known.groups[pool], return_inverse=True)[1]
        links = known.links()
        links = np.searchsorted(pool, links[:, (self.given[links] == TRAIN).all(axis=0)])
        kept = np.where(np.isin(kept, [UNUSED, *self.wanted]), kept, TRAIN)  # The user's own split comes first.
        images = stable.Pool(keys, copies[pool], groups, known.labels[pool], known.scored()[pool], kept[pool], links)
        parts[pool] = stable.place(images, self.wanted)
        return parts


def _given_parts(columns: Columns, name: str) -> np.ndarray:
    texts, positions = columns.distinct(name)
    named = [split_named(text) for text in texts]
    parts = np.array([*(UNUSED if split is None else split for split in named), UNUSED])[positions]
    if (parts == UNUSED).any():
        index = (parts == UNUSED).argmax()
        value = f"'{texts[positions[index]]}'" if positions[index] >= 0 else "empty"
        raise columns.error(index, f"{name} is {value}. Write train, val or test.")
    return parts


def copy_numbers(contents: Sequence[object]) -> np.ndarray:
    """For each image, a number from 0 that only those with the same content share."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(content, len(numbers)) for content in contents])


def without_copies(rows: list[np.ndarray], copies: np.ndarray) -> list[np.ndarray]:
    """The images of each split, less those that have a copy in an earlier split."""
    kept = rows[:1]
    for split in (VAL, TEST):
        kept.append(rows[split][~np.isin(copies[rows[split]], copies[np.concatenate(rows[:split])])])
        if len(kept[split]) < 2:
            raise InputError(
                f"{len(rows[split]) - len(kept[split]):,} of the {len(rows[split]):,} {SPLITS[split]} images are "
                "copies of images in another split, so too few are left to score. Give it images of its own."
            )
    return kept
