"""What a source says of its images: their labels, factors, judged pairs and groups."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from relvae.config.data import DataConfig
from relvae.data.datasets import Classes, Factor
from relvae.data.split_names import TRAIN
from relvae.errors import InputError, notice
from relvae.ingest.columns import Columns
from relvae.ingest.groups import find_group_column, read_groups
from relvae.ingest.judgements import Judged, read_judgements
from relvae.ingest.labels import LABEL_NAMES, read_factor, read_labels
from relvae.ingest.measurements import is_measurement, read_measurement
from relvae.ingest.more_labels import Added, add_labels
from relvae.ingest.sources.source import Source
from relvae.ingest.tags import read_tags
from relvae.metrics import metric_part
from relvae.names import folded
from relvae.parsing.documents import FieldError


@dataclass(frozen=True)
class Annotations:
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

    def before_more_labels(self) -> "Annotations":
        return replace(self, labels=np.where(self.added.is_added, -1, self.labels))

    def links(self) -> np.ndarray:
        """The two images of every judgement, as (2, judgements)."""
        pairs = [(row.a, row.b) for rows in self.judged.by_relation.values() for row in rows]
        return np.array(pairs, int).reshape(-1, 2).T

    def is_annotated(self) -> np.ndarray:
        """Which images have a label, a factor or a judged pair."""
        annotated = self.labels >= 0
        for values in self.factors.values():
            annotated |= ~np.isnan(values)
        annotated[self.links().ravel()] = True
        return annotated

    def scored(self) -> np.ndarray:
        """Which images an evaluation can use. If none is annotated, the losses use all."""
        annotated = self.is_annotated()
        return annotated if annotated.any() else ~annotated

    def is_random(self) -> np.ndarray:
        """False for the images whose answers only train, as a table from `suggest` says of those that it chose."""
        is_random = self.added.splits != TRAIN
        is_random[list(self.judged.chosen_images)] = False
        return is_random


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Makes an `InputError` point at a field of the config."""
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        raise FieldError((field,), str(error)) from error


def read_annotations(source: Source, config: DataConfig, labelling: bool) -> Annotations:
    """All that the source and the config's tables say. While `labelling`, it need not be enough to train on."""
    with blaming("label"):
        own_label = _label_column(source, config)
    columns = source.columns
    with blaming("tags"):
        tag_list = columns.first_of(config.tags) if isinstance(config.tags, str) else None
    # The column of answers: `more_labels` adds to it. It has classes, a measurement or lists of tags.
    label = own_label or tag_list
    added = Added.nothing(len(source.images))
    declares_answers = isinstance(config.tags, str) or "label=continuous" in config.factors
    if config.more_labels or (labelling and label is None and declares_answers):
        label = label or config.label or (config.tags if isinstance(config.tags, str) else "label")
        with blaming("more_labels"):
            columns, added = add_labels(source, label, config)

    factors = {}
    has_classes = label is not None and folded(label) != folded(str(config.tags))
    if label and has_classes and is_measurement(columns, label, config):
        factors = read_measurement(columns, label, config)
        has_classes = False
    classes, labels, remarks = read_labels(columns, label if has_classes else None, config, labelling)
    if config.tags:
        with blaming("tags"):
            tags, tag_remarks = read_tags(columns, config.tags)
        factors |= tags
        remarks += tag_remarks
    with blaming("factors"):
        factor_columns = [columns.named(name) for name in config.factor_columns]
        if label in factor_columns and has_classes:
            raise InputError(f"{label} is the label already, and plain relations such as Gr use it. Remove it here.")
        for spec in config.factor_specs:
            if columns.named(spec.column) != label:
                factor, values, factor_remarks = read_factor(columns, spec)
                _check_is_new(factor, factors)
                factors[factor] = values
                remarks += factor_remarks
    columns = replace(columns, remarks=(*columns.remarks, *remarks))
    with blaming("pairs"):
        judged = read_judgements(config.tables("pairs"), source.finder)

    split = columns.first_of(config.split) if config.split else source.split
    taken = [source.image_column, label, split]
    group = None
    group_names = None
    groups = None
    with blaming("group"):
        if config.group is None:
            group = find_group_column(columns, labels, taken, factor_columns)
        elif config.group:
            group = columns.named(config.group)
        if group:
            group_names, groups = read_groups(columns, group)

    if own_label is None and config.label is None and not config.tags:
        used = [*taken, *factor_columns, source.split, group]
        _point_out_unused([name for name in columns.values if name not in used], config, labelling)
    return Annotations(columns, added, label, classes, labels, factors, judged, group, group_names, groups)


def _check_is_new(factor: Factor, others: Iterable[Factor]) -> None:
    if any(metric_part(other.name).casefold() == metric_part(factor.name).casefold() for other in others):
        raise InputError(f"{factor.name} is a tag's name too. Rename one of them.")


def _label_column(source: Source, config: DataConfig) -> str | None:
    """The source's own column of labels."""
    if config.label is None:
        return source.label
    if config.label is False:
        return None
    is_only_in_more_labels = config.more_labels and not (source.has_table or source.label)
    return None if is_only_in_more_labels else source.columns.named(config.label)


def _point_out_unused(unused: list[str], config: DataConfig, labelling: bool) -> None:
    """Names the columns that may be meant as the labels of a source that has no column `label`."""
    likely = [name for name in unused if folded(name) in LABEL_NAMES]
    if likely and (config.more_labels or (labelling and not config.pairs)):
        raise FieldError(
            ("label",),
            f"there is no column `label`. Does {likely[0]} hold the labels so far? Then set `label: {likely[0]}`. "
            "To start without labels, set `label: false`.",
        )
    tags = [name for name in unused if folded(name) == "tags"]
    if tags and config.tags is None:
        notice(f"the column {tags[0]} is not used. To predict it, set `tags: {tags[0]}`. If not, set `tags: false`.")
    elif unused and not (config.factors or config.pairs):
        notice(
            f"there is no column `label`, so the dataset gives no labels. To use one of {', '.join(unused)}, "
            "set `label`. If none is meant, set `label: false`."
        )
