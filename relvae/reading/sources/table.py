"""A table as a source: a row an image, with a column that names its file."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from relvae.config import RunConfig
from relvae.errors import InputError, suggest
from relvae.parsing.documents import FieldError
from relvae.reading import raster, tables
from relvae.reading.columns import Columns, is_number
from relvae.reading.files import FileImages, is_stray, list_images, some
from relvae.reading.names import ImageNames, Match, folded, readable, with_slashes
from relvae.reading.sources.source import Source
from relvae.reading.tables import Sheet

NEARLY_AS_MANY = 0.8
TOTALS = ("total", "totals", "sum", "mean", "average")  # A last row that is no image.


class _Folder:
    """Finds a name's file, as a path from the folder. The folder is searched only if a name is not such a path."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _files(self) -> list[str]:
        return list_images(self.path).images

    @cached_property
    def _names(self) -> ImageNames:
        return ImageNames([readable(name) for name in self._files])

    def _as_written(self, name: str) -> str | None:
        full = os.path.join(self.path, path := with_slashes(name))
        if not (os.path.isfile(full) and raster.is_image(full)):
            return None
        return os.path.relpath(full, self.path) if os.path.isabs(path) else path

    def candidates(self, name: str, match: Match) -> list[str]:
        if found := self._as_written(name):
            return [found]
        return [] if match is Match.PATH else [self._files[index] for index in self._names.candidates(name, match)]

    def find(self, name: str) -> str:
        return self._as_written(name) or self._files[self._names.find(name)]


def from_table(path: Path, config: RunConfig) -> Source:
    folder = _Folder(path.parent / (config.image_folder or ""))
    if not folder.path.is_dir():
        raise FieldError(("image_folder",), f"{folder.path} is not a folder. Correct the path.")
    columns, image_column = _read_columns(path, folder, config)
    last = columns.values[image_column][-1]
    if folded(last).rstrip(":") in TOTALS and not folder.candidates(last, Match.NAME):
        columns = columns.take(np.arange(len(columns.rows) - 1))
    files = _find_files(columns, image_column, folder)
    # In the files' order, so that sorting the spreadsheet changes no split.
    order = np.array(sorted(range(len(files)), key=lambda index: files[index].split("/")))
    files, columns = [files[index] for index in order], columns.take(order)
    return Source(
        FileImages([os.path.join(folder.path, file) for file in files]),
        columns,
        names=[readable(file) for file in files],
        label=None if config.label else columns.first_of("label"),
        split=None if config.split else columns.first_of("split"),
        has_table=True,
        image_column=image_column,
        left_out={"not in the table": unlisted} if (unlisted := _unlisted(folder.path, files)) else {},
    )


def _read_columns(path: Path, folder: _Folder, config: RunConfig) -> tuple[Columns, str]:
    sheets, found = tables.read_sheets(path), []
    if config.image_column:
        found = [(sheet, row) for sheet in sheets if (row := sheet.row_with(config.image_column)) is not None]
        if not found:
            header = max(sheets[0].head().values(), key=_filled)
            problem = f"{path} has no column '{config.image_column}': {suggest(config.image_column, header)}"
            raise FieldError(("image_column",), problem)
        columns = _only(path, found).under(found[0][1])
        return columns, columns.named(config.image_column)
    naming = [(sheet, places) for sheet in sheets if (places := _naming_columns(sheet, folder))]
    if not naming:
        raise InputError(
            f"no column of {path} names images in {folder.path}. Set image_folder to where they are, "
            "and image_column to the column."
        )
    sheet, places = _only(path, naming), naming[0][1]
    header_row = _header_row(sheet, min(next(iter(places.values()))), config)
    names = [name or f"column {place + 1}" for place, name in enumerate(sheet.rows[header_row] + [""] * max(places))]
    if len({tuple(files.values()) for files in places.values()}) > 1:
        choices = " and ".join(f"'{names[place]}'" for place in places)
        raise FieldError(("image_column",), f"in {path}, {choices} name different images. Set it to one of them.")
    columns = sheet.under(header_row)
    return columns, columns.named(names[min(places)])


def _only(path: Path, found: Sequence[tuple[Sheet, object]]) -> Sheet:
    if len(found) > 1:
        raise InputError(f"{len(found)} sheets of {path} list images. Keep one, or join them with a column `split`.")
    return found[0][0]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _naming_columns(sheet: Sheet, folder: _Folder) -> dict[int, dict[int, str]]:
    """The columns that name most images, with the file that each of their first rows names.

    Looser matches are tried only while no column names images in half of the rows. A column of numbers fits some
    numbered files by chance, so it counts only if it reaches that half and no column has names with an ending.
    """
    head = sheet.head()
    cells = [(number, place, name) for number, row in head.items() for place, name in enumerate(row) if name]
    worded = [cell for cell in cells if not is_number(cell[2])]
    if 2 * sum(raster.has_image_suffix(name) for _, _, name in cells) >= len(head):
        cells = worded
    for match, tried in ((Match.PATH, cells), (Match.NAME, cells), (Match.NUMBER, cells), (Match.NAME, worded)):
        found: dict[int, dict[int, str]] = {}
        for number, place, name in tried:
            if files := folder.candidates(name, match):
                found.setdefault(place, {})[number] = files[0]
        counts = {place: len(set(files.values())) for place, files in found.items()}
        most = max(counts.values(), default=0)
        if most >= max(2, len(head) / 2):
            break
    return {place: files for place, files in found.items() if counts[place] >= NEARLY_AS_MANY * most}


def _header_row(sheet: Sheet, first_image: int, config: RunConfig) -> int:
    """Of the rows above the first image, the one with a column that is asked for, or else the first of the fullest."""
    above = {number: row for number, row in sheet.head().items() if number < first_image}
    if not above:
        raise InputError(f"{sheet.name} has no header. Add a first row that names the columns, such as file and label.")
    asked = {folded(name) for name in (config.label or "label", config.group, *config.factor_columns) if name}
    return max(above, key=lambda number: (bool(asked & set(map(folded, above[number]))), _filled(above[number])))


def _find_files(columns: Columns, image_column: str, folder: _Folder) -> list[str]:
    rows: dict[str, int] = {}
    problems = []
    for index, name in enumerate(columns.values[image_column]):
        try:
            if not name:
                raise InputError(f"{image_column} is empty")
            if (earlier := rows.setdefault(folder.find(name), index)) != index:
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
    return [
        name
        for parent in sorted({os.path.dirname(file) for file in files})
        for entry in os.scandir(folder / parent)
        if (name := os.path.join(parent, entry.name)) not in listed
        and not is_stray(entry.name)
        and entry.is_file()
        and raster.is_image(entry.path)
    ]
