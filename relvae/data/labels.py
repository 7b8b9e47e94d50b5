"""The label and the factors: from columns of values to classes, levels and numbers."""

import math
from collections.abc import Sequence

import numpy as np

from relvae.config import RunConfig
from relvae.config.classes import ClassName, class_name
from relvae.data.datasets import Classes, Factor, position
from relvae.data.splits import ENOUGH
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from relvae.reading.columns import Columns, is_number
from relvae.reading.names import folded, natural
from relvae.relations import FactorKind, FactorSpec

MAX_CLASSES = 1000
MAX_ORDERED_LEVELS = 20  # A factor with more distinct numbers is continuous.
REPEATS = 4  # So is one whose numbers occur less often than this, on average.
ANSWERS = (("false", "true"), ("no", "yes"))  # Names whose order goes without saying.
NO_LABEL = ("-1", "-99", "-999", "?", "unknown", "unlabeled", "unlabelled", "ungraded", "missing")


def read_labels(columns: Columns, name: str | None, config: RunConfig) -> tuple[Classes, np.ndarray]:
    """The classes, and each image's position among them or -1."""
    names, positions = _class_names(columns, name, config) if name else ([], np.full(len(columns.rows), -1))
    found = [value for value in dict.fromkeys(names) if folded(str(value)) != _unlabelled(config)]
    if len(found) == 1 or len(found) > MAX_CLASSES:
        raise InputError(
            f"the dataset has {len(found):,} classes. It needs 2 to {MAX_CLASSES:,}, or none. "
            "A measurement belongs in `factors`."
        )
    classes = _in_order(found, config.classes)
    places = {value: place for place, value in enumerate(classes.names)}
    labels = np.array([*(places.get(value, -1) for value in names), -1], dtype=np.int64)[positions]
    _check_classes(classes.names, labels, config)
    return classes, labels


def _unlabelled(config: RunConfig) -> str | None:
    return None if config.unlabelled is None or config.unlabelled is False else folded(str(config.unlabelled))


def _class_names(columns: Columns, name: str, config: RunConfig) -> tuple[list[ClassName], np.ndarray]:
    listed = [str(value) for value in config.classes]
    if columns.typed and columns.is_numeric(name) and all(map(is_number, listed)):
        fix = "name it in `unlabelled` if it means no label, or list it in `classes`"
        numbers = columns.numbers(name, fix, skip=_unlabelled(config))
        unique, positions = np.unique(numbers, return_inverse=True)
        return [class_name(value) for value in unique[~np.isnan(unique)]], np.where(np.isnan(numbers), -1, positions)
    texts, positions = columns.distinct(name, keep=listed)
    return [class_name(text) for text in texts], positions


def _in_order(found: list[ClassName], order: Sequence[ClassName]) -> Classes:
    if not order:
        if all(map(_is_finite, found)):
            return Classes(tuple(sorted(found, key=float)), ordered=True)
        names = sorted(found, key=natural)
        return Classes(tuple(names), ordered=tuple(folded(str(name)) for name in names) in ANSWERS)
    try:
        names = [found[position(name, found)] for name in order]
    except InputError as error:
        raise FieldError(("classes",), str(error)) from error
    if missing := [name for name in found if name not in names]:
        raise FieldError(("classes",), f"{missing} are in the dataset too. List every class, in order.")
    return Classes(tuple(names), ordered=True)


def _is_finite(name: ClassName) -> bool:
    try:
        return math.isfinite(float(name))
    except ValueError:
        return False


def _check_classes(names: Sequence[ClassName], labels: np.ndarray, config: RunConfig) -> None:
    counts = np.bincount(labels[labels >= 0], minlength=len(names))
    if rare := [(name, count) for name, count in zip(names, counts, strict=True) if count < ENOUGH]:
        problem = f"class '{rare[0][0]}' has {rare[0][1]} images"
        problem += f", and {len(rare) - 1} more classes have under {ENOUGH}" if len(rare) > 1 else ""
        if 2 * len(rare) > len(names):
            raise InputError(
                f"{problem}. Each needs {ENOUGH} or more, two a split. Label more, or if these are measurements, "
                "name the column in `factors`."
            )
        notice(f"{problem}, which is too few for two in each split. Check its spelling, or label more.")
    for name in names:
        if folded(str(name)) in NO_LABEL and name not in config.classes:
            notice(f"{name} is taken for a class. If it means that an image has no label, set `unlabelled: {name}`.")


def read_factor(columns: Columns, spec: FactorSpec) -> tuple[Factor, np.ndarray]:
    """The factor, and each image's number or level. An unknown one is NaN."""
    name, kind = columns.named(spec.column), spec.kind
    if spec.levels or kind is FactorKind.CATEGORIES or (kind is None and not columns.is_numeric(name)):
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
        raise columns.error((positions < 0).argmax(), f"{name} is empty, so the image could leak. Give it a group.")
    keys = [folded(str(class_name(text))) for text in texts]
    _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
    return np.array(texts, dtype=object)[firsts], merged[positions]
