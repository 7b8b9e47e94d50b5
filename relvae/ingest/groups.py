"""Groups, such as patients: images that are so alike that they must stay in one split."""

import re
from collections.abc import Collection

import numpy as np

from relvae.config.classes import class_key
from relvae.errors import InputError
from relvae.ingest.columns import Columns
from relvae.ingest.labels import LABEL_NAMES
from relvae.names import folded

MANY_GROUPS = 10  # A column with fewer values may hold conditions, such as control and treated.
VALUES_A_CLASS = 2  # A column with fewer values for each class may hold finer classes.
ID = r"[ _.-]?(id|uid|no|nr|num|number|code)"
SUBJECT = re.compile(
    rf"(patient|subject|participant|donor|individual|person)({ID}|[ _.-]?name)?"
    rf"|(group|animal|mouse|plant|tree|leaf|specimen|sample|case|lesion|slide|study|video){ID}"
)


def read_groups(columns: Columns, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The groups' names, and each image's position among them. `007` and `7` are one group."""
    texts, positions = columns.distinct(name, keep=["na"])
    if (positions < 0).any():
        raise columns.error(
            (positions < 0).argmax(),
            f"{name} is empty, so the image could leak. Give it a group, or set `group: false`.",
        )
    _, firsts, merged = np.unique([class_key(text) for text in texts], return_index=True, return_inverse=True)
    return np.array(texts, dtype=object)[firsts], merged[positions]


def find_group_column(
    columns: Columns, labels: np.ndarray, taken: Collection[str | None], factors: Collection[str]
) -> str | None:
    """The column of groups, where the config names none. One that only may hold groups is asked about.

    Args:
        labels: Each image's class, or -1.
        taken: The columns of the images, the labels and the split.
    """
    group = columns.first_of("group")
    if group and group not in taken:
        values, _ = columns.distinct(group)
        if len(values) >= MANY_GROUPS:
            return group
        if values and group not in factors:
            raise _few_values(group, values)

    free = [name for name in columns.values if name not in taken and folded(name) not in LABEL_NAMES]
    subjects = [name for name in (*free, *columns.unusable) if SUBJECT.fullmatch(folded(name)) and name not in factors]
    subject = _widest_subject(columns, subjects, labels)
    for name in free:
        if subject and _lies_within(columns, name, subject):
            continue
        if _looks_like_groups(columns, name, labels):
            values, _ = columns.distinct(name)
            raise InputError(
                f"the column '{name}' has {len(values):,} values, such as '{values[0]}', and the images that share "
                "one share their label too. If they are patients or the like, scores will be too good unless each "
                f"stays in one split: set `group: {name}`. Otherwise set `group: {subject or 'false'}`."
            )
    return subject


def _few_values(name: str, values: list[str]) -> InputError:
    return InputError(
        f"the column '{name}' has only {len(values)} values, such as '{values[0]}'. If they are subjects or the "
        f"like, whose images must not lie in two splits, set `group: {name}`. If they are conditions, set "
        "`group: false`."
    )


def _widest_subject(columns: Columns, names: list[str], labels: np.ndarray) -> str | None:
    """Of the columns that are named like `patient_id`, the one whose groups hold those of the others."""
    repeated = {}
    for name in names:
        values, positions = columns.distinct(columns.named(name))
        has_repeats = 1 < len(values) < (positions >= 0).sum()
        if has_repeats and not _renames_classes(positions, labels):
            repeated[name] = values
    if not repeated:
        return None
    widest = min(repeated, key=lambda name: len(repeated[name]))
    if not all(_lies_within(columns, name, widest) for name in repeated):
        raise InputError(
            f"the columns {' and '.join(repeated)} may each name subjects, whose images must not lie in two splits. "
            "Set `group` to one of them, or to false."
        )
    if len(repeated[widest]) < MANY_GROUPS:
        raise _few_values(widest, repeated[widest])
    return widest


def _renames_classes(positions: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each class has one value of its own, as where the task is to tell the subjects apart."""
    known = (positions >= 0) & (labels >= 0)
    combinations = set(zip(positions[known], labels[known], strict=True))
    classes = set(labels[known])
    values = set(positions) - {-1}
    return len(combinations) == len(classes) == len(values)


def _lies_within(columns: Columns, inner: str, outer: str) -> bool:
    """Whether the images that share a value of `inner` share one of `outer` too."""
    _, inner_values = columns.distinct(inner)
    _, outer_values = columns.distinct(outer)
    known = (inner_values >= 0) & (outer_values >= 0)
    combinations = set(zip(inner_values[known], outer_values[known], strict=True))
    return len(combinations) == len(set(inner_values[known]))


def _looks_like_groups(columns: Columns, name: str, labels: np.ndarray) -> bool:
    """Whether the column has far more values than there are classes, which are repeated and tell the label."""
    if (labels < 0).all():
        return False
    values, positions = columns.distinct(name)
    sizes = np.bincount(positions[positions >= 0], minlength=len(values))
    is_id = bool(SUBJECT.fullmatch(folded(name)) or re.search(r"([ _.-]|^.?)id$", folded(name)))
    classes = labels.max() + 1
    has_many_values = len(values) > classes if is_id else len(values) > VALUES_A_CLASS * classes
    is_mostly_repeated = 2 * sizes[sizes > 1].sum() >= sizes.sum()
    known = (positions >= 0) & (labels >= 0)
    if not (has_many_values and is_mostly_repeated and _tells_label(positions[known], labels[known])):
        return False
    has_equal_sizes = sizes.min() == sizes.max()
    return is_id or has_equal_sizes or not _is_measurement(columns, name, labels)


def _tells_label(positions: np.ndarray, labels: np.ndarray) -> bool:
    """Whether images with one value disagree in their labels far less often than they would by chance."""
    if not len(labels):
        return False
    combinations, counts = np.unique([positions, labels], axis=1, return_counts=True)
    majorities = np.zeros(positions.max() + 1, int)
    np.maximum.at(majorities, combinations[0], counts)
    disagreements = len(labels) - majorities.sum()
    repeats = len(labels) - len(np.unique(positions))
    by_chance = repeats * (1 - np.bincount(labels).max() / len(labels))
    return bool(by_chance >= 4 and disagreements <= by_chance / 5)


def _is_measurement(columns: Columns, name: str, labels: np.ndarray) -> bool:
    """Whether it holds fractions, or numbers of which each class takes one range."""
    if not columns.is_numeric(name):
        return False
    try:
        numbers = columns.numbers(name, fix="")
    except InputError:
        return False
    known = ~np.isnan(numbers) & (labels >= 0)
    if (numbers[known] % 1 != 0).any():
        return True
    in_order = labels[known][np.lexsort((labels[known], numbers[known]))]
    changes = np.count_nonzero(np.diff(in_order))
    return bool(changes <= 2 * labels.max())
