"""What a source says of its images: their labels, factors, judged pairs and groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from relvae.config import DataConfig
from relvae.data.datasets import Classes, Factor
from relvae.data.labels import read_factor, read_groups, read_labels, words_for_none
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from relvae.reading.columns import Columns
from relvae.reading.judgements import Judged, read_judgements
from relvae.reading.more_labels import Added, add_labels
from relvae.reading.sources.source import Source

MANY_GROUPS = 10  # A column `group` with fewer values may hold conditions, such as control and treated.


@dataclass(frozen=True)
class Known:
    """What is known of each image, in the source's order. `groups` are positions among `group_names`.

    `added` has what the tables of `more_labels` say beyond the labels, which are in `labels` and `columns` already.
    """

    columns: Columns
    added: Added
    label_column: str | None
    classes: Classes
    labels: np.ndarray
    factors: dict[Factor, np.ndarray]
    judged: Judged
    group_column: str | None
    group_names: np.ndarray | None
    groups: np.ndarray | None

    def before_more_labels(self) -> "Known":
        return replace(self, labels=np.where(self.added.is_added, -1, self.labels))

    def links(self) -> np.ndarray:
        """The two images of every judgement, as (2, judgements)."""
        return np.array([row[:2] for rows in self.judged.by_relation.values() for row in rows], int).reshape(-1, 2).T

    def scored(self) -> np.ndarray:
        """Which images an evaluation can use. If none has a label, a factor or a pair, the losses use all."""
        scored = self.labels >= 0
        for values in self.factors.values():
            scored |= ~np.isnan(values)
        scored[self.links().ravel()] = True
        return scored if scored.any() else ~scored


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Makes an `InputError` point at a field of the config."""
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        raise FieldError((field,), str(error)) from error


def read_known(source: Source, config: DataConfig, labelling: bool) -> Known:
    columns, group_names, groups = source.columns, None, None
    with blaming("label"):
        label = columns.named(config.label) if config.label else source.label
    if config.more_labels:
        label = label or "label"
    with blaming("more_labels"):
        columns, added = add_labels(source, label or "", config.tables("more_labels"), words_for_none(config))
    classes, labels = read_labels(columns, label, config, labelling)
    with blaming("factors"):
        factor_columns = [columns.named(name) for name in config.factor_columns]
        if label in factor_columns:
            raise InputError(f"{label} is the label already, and plain relations such as Gr use it. Remove it here.")
        factors = dict(read_factor(columns, spec) for spec in config.factor_specs)
    with blaming("pairs"):
        judged = read_judgements(config.tables("pairs"), source.find, keep_empty=config.empty_answers == "keep")
    with blaming("group"):
        used = [label, *factor_columns, config.split and columns.first_of(config.split)]
        if group := _group_column(source, config, used):
            group_names, groups = read_groups(columns, group)
    others = [name for name in columns.values if name not in (source.image_column, source.split, group, *used)]
    if others and not (label or factors or config.pairs or labelling):
        notice(f"there is no column `label`, so no image has one. To use one of {', '.join(others)}, set `label`.")
    return Known(columns, added, label, classes, labels, factors, judged, group, group_names, groups)


def _group_column(source: Source, config: DataConfig, used: list[str | None]) -> str | None:
    if config.group is not None:
        return source.columns.named(config.group) if config.group else None
    if (name := source.columns.first_of("group")) is None:
        return None
    values, _ = source.columns.distinct(name)
    if len(values) >= MANY_GROUPS:
        return None if name == used[0] else name
    if values and name not in used:
        raise InputError(
            f"the column '{name}' has only {len(values)} values, such as '{values[0]}'. If they are subjects or the "
            f"like, whose images must not lie in two splits, set `group: {name}`. If they are conditions, set "
            "`group: false`."
        )
    return None
