"""Which sheet, header and column of a table name the images."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from relvae.config.data import DataConfig
from relvae.errors import InputError, suggest
from relvae.images import formats
from relvae.images.files import list_images
from relvae.ingest import tables
from relvae.ingest.image_names import WHOLE_NUMBER, ImageNames, is_file_name, with_slashes
from relvae.ingest.tables import Sheet
from relvae.names import folded, readable
from relvae.parsing.documents import FieldError

NEARLY_AS_MANY = 0.8
ROW_NUMBERS = re.compile(r"column \d+|unnamed: \d+|\.\.\.\d+|__index_level_\d+__|index|row|#|x")  # Their usual headers.
NAMES_A_FILE = re.compile("file|image|img|photo|pic|path|name|scan")

Matches = dict[int, dict[int, str]]  # By a column's place, and then by row, the file that a cell names.


class Folder:
    """Finds a name's file, as a path from the folder. The folder is searched only if a name is not such a path."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _files(self) -> list[str]:
        return list_images(self.path).images

    @cached_property
    def _names(self) -> ImageNames:
        return ImageNames([readable(name) for name in self._files])

    def as_written(self, name: str) -> str | None:
        path = with_slashes(name)
        full = os.path.join(self.path, path)
        if not (os.path.isfile(full) and formats.is_image(full)):
            return None
        return os.path.relpath(full, self.path) if os.path.isabs(path) else path

    def any_fitting(self, name: str) -> str | None:
        return self.as_written(name) or next((self._files[index] for index in self._names.candidates(name)), None)

    def find(self, name: str) -> str:
        if not self.any_fitting(name):
            problem = formats.why_unread(os.path.join(self.path, name))
            if problem:
                raise InputError(problem)
        return self.as_written(name) or self._files[self._names.find(name)]


class ImageColumn(NamedTuple):
    """Where a table lists its images."""

    sheet: Sheet
    header_row: int
    name: str


def find_image_column(path: Path, folder: Folder, config: DataConfig) -> ImageColumn:
    stated = config.image_column
    if stated:
        sheets = tables.read_sheets(path, lambda head: head.row_with(stated) is not None)
        header_rows = [(sheet, sheet.row_with(stated)) for sheet in sheets]
        choices = [ImageColumn(sheet, row, stated) for sheet, row in header_rows if row is not None]
        if not choices:
            header = max(sheets[0].head().values(), key=_filled)
            raise FieldError(("image_column",), f"{path} has no column '{stated}': {suggest(stated, header)}")
    else:
        sheets = tables.read_sheets(path, lambda head: _by_name(head, folder) or _by_number(head, folder, config))
        choices = _guessed(path, sheets, folder, config)
    if len(choices) > 1:
        raise InputError(f"{len(choices)} sheets of {path} list images. Keep one, or join them with a column `split`.")
    return choices[0]


def _guessed(path: Path, sheets: list[Sheet], folder: Folder, config: DataConfig) -> list[ImageColumn]:
    embedded = list(sheets[0].embedded)
    if embedded:
        if len(embedded) > 1:
            raise FieldError(("image_column",), f"in {path}, {' and '.join(embedded)} hold images. Set it to one.")
        return [ImageColumn(sheets[0], 0, embedded[0])]
    named = _matching(sheets, lambda sheet: _by_name(sheet, folder))
    if named:
        return [_chosen(sheet, matches, config) for sheet, matches in named]
    numbered = _matching(sheets, lambda sheet: _by_number(sheet, folder, config))
    if numbered:
        # A sheet that explains a few codes fits numbered files too, under another header than the longest sheet's.
        numbered.sort(key=lambda pair: -len(pair[0].rows))
        longest, *others = (_chosen(sheet, matches, config) for sheet, matches in numbered)
        return [longest, *(other for other in others if folded(other.name) == folded(longest.name))]
    if sheets[0].uncomputed:
        row, _ = min(sheets[0].uncomputed)
        raise InputError(f"no column of {path} names images, and row {row} has {tables.UNCOMPUTED}")
    if all(len(sheet.rows) == 1 for sheet in sheets):
        raise InputError(f"{path} has no rows under its header.")
    for _, _, text in _cells(sheets[0]):
        if why := formats.why_unread(os.path.join(folder.path, text)):
            raise InputError(f"{why}.")
    raise NoImageColumn(
        f"no column of {path} names images in {folder.path}. Set image_folder to where they are, and image_column "
        "to the column. One that may be row numbers is used only if image_column names it."
    )


def _matching(sheets: list[Sheet], match: Callable[[Sheet], Matches]) -> list[tuple[Sheet, Matches]]:
    """The sheets in which `match` finds columns, with those."""
    matched = [(sheet, match(sheet)) for sheet in sheets]
    return [(sheet, matches) for sheet, matches in matched if matches]


class NoImageColumn(InputError):
    """No column of a table names images."""


def _chosen(sheet: Sheet, matches: Matches, config: DataConfig) -> ImageColumn:
    header_row = _header_row(sheet, matches, config)
    if header_row is None:
        raise InputError(f"{sheet.name} has no header. Add a first row that names the columns, such as file and label.")
    names = sheet.names(header_row) + [""] * max(matches)  # A row that is longer than the header is refused later.
    if len({tuple(files.values()) for files in matches.values()}) > 1:
        choices = " and ".join(f"'{names[place]}'" for place in matches)
        raise FieldError(("image_column",), f"in {sheet.name}, {choices} name different images. Set it to one of them.")
    return ImageColumn(sheet, header_row, names[min(matches)])


def _cells(sheet: Sheet) -> list[tuple[int, int, str]]:
    """The first rows' cells that are not empty: each one's row, place and text."""
    return [(number, place, text) for number, row in sheet.head().items() for place, text in enumerate(row) if text]


def _best(cells: list[tuple[int, int, str | None]], least: float = 1) -> Matches:
    """The columns whose cells name the most files, if that is `least` or more."""
    matches: Matches = {}
    for number, place, file in cells:
        if file:
            matches.setdefault(place, {})[number] = file
    counts = {place: len(set(files.values())) for place, files in matches.items()}
    enough = max(least, NEARLY_AS_MANY * max(counts.values(), default=0))
    return {place: files for place, files in matches.items() if counts[place] >= enough}


def _by_name(sheet: Sheet, folder: Folder) -> Matches:
    """The columns that name images by their paths, or else loosely. Numbers are not taken for names."""
    cells = _cells(sheet)
    half = len(sheet.head()) / 2
    exact = _best([(number, place, folder.as_written(text)) for number, place, text in cells], half)
    if exact:
        return exact
    worded = [(number, place, text) for number, place, text in cells if not WHOLE_NUMBER.fullmatch(text)]
    least = 1 if _has_file_names(sheet) else half / 2
    return _best([(number, place, folder.any_fitting(text)) for number, place, text in worded], least)


def _has_file_names(sheet: Sheet) -> bool:
    file_names = sum(is_file_name(text) for _, _, text in _cells(sheet))
    return 2 * file_names >= len(sheet.head())


def _by_number(sheet: Sheet, folder: Folder, config: DataConfig) -> Matches:
    """The columns of numbers that fit numbered files, unless they may be row numbers, which fit them by chance."""
    if _has_file_names(sheet):
        return {}
    cells = [(number, place, folder.any_fitting(text)) for number, place, text in _cells(sheet)]
    matches = _best(cells, max(2, len(sheet.head()) / 2))
    header_row = _header_row(sheet, matches, config) if matches else None
    if header_row is None:
        return matches
    names = [folded(name) for name in sheet.names(header_row)]
    body = [row for number, row in sheet.head().items() if number > header_row]
    columns = [_column_at(place, body) for place in range(len(names))]
    without_repeats = [texts for texts in columns if len(set(texts)) == len(body)]
    # Such a column may hold the true names, in a form that fits no file.
    has_other_ids = any(all(map(_has_letter, texts)) for texts in without_repeats)
    from_zero = [str(row) for row in range(len(body))]
    from_one = [str(row + 1) for row in range(len(body))]

    def may_be_row_numbers(place: int) -> bool:
        counts_rows = columns[place] in (from_zero, from_one)
        is_ambiguous = counts_rows and has_other_ids and not NAMES_A_FILE.search(names[place])
        return is_ambiguous or bool(ROW_NUMBERS.fullmatch(names[place]))

    return {place: files for place, files in matches.items() if place < len(names) and not may_be_row_numbers(place)}


def _column_at(place: int, rows: list[list[str]]) -> list[str]:
    return [row[place] for row in rows if place < len(row)]


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _header_row(sheet: Sheet, matches: Matches, config: DataConfig) -> int | None:
    """Of the rows above the first image, the one with a column that is asked for, or else the first of the fullest."""
    first_image = min(next(iter(matches.values())))
    above = {number: row for number, row in sheet.head().items() if number < first_image}
    asked = {folded(name) for name in (config.label or "label", config.group, *config.factor_columns) if name}

    def rank(number: int) -> tuple[bool, int]:
        has_asked_column = not asked.isdisjoint(map(folded, above[number]))
        return has_asked_column, _filled(above[number])

    return max(above, key=rank, default=None)
