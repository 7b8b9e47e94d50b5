"""How one prepared dataset differs from another."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from relvae.config.classes import class_name
from relvae.data.prepared import Prepared

ImageKey = tuple[Any, int]  # An image's digest, and its turn among the copies that have that digest.


@dataclass
class Changes:
    """How many things of each kind have changed. Each field is named for the thing, and for what became of it."""

    image_added: int = 0
    image_removed: int = 0
    image_moved_to_another_split: int = 0
    image_moved_to_another_group: int = 0
    label_added: int = 0
    label_changed: int = 0
    label_removed: int = 0
    factor_changed: int = 0
    pair_added: int = 0
    pair_removed: int = 0

    def __bool__(self) -> bool:
        return self != Changes()

    def __str__(self) -> str:
        """Such as "50 labels were added, 1 image was removed"."""
        parts = []
        for field in fields(self):
            count = getattr(self, field.name)
            thing, _, outcome = field.name.replace("_", " ").partition(" ")
            if count:
                parts.append(f"1 {thing} was {outcome}" if count == 1 else f"{count:,} {thing}s were {outcome}")
        return ", ".join(parts) or "the rows are the same, but their pixels or features differ"


class _Image(NamedTuple):
    """A row's values, in a form that does not depend on the other rows."""

    split: int
    group: str | None
    label: Any
    factors: list[Any]


def compare(before: Prepared, after: Prepared) -> Changes:
    """Joins the two tables of rows by the images' digests, since row numbers shift and files are renamed."""
    old_keys = _keys(before)
    new_keys = _keys(after)
    old_images = dict(zip(old_keys, _images(before), strict=True))
    changes = Changes(image_removed=len(set(old_keys) - set(new_keys)))
    for key, new in zip(new_keys, _images(after), strict=True):
        if key not in old_images:
            changes.image_added += 1
            changes.label_added += new.label is not None
            continue
        old = old_images[key]
        changes.image_moved_to_another_split += old.split != new.split
        changes.image_moved_to_another_group += old.group != new.group
        changes.factor_changed += old.factors != new.factors
        if old.label is None:
            changes.label_added += new.label is not None
        elif new.label is None:
            changes.label_removed += 1
        else:
            changes.label_changed += old.label != new.label

    old_pairs = _judgements(before, old_keys)
    new_pairs = _judgements(after, new_keys)
    changes.pair_added = (new_pairs - old_pairs).total()
    changes.pair_removed = (old_pairs - new_pairs).total()
    return changes


def _keys(prepared: Prepared) -> list[ImageKey]:
    rows = prepared.rows
    digests = rows.name if rows.digest is None else rows.digest
    turns: Counter[Any] = Counter()
    keys = {}
    for row in np.argsort(rows.name, kind="stable").tolist():
        turns[digests[row]] += 1
        keys[row] = digests[row], turns[digests[row]]
    return [keys[row] for row in range(len(rows))]


def _images(prepared: Prepared) -> list[_Image]:
    rows = prepared.rows
    classes = [*map(class_name, prepared.facts.classes), None]

    def factor_values(row: int) -> list[Any]:
        values = []
        for factor in prepared.facts.factors:
            value = rows.factors[factor.name][row]
            if not np.isnan(value):
                values.append((factor.name, factor.levels[int(value)] if factor.levels else value))
        return values

    groups = [None] * len(rows) if rows.group is None else rows.group.tolist()
    return [
        _Image(int(rows.split[row]), groups[row], classes[rows.label[row]], factor_values(row))
        for row in range(len(rows))
    ]


def _judgements(prepared: Prepared, keys: list[ImageKey]) -> Counter[tuple[Any, ...]]:
    """The judged pairs by their images' keys. Two rows that one answer implies count once."""
    image = [*keys, None]
    counts: Counter[tuple[Any, ...]] = Counter()
    for relation, pairs in prepared.pairs.items():
        rows = list(zip(*(column.tolist() for column in pairs), strict=True))
        true_pairs = {(a, b) for a, b, true, _ in rows if true}
        for a, b, true, tie in rows:
            if tie:
                counts[relation, frozenset((image[a], image[b]))] = 1
            elif true or (b, a) not in true_pairs:
                counts[relation, image[a], image[b], true] += 1
    return counts
