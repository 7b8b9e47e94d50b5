"""Filled tables of `file` and `label`, whose labels join those of the dataset."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relvae.config.classes import class_name
from relvae.errors import InputError
from relvae.reading import tables
from relvae.reading.columns import Columns
from relvae.reading.names import folded
from relvae.reading.sources.source import Source
from relvae.reading.split_names import UNUSED, split_named


class Added(NamedTuple):
    """For each image, whether its label comes from such a table, and the split that one states for it, or UNUSED."""

    is_added: np.ndarray
    splits: np.ndarray


def add_labels(source: Source, label: str, paths: Sequence[Path], none: Collection[str]) -> tuple[Columns, Added]:
    """The source's columns, with the tables' labels in the column `label`. `none` has the words for no label."""
    columns, count = source.columns, len(source.images)
    added = Added(np.zeros(count, bool), np.full(count, UNUSED))
    if not paths:
        return columns, added
    labels = _labels(columns, label, none) if label in columns.values else [""] * count
    origins = [columns.source] * count
    spellings = {_key(text): text for text in labels}
    for path in paths:
        table, file_column, label_column = _read(path, source, label)
        texts, split_column = _labels(table, label_column, none, keep=labels), table.first_of("split")
        for index in np.flatnonzero([bool(text) for text in texts]):
            name, text = table.values[file_column][index], texts[index]
            try:
                image = source.find(name)
            except InputError as error:
                raise table.error(index, f"{error}. Correct or remove the row.") from error
            if labels[image] and _key(labels[image]) != _key(text):
                problem = f"{name} is '{text}' here, and '{labels[image]}' in {origins[image]}. Correct one of them."
                raise table.error(index, problem)
            if not labels[image]:
                labels[image], origins[image] = spellings.setdefault(_key(text), text), str(path)
                added.is_added[image] = True
                if split_column and (split := split_named(table.values[split_column][index])) is not None:
                    added.splits[image] = split
        new, empty = origins.count(str(path)), texts.count("")
        remark = f"{new:,} labels added from {path.name}" + (f", where {empty:,} rows are empty" if empty else "")
        columns = columns.with_remark("; ".join([remark, *table.remarks]))
    return columns.with_column(label, labels), added


def _key(label: str) -> str:
    return folded(str(class_name(label)))


def _labels(columns: Columns, name: str, none: Collection[str], keep: Collection[str] = ()) -> list[str]:
    """Each row's label, and "" where it has none."""
    texts, positions = columns.distinct(name, keep=set(keep) - {""})
    texts = ["" if _key(text) in none else text for text in texts] + [""]
    return [texts[position] for position in positions]


def _read(path: Path, source: Source, label: str) -> tuple[Columns, str, str]:
    """The table, with its columns of files and of labels. They may be named as in the dataset's table."""
    headers = [(file, answer) for file in ("file", source.image_column or "file") for answer in ("label", label)]

    def header(sheet: tables.Sheet) -> tuple[int, str, str] | None:
        return next(((row, *names) for names in headers if (row := sheet.row_with(*names)) is not None), None)

    fitting = [(sheet, names) for sheet in tables.read_sheets(path, header) if (names := header(sheet))]
    if len(fitting) != 1:
        problem = "several sheets" if fitting else "no header"
        raise InputError(f"{path} has {problem} with the columns file and label. It needs one.")
    ((sheet, (row, file, answer)),) = fitting
    table = sheet.under(row)
    return table, table.named(file), table.named(answer)
