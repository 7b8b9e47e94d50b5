"""The label and the factors: from columns of values to classes, levels and numbers."""

import math
from collections.abc import Sequence

import numpy as np

from relvae.config import DataConfig
from relvae.config.classes import ClassName, class_name
from relvae.data.datasets import Classes, Factor, position
from relvae.data.shuffled import ENOUGH
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from relvae.reading.columns import Columns, are_numbers
from relvae.reading.names import folded, natural
from relvae.relations import FactorKind, FactorSpec

MAX_CLASSES = 1000
MAX_ORDERED_LEVELS = 20  # A factor with more distinct numbers is continuous.
REPEATS = 4  # So is one whose numbers occur less often than this, on average.
ANSWERS = (("false", "true"), ("no", "yes"))  # Names whose order goes without saying.
NO_LABEL = ("no_label", "no label", "unlabeled", "unlabelled", "ungraded")
MAYBE_NO_LABEL = ("-1", "-99", "-999", "?", "unknown", "missing")


def read_labels(columns: Columns, name: str | None, config: DataConfig, labelling: bool) -> tuple[Classes, np.ndarray]:
    """The classes, and each image's position among them or -1. While `labelling`, classes may be small or missing."""
    if name is None:
        return _in_order([], () if labelling else config.classes), np.full(len(columns.rows), -1, dtype=np.int64)
    unlabelled = words_for_none(config)
    names, positions = _class_names(columns, name, config.classes, unlabelled)
    distinct = [value for value in dict.fromkeys(names) if folded(str(value)) not in unlabelled]
    if (len(distinct) == 1 and not labelling) or len(distinct) > MAX_CLASSES:
        raise InputError(
            f"the dataset has {len(distinct):,} classes. It needs 2 to {MAX_CLASSES:,}, or none. "
            "A measurement belongs in `factors`."
        )
    declared = [level for level in map(class_name, columns.levels.get(name, ())) if level in distinct]
    order = config.classes or declared
    for value in distinct if config.unlabelled is None and not order else ():
        if folded(str(value)) in MAYBE_NO_LABEL:
            raise FieldError(
                ("unlabelled",),
                f"does the label '{value}' mean that an image has none? Then set `unlabelled: \"{value}\"`. "
                "If it is a class, set `unlabelled: false`.",
            )
    if labelling:
        order = [stated for stated in order if folded(str(stated)) in {folded(str(value)) for value in distinct}]
    classes = _in_order(distinct, order)
    places = {value: place for place, value in enumerate(classes.names)}
    labels = np.array([*(places.get(value, -1) for value in names), -1], dtype=np.int64)[positions]
    if not labelling:
        _check_sizes(classes.names, labels, are_coming=bool(config.more_labels))
    return classes, labels


def words_for_none(config: DataConfig) -> set[str]:
    """The labels, folded, that mean none."""
    if config.unlabelled is None:
        return set(NO_LABEL) - {folded(str(name)) for name in config.classes}
    return set() if config.unlabelled is False else {folded(str(config.unlabelled))}


def _class_names(
    columns: Columns, name: str, stated: Sequence[ClassName], unlabelled: set[str]
) -> tuple[list[ClassName], np.ndarray]:
    listed = [str(value) for value in stated]
    if columns.by_hand and columns.is_numeric(name) and are_numbers(listed).all():
        fix = "name it in `unlabelled` if it means no label, or list it in `classes`"
        numbers = columns.numbers(name, fix, skip=unlabelled)
        unique, positions = np.unique(numbers, return_inverse=True)
        return [class_name(value) for value in unique[~np.isnan(unique)]], np.where(np.isnan(numbers), -1, positions)
    texts, positions = columns.distinct(name, keep=[*listed, *columns.levels.get(name, ())])
    return [class_name(text) for text in texts], positions


def _in_order(present: list[ClassName], order: Sequence[ClassName]) -> Classes:
    if not order:
        if all(map(_is_finite, present)):
            return Classes(tuple(sorted(present, key=float)), ordered=True)
        names = sorted(present, key=natural)
        return Classes(tuple(names), ordered=tuple(folded(str(name)) for name in names) in ANSWERS)
    try:
        names = [present[position(name, present)] for name in order]
    except InputError as error:
        raise FieldError(("classes",), str(error)) from error
    if missing := [name for name in present if name not in names]:
        raise FieldError(("classes",), f"{missing} are in the dataset too. List every class, in order.")
    return Classes(tuple(names), ordered=True)


def _is_finite(name: ClassName) -> bool:
    try:
        return math.isfinite(float(name))
    except ValueError:
        return False


def _check_sizes(names: Sequence[ClassName], labels: np.ndarray, are_coming: bool) -> None:
    """Mostly small classes are refused as measurements, unless the labels `are_coming` in rounds."""
    counts = np.bincount(labels[labels >= 0], minlength=len(names))
    if rare := [(name, count) for name, count in zip(names, counts, strict=True) if count < ENOUGH]:
        problem = f"class '{rare[0][0]}' has {rare[0][1]} images"
        problem += f", and {len(rare) - 1} more classes have under {ENOUGH}" if len(rare) > 1 else ""
        if 2 * len(rare) > len(names) and not are_coming:
            raise InputError(
                f"{problem}. Each needs {ENOUGH} or more, two a split. Label more, or if these are measurements, "
                "name the column in `factors`."
            )
        notice(f"{problem}, which is too few for two in each split. Check its spelling, or label more.")


def read_factor(columns: Columns, spec: FactorSpec) -> tuple[Factor, np.ndarray]:
    """The factor, and each image's number or level. An unknown one is NaN."""
    name, kind = columns.named(spec.column), spec.kind
    if kind in (None, FactorKind.ORDERED) and not spec.levels and columns.levels.get(name):
        levels, values = _levels(columns, name, columns.levels[name])
        kind = FactorKind.ORDERED
    elif spec.levels or kind is FactorKind.CATEGORIES or (kind is None and not columns.is_numeric(name)):
        levels, values = _levels(columns, name, spec.levels)
        kind = kind or FactorKind.CATEGORIES
    else:
        fix = f"write {spec.column}=categories or {spec.column}=low<middle<high in `factors`"
        values = columns.numbers(name, fix)
        known = values[~np.isnan(values)]
        levels = np.unique(known).tolist()
        if kind is None:
            few = len(levels) <= min(MAX_ORDERED_LEVELS, len(known) / REPEATS)
            kind = FactorKind.ORDERED if few else FactorKind.CONTINUOUS
        if kind is FactorKind.ORDERED:
            values = np.where(np.isnan(values), np.nan, np.searchsorted(levels, values))
    if len(levels) < 2:
        raise InputError(f"{name} has {len(levels)} distinct values, and a factor needs two.")
    count = int((~np.isnan(values)).sum())
    if kind is not FactorKind.CONTINUOUS and len(levels) > min(MAX_CLASSES, count / 2):
        raise InputError(
            f"{name} has {len(levels):,} levels, such as '{levels[0]}', for {count:,} images. The limit is "
            f"{MAX_CLASSES:,}, and half of the images. Write a measurement as plain numbers, and an id as the `group`."
        )
    return Factor(spec.column, kind, () if kind is FactorKind.CONTINUOUS else tuple(levels)), values


def _levels(columns: Columns, name: str, stated: Sequence[str]) -> tuple[list[ClassName], np.ndarray]:
    texts, positions = columns.distinct(name, keep=stated)
    names = [class_name(text) for text in texts]
    levels = [class_name(level) for level in stated] or sorted(dict.fromkeys(names), key=natural)
    places = {folded(str(level)): place for place, level in enumerate(levels)}
    for index, value in enumerate(names):
        if folded(str(value)) not in places:
            raise columns.error((positions == index).argmax(), f"{name} is '{value}', which is not among its levels.")
    return levels, np.array([*(places[folded(str(value))] for value in names), np.nan])[positions]


def read_groups(columns: Columns, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The groups' names, and each image's position among them. `007` and `7` are one group."""
    texts, positions = columns.distinct(name, keep=["na"])
    if (positions < 0).any():
        raise columns.error(
            (positions < 0).argmax(),
            f"{name} is empty, so the image could leak. Give it a group, or set `group: false`.",
        )
    keys = [folded(str(class_name(text))) for text in texts]
    _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
    return np.array(texts, dtype=object)[firsts], merged[positions]
