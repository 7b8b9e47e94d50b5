"""A table as programs save it: CSV, TSV or xlsx, perhaps with a title above its header, or Parquet or JSON Lines."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from relvae.errors import InputError
from relvae.ingest.columns import EXCEL_ERRORS, Columns, cell_text
from relvae.names import decoded, folded

TEXT = (".csv", ".txt")
TABBED = (".tsv", ".tab")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
OTHER_TABLES = (".xls", ".xlsb", ".ods", ".numbers", ".json")
SEPARATORS = "\t;|, "  # Those that values seldom hold come first.
GROUPED_BY_POINTS = re.compile(r"-?\d{1,3}(\.\d{3})+,\d+")
MAX_BYTES = 500_000_000
HEAD_ROWS = 100  # The header is sought among this many rows that are not empty.
UNCOMPUTED = "a formula without a stored value. Open the file in a spreadsheet program and save it, or write values."


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, as text, by the number that a spreadsheet shows for them.

    A format that has types of its own gives its `columns` ready, and only its first `rows`. It may have columns
    of whole image files, which are `embedded` with their names. `uncomputed` has the row and the place of each of a
    workbook's formulas that has no stored value.
    """

    name: str
    rows: dict[int, list[str]]
    separator: str | None = None
    remarks: tuple[str, ...] = ()
    columns: Columns | None = None
    embedded: Mapping[str, list[tuple[str | None, bytes | None]]] = field(default_factory=dict)
    uncomputed: Collection[tuple[int, int]] = ()

    def head(self) -> dict[int, list[str]]:
        return dict(itertools.islice(self.rows.items(), HEAD_ROWS))

    def row_with(self, *names: str) -> int | None:
        wanted = set(map(folded, names))
        return next((number for number, row in self.head().items() if wanted <= set(map(folded, row))), None)

    def names(self, header_row: int) -> list[str]:
        """The columns' names. One without a name is called by its number."""
        header = self.rows[header_row]
        body = [row for number, row in self.rows.items() if number > header_row]
        widths = set(map(len, body))
        has_one_more_value = widths == {len(header) + 1} and any(row[-1] for row in body)
        if not self.separator:
            header = header + [""] * (max(map(len, self.rows.values())) - len(header))
        # R writes no header above its row names. Between commas, a further value may be a decimal comma's doing.
        elif self.separator != "," and has_one_more_value:
            header = ["", *header]
        return [name or f"column {place + 1}" for place, name in enumerate(header)]

    def under(self, header_row: int) -> Columns:
        """The columns under this header. Where it is repeated further down, it is skipped."""
        if self.columns:
            return self.columns
        names = self.names(header_row)
        header = self.rows[header_row]
        body = {number: row for number, row in self.rows.items() if number > header_row and row != header}
        if not body:
            raise InputError(f"{self.name} has no rows under its header.")
        for number, row in body.items():
            if any(row[len(names) :]):
                raise InputError(
                    f"{self.name}, row {number}: it has {len(row)} values, and the header {len(names)}. "
                    f"Put quotes around a value that holds '{self.separator}'."
                )
        counts = Counter(map(folded, names))
        unusable = {
            name: f"{self.name} has two columns '{name}'. Rename one." for name in names if counts[folded(name)] > 1
        }
        for number, place in self.uncomputed:
            if number in body and place < len(names):
                unusable.setdefault(names[place], f"{self.name}, row {number}: {names[place]} is {UNCOMPUTED}")
        values = {}
        for place, name in enumerate(names):
            if name not in unusable:
                cells = [row[place] if place < len(row) else "" for row in body.values()]
                values[name] = np.array(cells, dtype=object)
        shows_points = any(GROUPED_BY_POINTS.fullmatch(cell) for row in self.head().values() for cell in row)
        return Columns(
            self.name,
            np.array(list(body)),
            values,
            by_hand=True,
            points_may_group=self.separator == ";" or shows_points,
            unusable=unusable,
            remarks=self.remarks,
        )


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TEXT + TABBED + WORKBOOKS + PARQUET + JSON_LINES + OTHER_TABLES


def read_sheets(path: Path, fits: Callable[[Sheet], object]) -> list[Sheet]:
    """The sheets that are not empty. Text is split by a separator with which its first rows are what `fits` seeks."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the path.")
    if suffix in OTHER_TABLES:
        raise InputError(f"{path} is a kind of table that relvae does not read. Save it as .xlsx or .csv.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a table. Keep only the needed columns.")
    try:
        if suffix in WORKBOOKS:
            sheets = _read_workbook(path)
        elif suffix in PARQUET:
            sheets = [_read_parquet(path)]
        elif suffix in JSON_LINES:
            sheets = [_read_json_lines(path)]
        else:
            sheets = [_read_text(path, fits)]
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} is too large for the memory that is free. Keep only the needed columns.") from error
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"cannot read {path} as a {suffix} table: {error}. Save it again.") from error
    filled = [sheet for sheet in sheets if sheet.rows]
    if not filled:
        raise InputError(f"{path} is empty.")
    return filled


def _filled(rows: Iterable[Iterable[Any]], first: int = 1) -> dict[int, list[str]]:
    cleaned = ([cell_text(value) for value in row] for row in rows)
    return {number: row for number, row in enumerate(cleaned, first) if any(row)}


def _text_of(path: Path) -> tuple[str, tuple[str, ...]]:
    """The file's text, and a remark if it was not UTF-8."""
    text, encoding = decoded(path.read_bytes())
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a BOM. Save it as UTF-8.")
    remark = f"{path.name} is not UTF-8 and was read as {encoding} (if a name looks wrong, save it as CSV UTF-8)"
    return text, () if encoding == "utf-8" else (remark,)


def _read_text(path: Path, fits: Callable[[Sheet], object]) -> Sheet:
    text, remarks = _text_of(path)
    lines = io.StringIO(text, newline=None).readlines()
    csv.field_size_limit(MAX_BYTES)
    is_tabbed = path.suffix.lower() in TABBED and "\t" in text
    separator = "\t" if is_tabbed else _separator(path, lines[:HEAD_ROWS], fits)
    # The standard library's reader keeps empty rows, so the numbers in messages are a spreadsheet's.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = _filled(reader)
    except csv.Error as error:
        if separator != "\t":
            problem = f"a quote is not closed ({error})"
            raise InputError(f"{path}, at or before line {reader.line_num}: {problem}.") from error
        rows = {}
    if separator == "\t" and (not rows or _has_swallowed_rows(rows)):  # Many programs write TSV without quoting.
        rows = _filled(csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE))
    return Sheet(str(path), rows, separator, remarks)


def _has_swallowed_rows(rows: dict[int, list[str]]) -> bool:
    """Whether a quote in a TSV file was taken to open a value that runs over further rows."""
    cells = itertools.chain.from_iterable(rows.values())
    return any("\n" in cell and "\t" in cell for cell in cells)


def _separator(path: Path, lines: list[str], fits: Callable[[Sheet], object]) -> str:
    """Of the separators that split most of these lines, the first that gives what `fits` seeks."""
    heads = {}
    splitting = []
    for separator in SEPARATORS:
        rows = _filled(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        heads[separator] = Sheet(str(path), rows, separator)
        split_rows = sum(len(row) > 1 for row in rows.values())
        if 2 * split_rows > len(rows):
            splitting.append(separator)
    tried = [*splitting, ","]
    return next((separator for separator in tried if fits(heads[separator])), tried[0])


def _read_workbook(path: Path) -> list[Sheet]:
    import openpyxl

    pages = openpyxl.load_workbook(path, data_only=True).worksheets
    pages_of_formulas = openpyxl.load_workbook(path).worksheets
    sheets = []
    for page, formulas in zip(pages, pages_of_formulas, strict=True):
        name = f"{path}, sheet {page.title}" if len(pages) > 1 else str(path)
        sheets.append(Sheet(name, _page_rows(page), uncomputed=_uncomputed(page, formulas)))
    return sheets


def _page_rows(page: Any) -> dict[int, list[str]]:
    """A worksheet's rows that hold more than errors. A merged cell's value holds for all its rows."""
    # openpyxl's public iterators make a cell for every place up to the last formatted one, which may be millions.
    texts = {position: cell_text(cell.value) for position, cell in page._cells.items()}
    for merged in page.merged_cells.ranges:
        for number in range(merged.min_row + 1, merged.max_row + 1):
            texts[number, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    filled = {position: text for position, text in texts.items() if text}
    numbers = {number for (number, _), text in filled.items() if text.lower() not in EXCEL_ERRORS}
    width = max((column for _, column in filled), default=0)
    return {number: [filled.get((number, place + 1), "") for place in range(width)] for number in sorted(numbers)}


def _uncomputed(page: Any, formulas: Any) -> list[tuple[int, int]]:
    """The row and the place of each formula that no program has computed, as in a workbook that a script wrote."""
    positions = []
    for (number, column), formula in formulas._cells.items():
        if formula.data_type == "f":
            stored = page.cell(number, column)
            is_empty_text = stored.data_type == "str"
            if stored.value is None and not is_empty_text:
                positions.append((number, column - 1))
    return positions


def _read_json_lines(path: Path) -> Sheet:
    text, remarks = _text_of(path)
    records = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records[number] = dict(json.loads(line.strip() or "{}").items())
        except (ValueError, AttributeError) as error:
            raise InputError(
                f"{path}, line {number}: it is not one JSON object ({error}). Write one a line."
            ) from error
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = {number: [cell_text(record.get(name)) for name in names] for number, record in records.items() if record}
    return Sheet(str(path), {0: names} | rows if rows else {}, remarks=remarks)


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet, types

    table = parquet.read_table(path)
    features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    values = {}
    levels = {}
    text_columns = []
    embedded = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = column.to_pylist()
        kind = column.type
        if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:  # Hugging Face's images.
            images = [((cell or {}).get("path"), (cell or {}).get("bytes")) for cell in cells]
            cells = [image_name for image_name, _ in images]
            if any(content for _, content in images):
                embedded[name] = images
        elif any(isinstance(cell, bytes) and b"\0" in cell for cell in cells[:HEAD_ROWS]):  # Files, and not text.
            embedded[name] = [(None, cell) for cell in cells]
            cells = [None] * len(cells)
        elif isinstance(features.get(name), dict) and features[name].get("names"):  # Hugging Face's classes.
            classes = dict(enumerate(features[name]["names"]))
            cells = [None if number in (None, -1) else classes[number] for number in cells]
        elif types.is_dictionary(kind):
            levels[name] = [*map(cell_text, column.combine_chunks().dictionary.to_pylist())] if kind.ordered else []
        elif types.is_string(kind) or types.is_large_string(kind):
            levels[name] = []
            text_columns.append(name)
        values[name] = np.array([cell_text(cell) for cell in cells], dtype=object)
    columns = Columns(
        str(path), np.arange(1, len(table) + 1), values, by_hand=True, levels=levels, text_columns=text_columns
    )
    first_cells = [cells[:HEAD_ROWS] for cells in values.values()]
    head = _filled([list(values), *zip(*first_cells, strict=True)], first=0)
    return Sheet(str(path), head if len(table) else {}, columns=columns, embedded=embedded)
