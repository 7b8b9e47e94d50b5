"""A table as a source: a row an image, with a column that names or holds its file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.images import formats
from relvae.images.arrays import Array, standing_in
from relvae.images.files import FileImages, is_stray
from relvae.images.raster import Embedded, File
from relvae.ingest import tables
from relvae.ingest.columns import Columns
from relvae.ingest.image_column import Folder, NoImageColumn, find_image_column
from relvae.ingest.sources.source import Source
from relvae.names import folded, readable, some
from relvae.parsing.documents import FieldError

TOTALS = ("total", "totals", "sum", "mean", "average")  # A last row that is no image.
ROBOFLOW = "_classes.csv"


@dataclass(frozen=True)
class Listed:
    """A table's images in the order of its rows. `names` are their paths from `folder`."""

    columns: Columns
    image_column: str
    folder: Path
    names: list[str]
    files: list[File]


def read_listed(path: Path, config: DataConfig) -> Listed:
    folder = Folder(path.parent / (config.image_folder or ""))
    if not folder.path.is_dir():
        raise FieldError(("image_folder",), f"{folder.path} is not a folder. Correct the path.")
    sheet, header_row, name = find_image_column(path, folder, config)
    columns = sheet.under(header_row)
    image_column = columns.named(name)
    files: list[File]
    if image_column in sheet.embedded:
        names, files = _embedded_files(columns, image_column, sheet.embedded[image_column])
        columns = columns.with_column(image_column, names)
    else:
        last = columns.values[image_column][-1]
        if folded(last).rstrip(":") in TOTALS and not folder.any_fitting(last):
            columns = columns.take(np.arange(len(columns.rows) - 1))
        names = _find_files(columns, image_column, folder)
        files = [os.path.join(folder.path, name) for name in names]
    return Listed(columns, image_column, folder.path, names, files)


def from_table(path: Path, config: DataConfig, features: Array | None = None) -> Source:
    try:
        listed = read_listed(path, config)
    except NoImageColumn:
        if features is None:
            raise
        return _without_images(path, config, features)
    columns, label = with_label(listed.columns, listed.image_column, config)
    return as_source(replace(listed, columns=columns), label, config)


def _without_images(path: Path, config: DataConfig, features: Array) -> Source:
    """A table that only describes the rows of the user's features."""
    sheet, *_ = tables.read_sheets(path, fits=bool)
    head = sheet.head()
    fullest_row = max(head, key=lambda row: sum(map(bool, head[row])))
    columns, label = with_label(sheet.under(fullest_row), "", config)
    if len(columns.rows) != features.shape[0]:
        raise InputError(
            f"{path} has {len(columns.rows):,} rows, and the features {features.shape[0]:,}. Give one each."
        )
    split = columns.first_of("split")
    images = standing_in(features)
    return Source(images, columns, label=label, split=split, has_table=True, has_pictures=False)


def as_source(listed: Listed, label: str | None, config: DataConfig) -> Source:
    # In the files' order, so that sorting the spreadsheet changes nothing.
    order = np.array(sorted(range(len(listed.names)), key=lambda index: listed.names[index].split("/")))
    columns = listed.columns.take(order)
    unlisted = _unlisted(listed.folder, listed.names) if isinstance(listed.files[0], str) else []
    return Source(
        FileImages([listed.files[index] for index in order]),
        columns,
        names=[readable(listed.names[index]) for index in order],
        user_rows=order,
        label=label,
        split=None if config.split else columns.first_of("split"),
        has_table=True,
        image_column=listed.image_column,
        left_out={"not in the table": unlisted} if unlisted else {},
    )


def with_label(columns: Columns, image_column: str, config: DataConfig) -> tuple[Columns, str | None]:
    """The columns, and the one that is the label unless the config names another.

    That is `label`, Label Studio's `choice`, or one made here from a column of 0 and 1 for each class.
    """
    if config.label is not None:
        return columns, None
    is_label_studio = "annotation_id" in columns.values
    label = columns.first_of("label", "choice") if is_label_studio else columns.first_of("label")
    if label:
        return columns, label
    used = {folded(name) for name in (image_column, config.split or "split", config.group or "group")}
    classes = [name for name in columns.values if folded(name) not in used]
    marks = np.array([columns.values[name] for name in classes])
    if len(classes) < 2 or config.factor_columns or not set(marks.ravel()) <= {"0", "1"}:
        return columns, None
    counts = (marks == "1").sum(axis=0)
    if counts.max() > 1 and columns.source.endswith(ROBOFLOW):
        raise columns.error(counts.argmax(), "it has several classes. Keep one, or list the columns in `tags`.")
    if counts.max() > 1:
        return columns, None
    labels = np.where(counts, np.take(classes, (marks == "1").argmax(axis=0)), "")
    rest = replace(columns, values={name: cells for name, cells in columns.values.items() if name not in classes})
    return rest.with_column("label", labels).with_remark(f"label joins the columns {some(classes)}"), "label"


def joined(folder: Path, parts: Mapping[Path, Listed]) -> Listed:
    """Several tables under a folder as one. A column that some lack is empty there."""
    listings = list(parts.values())
    first = listings[0]
    values = {}
    for name in dict.fromkeys(name for part in listings for name in part.columns.values):
        pieces = [part.columns.values.get(name, np.full(len(part.names), "", object)) for part in listings]
        values[name] = np.concatenate(pieces)
    rows = []
    names = []
    for path, part in parts.items():
        rows += [f"{row} of {path.relative_to(folder)}" for row in part.columns.rows]
        holder = path if isinstance(part.files[0], Embedded) else path.parent
        names += [os.path.normpath(os.path.join(holder.relative_to(folder), name)) for name in part.names]
    remarks = tuple(dict.fromkeys(remark for part in listings for remark in part.columns.remarks))
    return Listed(
        replace(first.columns, source=str(folder), rows=np.array(rows), values=values, remarks=remarks),
        first.image_column,
        folder,
        names,
        [file for part in listings for file in part.files],
    )


def _embedded_files(
    columns: Columns, image_column: str, cells: Sequence[tuple[str | None, bytes | None]]
) -> tuple[list[str], list[File]]:
    """The names and the files in a column of images. Without distinct names, they go by their rows, from 0."""
    names = [name or "" for name, _ in cells]
    if not all(names) or len(set(names)) < len(names):
        names = [str(row) for row in range(len(cells))]
    files: list[File] = []
    for index, (_, content) in enumerate(cells):
        if not content:
            raise columns.error(index, f"{image_column} is empty. Remove the row.")
        files.append(Embedded(f"{names[index]} in {columns.source}", content))
    return names, files


def _find_files(columns: Columns, image_column: str, folder: Folder) -> list[str]:
    rows: dict[str, int] = {}
    problems = []
    for index, name in enumerate(columns.values[image_column]):
        try:
            if not name:
                raise InputError(f"{image_column} is empty")
            earlier = rows.setdefault(folder.find(name), index)
            if earlier != index:
                raise InputError(f"'{name}' is in row {columns.rows[earlier]} too")
        except InputError as error:
            problems.append((index, error))
    if problems:
        others = [str(columns.rows[index]) for index, _ in problems[1:]]
        more = f" More rows are wrong: {some(others)}." if others else ""
        index, first = problems[0]
        raise columns.error(index, f"{first}. Correct or remove the row: images are sought in {folder.path}.{more}")
    return list(rows)


def _unlisted(folder: Path, files: list[str]) -> list[str]:
    """Other images in the folders that hold the table's."""
    listed = set(files)
    unlisted = []
    for parent in sorted({os.path.dirname(file) for file in files}):
        for entry in os.scandir(folder / parent):
            name = os.path.join(parent, entry.name)
            if name not in listed and not is_stray(entry.name) and entry.is_file() and formats.is_image(entry.path):
                unlisted.append(name)
    return unlisted
