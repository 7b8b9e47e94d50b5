"""The label and the factors: from columns of values to classes, levels and numbers."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from relvae.config.classes import ClassName, class_key, class_name, find_class
from relvae.config.data import DataConfig
from relvae.data.datasets import Classes, Factor
from relvae.errors import InputError, suggest
from relvae.ingest.categories import AmbiguousValue, missing_marks, read_categories
from relvae.ingest.columns import Columns, are_numbers
from relvae.ingest.tags import check_are_not_lists
from relvae.names import folded, natural, some
from relvae.parsing.documents import FieldError
from relvae.relations import FactorKind, FactorSpec

MAX_CLASSES = 1000
MAX_ORDERED_LEVELS = 20  # A factor with more distinct numbers is continuous.
REPEATS = 4  # So is one whose numbers occur less often than this, on average.
MANY_LABELS = 30  # So many labels that nearly all differ are no classes.
ANSWERS = (("false", "true"), ("no", "yes"))  # Names whose order goes without saying.
NO_LABEL = ("no_label", "no label", "unlabeled", "unlabelled", "ungraded")
MAYBE_NO_LABEL = ("-1", "-99", "-999", "?", "unknown", "missing")
# What people call a column of labels.
LABEL_NAMES = ("label", "labels", "class", "category", "grade", "diagnosis", "severity", "rating", "target")


class Labels(NamedTuple):
    """The classes, each image's position among them or -1, and remarks on how they were read."""

    classes: Classes
    positions: np.ndarray
    remarks: list[str]


def read_labels(columns: Columns, name: str | None, config: DataConfig, labelling: bool) -> Labels:
    """The labels in the column `name`. While `labelling`, there may be one class or none."""
    if name is None:
        if config.classes and not labelling:
            raise FieldError(("classes",), f"the dataset has no class '{config.classes[0]}': it has no labels")
        return Labels(Classes((), ordered=True), np.full(len(columns.rows), -1, dtype=np.int64), [])

    stated = stated_classes(columns, name, config)
    texts, _ = columns.spellings(name)
    missing = without_label(texts, columns.by_hand, stated, config)
    if not stated:
        _check_numbers(columns, name, missing)
    present, positions, remarks = read_categories(columns, name, missing, stated)
    if config.tags is None and not stated:
        check_are_not_lists(name, present)
    if config.unlabelled is None and not stated:
        for value in present:
            if class_key(value) in MAYBE_NO_LABEL:
                raise ask_if_no_label(value)

    classes = _in_stated_order(present, stated) if stated else in_own_order(present)
    used = {find_class(value, config.classes) for value in present}
    unused = [f"'{value}'" for place, value in enumerate(config.classes) if place not in used]
    if unused:
        remarks.append(f"no image has the class {some(unused)} yet")
    if (len(present) == 1 and not labelling) or len(present) > MAX_CLASSES:
        raise InputError(
            f"the dataset has {len(present):,} classes. It needs 2 to {MAX_CLASSES:,}, or none. "
            f"If they are measurements, set `factors: [{name}=continuous]`."
        )
    place_of = {value: place for place, value in enumerate(classes.names)}
    labels = np.array([*(place_of[value] for value in present), -1], dtype=np.int64)[positions]
    if not stated:
        _check_is_no_measurement(name, present, count=int((labels >= 0).sum()))
    return Labels(classes, labels, remarks)


def stated_classes(columns: Columns, name: str, config: DataConfig) -> Sequence[ClassName]:
    """The classes that the config lists, or else the levels of an ordered categorical."""
    return config.classes or columns.levels.get(name, ())


def without_label(texts: Collection[str], by_hand: bool, stated: Sequence[ClassName], config: DataConfig) -> set[str]:
    """Those of a label column's `texts` that mean no label."""
    if config.unlabelled is None:
        words = set(NO_LABEL) - set(map(class_key, config.classes))
    elif config.unlabelled is False:
        words = set()
    else:
        words = {class_key(config.unlabelled)}
    named = {text for text in texts if class_key(text) in words}
    others = [text for text in texts if text not in named]
    try:
        return named | missing_marks("the label", others, by_hand, stated, keep_ambiguous=config.unlabelled is False)
    except AmbiguousValue as error:
        raise ask_if_no_label(error.value) from error


def ask_if_no_label(value: ClassName) -> FieldError:
    return FieldError(
        ("unlabelled",),
        f"does the label '{value}' mean that an image has none? Then set `unlabelled: \"{value}\"`, or empty those "
        "cells. If it is a class, set `unlabelled: false`, or list it in `classes`.",
    )


def _check_numbers(columns: Columns, name: str, missing: Collection[str]) -> None:
    """Refuses a stray word, or a number that can be read in two ways, among typed labels that are numbers."""
    if not columns.by_hand or name in columns.levels:
        return
    texts = [text for text in columns.spellings(name)[0] if text not in missing]
    if 2 * are_numbers(texts).sum() > len(texts):
        fix = "name it in `unlabelled` if it means no label, or list it in `classes`"
        columns.numbers(name, fix, skip=set(map(folded, missing)))


def in_own_order(present: list[ClassName]) -> Classes:
    """Numbers in the order of their values. Other names have no order, unless they are such as no and yes."""
    numbers = {name: _as_number(name) for name in present}
    are_distinct = len(set(numbers.values())) == len(present)
    if are_distinct and all(map(math.isfinite, numbers.values())):
        return Classes(tuple(sorted(present, key=numbers.__getitem__)), ordered=True)
    names = sorted(present, key=natural)
    return Classes(tuple(names), ordered=tuple(map(class_key, names)) in ANSWERS)


def _as_number(name: ClassName) -> float:
    try:
        return float(name.replace(",", ".").replace("−", "-") if isinstance(name, str) else name)
    except ValueError:
        return math.nan


def _in_stated_order(present: list[ClassName], stated: Sequence[ClassName]) -> Classes:
    places = {name: find_class(name, stated) for name in present}
    unlisted = [name for name, place in places.items() if place is None]
    if not unlisted:
        return Classes(tuple(sorted(present, key=lambda name: places[name] or 0)), ordered=True)
    unused = [name for place, name in enumerate(stated) if place not in places.values()]
    problem = f"{unlisted} are in the dataset too. List every class, in order."
    if unused:
        problem = f"the dataset has no class '{unused[0]}': {suggest(unused[0], unlisted)} ({problem})"
    raise FieldError(("classes",), problem)


def _check_is_no_measurement(name: str, present: Sequence[ClassName], count: int) -> None:
    if count >= MANY_LABELS and len(present) >= 0.9 * count:
        raise InputError(
            f"{name} has {len(present):,} different values for {count:,} images, such as '{present[0]}'. If these are "
            f"measurements, set `factors: [{name}=continuous]`. If they are ids, set `label` to "
            "another column. If they are classes, list them in `classes`."
        )


def read_factor(columns: Columns, spec: FactorSpec) -> tuple[Factor, np.ndarray, list[str]]:
    """The factor, each image's number or level, and remarks on how they were read. An unknown value is NaN."""
    name = columns.named(spec.column)
    kind = spec.kind
    remarks: list[str] = []
    if kind in (None, FactorKind.ORDERED) and not spec.levels and columns.levels.get(name):
        levels, values, remarks = _levels(columns, name, columns.levels[name])
        kind = FactorKind.ORDERED
    elif spec.levels or kind is FactorKind.CATEGORIES or (kind is None and not columns.is_numeric(name)):
        levels, values, remarks = _levels(columns, name, spec.levels)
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
    if not kind.is_continuous and len(levels) > min(MAX_CLASSES, count / 2):
        raise InputError(
            f"{name} has {len(levels):,} levels, such as '{levels[0]}', for {count:,} images. The limit is "
            f"{MAX_CLASSES:,}, and half of the images. Write a measurement as plain numbers, and an id as the `group`."
        )
    return Factor(spec.column, kind, () if kind.is_continuous else tuple(levels)), values, remarks


def _levels(columns: Columns, name: str, stated: Sequence[str]) -> tuple[list[ClassName], np.ndarray, list[str]]:
    """A factor's levels, each image's position among them, and remarks."""
    try:
        missing = missing_marks(name, columns.spellings(name)[0], columns.by_hand, stated)
    except AmbiguousValue as error:
        raise InputError(f"{error} Empty those cells, or list the levels, as in {name}=low<middle<high.") from error
    present, positions, remarks = read_categories(columns, name, missing, stated)
    levels = [class_name(level) for level in stated] or sorted(present, key=natural)
    places = []
    for index, value in enumerate(present):
        place = find_class(value, stated or levels)
        if place is None:
            raise columns.error((positions == index).argmax(), f"{name} is '{value}', which is not among its levels.")
        levels[place] = value  # As the column spells it.
        places.append(place)
    return levels, np.array([*places, np.nan])[positions], remarks
