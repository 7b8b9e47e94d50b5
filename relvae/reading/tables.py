"""A table as programs save it: CSV, TSV or xlsx, perhaps with a title above its header, or Parquet or JSON Lines."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from relvae.errors import InputError
from relvae.reading.columns import Columns, cell_text
from relvae.reading.names import decoded, folded

TEXT, TABBED, WORKBOOKS = (".csv", ".txt"), (".tsv", ".tab"), (".xlsx", ".xlsm")
PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")
OTHER_TABLES = (".xls", ".xlsb", ".ods", ".numbers", ".json")
SEPARATORS = "\t;|, "  # Those that values seldom hold come first.
GROUPED_BY_POINTS = re.compile(r"-?\d{1,3}(\.\d{3})+,\d+")
MAX_BYTES = 500_000_000
HEAD_ROWS = 100  # The header is sought among this many rows that are not empty.


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, as text, by the number that a spreadsheet shows for them.

    A format that has types of its own gives its `columns` ready, and only its first `rows`. It may have columns
    of whole image files, which are `embedded` with their names.
    """

    name: str
    rows: dict[int, list[str]]
    separator: str | None = None
    remarks: tuple[str, ...] = ()
    columns: Columns | None = None
    embedded: Mapping[str, list[tuple[str | None, bytes | None]]] = field(default_factory=dict)

    def head(self) -> dict[int, list[str]]:
        return dict(itertools.islice(self.rows.items(), HEAD_ROWS))

    def row_with(self, *names: str) -> int | None:
        wanted = set(map(folded, names))
        return next((number for number, row in self.head().items() if wanted <= set(map(folded, row))), None)

    def names(self, header_row: int) -> list[str]:
        """The columns' names. One without a name is called by its number."""
        header = self.rows[header_row]
        body = [row for number, row in self.rows.items() if number > header_row]
        if not self.separator:
            header = header + [""] * (max(map(len, self.rows.values())) - len(header))
        # R writes no header above its row names. Between commas, a further value may be a decimal comma's doing.
        elif self.separator != "," and {len(row) for row in body} == {len(header) + 1} and any(row[-1] for row in body):
            header = ["", *header]
        return [name or f"column {place + 1}" for place, name in enumerate(header)]

    def under(self, header_row: int) -> Columns:
        """The columns under this header. Where it is repeated further down, it is skipped."""
        if self.columns:
            return self.columns
        names, header = self.names(header_row), self.rows[header_row]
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
        values = {
            name: np.array([row[place] if place < len(row) else "" for row in body.values()], dtype=object)
            for place, name in enumerate(names)
            if counts[folded(name)] == 1
        }
        twice = {name: f"{self.name} has two columns '{name}'. Rename one." for name in names if name not in values}
        shows_points = any(GROUPED_BY_POINTS.fullmatch(cell) for row in self.head().values() for cell in row)
        return Columns(
            self.name,
            np.array(list(body)),
            values,
            by_hand=True,
            points_may_group=self.separator == ";" or shows_points,
            unusable=twice,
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
        elif suffix in PARQUET + JSON_LINES:
            sheets = [_read_parquet(path) if suffix in PARQUET else _read_json_lines(path)]
        else:
            sheets = [_read_text(path, fits)]
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} is too large for the memory that is free. Keep only the needed columns.") from error
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"cannot read {path} as a {suffix} table: {error}. Save it again.") from error
    if not (filled := [sheet for sheet in sheets if sheet.rows]):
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
    heads = [
        Sheet(str(path), _filled(csv.reader(lines[:HEAD_ROWS], delimiter=separator, skipinitialspace=True)), separator)
        for separator in ("\t" if path.suffix.lower() in TABBED and "\t" in text else SEPARATORS)
    ]
    split = [head for head in heads if 2 * sum(len(row) > 1 for row in head.rows.values()) > len(head.rows)]
    tried = split + [head for head in heads if head.separator == ","] or heads
    separator = next(filter(fits, tried), tried[0]).separator or ","
    # The standard library's reader keeps empty rows, so the numbers in messages are a spreadsheet's.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return Sheet(str(path), _filled(reader), separator, remarks)
    except csv.Error as error:
        raise InputError(f"{path}, at or before line {reader.line_num}: a quote is not closed ({error}).") from error


def _read_workbook(path: Path) -> list[Sheet]:
    """A merged cell's value holds for all its rows."""
    import openpyxl

    pages, sheets = openpyxl.load_workbook(path, data_only=True).worksheets, []
    for page in pages:
        rows = [[None if cell.data_type == "e" else cell.value for cell in row] for row in page.iter_rows()]
        for merged in page.merged_cells.ranges:
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        sheets.append(Sheet(f"{path}, sheet {page.title}" if len(pages) > 1 else str(path), _filled(rows)))
    return sheets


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
    values, levels, embedded = {}, {}, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells, kind = column.to_pylist(), column.type
        if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:  # Hugging Face's images.
            images = [((cell or {}).get("path"), (cell or {}).get("bytes")) for cell in cells]
            cells = [image_name for image_name, _ in images]
            if any(content for _, content in images):
                embedded[name] = images
        elif any(isinstance(cell, bytes) and b"\0" in cell for cell in cells[:HEAD_ROWS]):  # Files, and not text.
            embedded[name], cells = [(None, cell) for cell in cells], [None] * len(cells)
        elif isinstance(features.get(name), dict) and (classes := features[name].get("names")):
            cells = [None if number is None or number < 0 else classes[number] for number in cells]
        elif types.is_dictionary(kind):
            levels[name] = [*map(cell_text, column.combine_chunks().dictionary.to_pylist())] if kind.ordered else []
        elif types.is_string(kind) or types.is_large_string(kind):
            levels[name] = []
        values[name] = np.array([cell_text(cell) for cell in cells], dtype=object)
    columns = Columns(str(path), np.arange(1, len(table) + 1), values, by_hand=True, levels=levels)
    head = _filled([list(values), *zip(*(cells[:HEAD_ROWS] for cells in values.values()), strict=True)], first=0)
    return Sheet(str(path), head if len(table) else {}, columns=columns, embedded=embedded)
