"""Filled tables of `file` and `label`, whose labels join those of the dataset.

A row that contradicts an earlier label is refused, unless it names that label in the column `replaces`.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relvae.config.classes import class_key
from relvae.config.data import DataConfig
from relvae.data.split_names import UNUSED, split_named
from relvae.errors import InputError
from relvae.ingest import tables
from relvae.ingest.categories import are_typing_variants
from relvae.ingest.columns import EMPTY_IN_TABLES, Columns
from relvae.ingest.image_names import unquoted
from relvae.ingest.labels import LABEL_NAMES, stated_classes, without_label
from relvae.ingest.sources.source import Source
from relvae.names import folded, some

REPLACES = "replaces"


class Added(NamedTuple):
    """What the tables of `more_labels` say of each image, besides its label.

    Attributes:
        is_added: Whether its label comes from such a table.
        splits: The split that a table states for it, or UNUSED.
        is_skipped: Whether a table lists it without an answer, and it has no label from elsewhere.
    """

    is_added: np.ndarray
    splits: np.ndarray
    is_skipped: np.ndarray

    @classmethod
    def nothing(cls, count: int) -> "Added":
        return cls(np.zeros(count, bool), np.full(count, UNUSED), np.zeros(count, bool))


class _Answers(NamedTuple):
    """A filled table, with the names of its columns of files and of labels."""

    path: Path
    table: Columns
    file_column: str
    label_column: str


def add_labels(source: Source, label: str, config: DataConfig) -> tuple[Columns, Added]:
    """The source's columns, with the labels of the config's `more_labels` in the column `label`."""
    columns = source.columns
    count = len(source.images)
    added = Added.nothing(count)
    has_labels = label in columns.values and config.label is not False
    labels = columns.texts(label) if has_labels else [""] * count
    rounds = [_read(path, source, label) for path in config.tables("more_labels")]

    own = set(labels) - {""}
    answered = {text for answers in rounds for text in answers.table.spellings(answers.label_column)[0]}
    stated = stated_classes(columns, label, config)
    # A value such as `NA` that is a class of a folder or of arrays stays one in a table.
    own_classes = set() if columns.by_hand else own - without_label(own, False, stated, config)
    marks_to_judge = {text for text in own | answered if not (text in own_classes and folded(text) in EMPTY_IN_TABLES)}
    missing = without_label(marks_to_judge, True, stated, config)
    for text in sorted(missing & own):
        columns = columns.with_remark(f"{label} '{text}' is read as none in {labels.count(text):,} rows")
    labels = ["" if text in missing else text for text in labels]

    origins = [columns.source] * count
    for answers in rounds:
        remarks = _add_round(answers, source, missing, labels, origins, added)
        columns = columns.with_remark("; ".join([*remarks, *answers.table.remarks]))
    added.is_skipped[[bool(text) for text in labels]] = False
    return columns.with_column(label, labels), added


def _add_round(
    answers: _Answers, source: Source, missing: Collection[str], labels: list[str], origins: list[str], added: Added
) -> list[str]:
    """Enters one table's answers in `labels`, `origins` and `added`. Returns remarks on what it held."""
    path, table, file_column, label_column = answers
    find = source.finder(path)
    split_column = table.first_of("split")
    known = set(labels) - {""}
    texts = table.texts(label_column)
    replaces_column = table.first_of(REPLACES)
    replaced = table.texts(replaces_column) if replaces_column else [""] * len(texts)
    corrections = []
    added_before = added.is_added.sum()
    spelled = {}
    for text in sorted(set(texts)):
        spelled[text] = "" if text in missing else _known_spelling(text, known)
    for index, name in enumerate(table.texts(file_column)):
        text = spelled[texts[index]]
        if not text:
            with suppress(InputError):
                added.is_skipped[find(name)] = True
            continue
        try:
            image = find(name)
        except InputError as error:
            raise table.error(index, f"{error}. Correct or remove the row.") from error
        if labels[image]:
            if _means(text, labels[image]):
                continue
            if not _means(unquoted(replaced[index]), labels[image]):
                raise table.error(
                    index,
                    f"{name} is '{text}' here, and '{labels[image]}' in {origins[image]}. Correct one of them. "
                    f"Or, if this row is a correction, write '{labels[image]}' in its column `{REPLACES}`.",
                )
            corrections.append(f"{name} from '{labels[image]}' to '{text}'")
            labels[image] = text
            origins[image] = str(path)
            continue
        labels[image] = text
        origins[image] = str(path)
        added.is_added[image] = True
        split = split_named(table.values[split_column][index]) if split_column else None
        if split is not None:
            added.splits[image] = split

    summary = f"{added.is_added.sum() - added_before:,} labels added from {path.name}"
    if folded(label_column) != "label":
        summary += f" (its column {label_column})"
    if empty := sum(not spelled[text] for text in texts):
        summary += f", where {empty:,} rows are empty"
    remarks = [summary]
    if corrections:
        remarks.append(f"{len(corrections):,} labels corrected by {path.name} ({some(corrections)})")
    for text, spelling in spelled.items():
        if text != spelling:
            remarks.append(f"'{text}' is read as '{spelling}'" if spelling else f"'{text}' is read as none")
    return remarks


def _means(text: str, label: str) -> bool:
    return _known_spelling(text, [label]) == label


def _known_spelling(text: str, known: Collection[str]) -> str:
    """The known label that a typed answer means, such as `mild` for `Mild`, or else the answer itself."""
    similar = [label for label in known if class_key(label) == class_key(text)]
    if text in known or len(similar) != 1:
        return text
    has_lost_zeros = similar[0].isdecimal()  # A spreadsheet turns 007 into 7.
    return similar[0] if has_lost_zeros or are_typing_variants([text, similar[0]]) else text


def _read(path: Path, source: Source, label: str) -> _Answers:
    """The table at `path`. Its columns may be named as in the dataset's table."""
    file_names = ("file", source.image_column or "file")

    def header_row(sheet: tables.Sheet) -> int | None:
        for file_name in file_names:
            for answer_name in (label, *LABEL_NAMES):
                row = sheet.row_with(file_name, answer_name)
                if row is not None:
                    return row
        return None

    fitting = []
    for sheet in tables.read_sheets(path, fits=lambda head: header_row(head) is not None):
        row = header_row(sheet)
        if row is not None:
            fitting.append(sheet.under(row))
    if len(fitting) != 1:
        problem = "several sheets" if fitting else "no header"
        raise InputError(f"{path} has {problem} with the columns file and label. It needs one.")
    table = fitting[0]
    label_column = _label_column(table, label)
    table = table.with_column(label_column, [*map(unquoted, table.texts(label_column))])
    return _Answers(path, table, table.first_of(*file_names) or "file", label_column)


def _label_column(table: Columns, label: str) -> str:
    """The column of answers: the dataset's label or `label`, or else the only other one such as `grade`."""
    usual = [name for name in (table.first_of(label), table.first_of("label")) if name]
    for name in usual:
        if any(table.values[name]):
            return name
    others = [name for name in map(table.first_of, LABEL_NAMES) if name and name not in usual]
    filled = [name for name in others if any(table.values[name])]
    is_another_column = label != "label" or usual or len(filled) > 1
    if filled and is_another_column:
        raise InputError(
            f"{table.source}: does the column {' or '.join(filled)} hold the answers? Give them in a column `{label}`."
        )
    return (filled or usual or others)[0]
