"""A table as spreadsheets save it: CSV, TSV, xlsx or Parquet, perhaps with a title above its header."""

import csv
import io
import itertools
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relvae.errors import InputError
from relvae.reading.columns import Columns
from relvae.reading.names import decoded, folded

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
MAX_BYTES = 500_000_000
SAMPLE_LINES = 2000
HEAD_ROWS = 100  # The header is sought among this many rows that are not empty.


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, as text, by the number that a spreadsheet shows for them."""

    name: str
    rows: dict[int, list[str]]
    separator: str | None = None

    def head(self) -> dict[int, list[str]]:
        return dict(itertools.islice(self.rows.items(), HEAD_ROWS))

    def row_with(self, *names: str) -> int | None:
        wanted = set(map(folded, names))
        return next((number for number, row in self.head().items() if wanted <= set(map(folded, row))), None)

    def under(self, header_row: int) -> Columns:
        """A column without a name is called by its number. A header that is repeated further down is skipped."""
        header = self.rows[header_row]
        body = {number: row for number, row in self.rows.items() if number > header_row and row != header}
        if not body:
            raise InputError(f"{self.name} has no rows under its header.")
        width = len(header) if self.separator else max(map(len, self.rows.values()))
        for number, row in body.items():
            if any(row[width:]):
                raise InputError(
                    f"{self.name}, row {number}: it has {len(row)} values, and the header {width}. "
                    f"Put quotes around a value that holds '{self.separator}'."
                )
        names = [name or f"column {place + 1}" for place, name in enumerate(header + [""] * (width - len(header)))]
        counts = Counter(map(folded, names))
        values = {
            name: np.array([row[place] if place < len(row) else "" for row in body.values()], dtype=object)
            for place, name in enumerate(names)
            if counts[folded(name)] == 1
        }
        twice = {name: f"{self.name} has two columns '{name}'. Rename one." for name in names if name not in values}
        return Columns(self.name, np.array(list(body)), values, True, self.separator == ";", twice)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES + OTHER_SPREADSHEETS


def read_sheets(path: Path) -> list[Sheet]:
    """Those that are not empty."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the path.")
    if suffix in OTHER_SPREADSHEETS:
        raise InputError(f"{path} is a kind of spreadsheet that relvae does not read. Save it as .xlsx or .csv.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a table. Keep only the needed columns.")
    try:
        if suffix in (".xlsx", ".xlsm"):
            sheets = _read_workbook(path)
        elif suffix in (".parquet", ".pq"):
            sheets = [_read_parquet(path)]
        else:
            sheets = [_read_text(path)]
    except InputError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"cannot read {path} as a {suffix} table: {error}. Save it again.") from error
    if not (filled := [sheet for sheet in sheets if sheet.rows]):
        raise InputError(f"{path} is empty.")
    return filled


def _filled(rows: Any, first: int = 1) -> dict[int, list[str]]:
    cleaned = ([_text(value) for value in row] for row in rows)
    return {number: row for number, row in enumerate(cleaned, first) if any(row)}


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, bytes):
        return decoded(value).strip()
    return "" if value is None else str(value).strip().strip("\u200b\ufeff")


def _read_text(path: Path) -> Sheet:
    import duckdb

    text = io.StringIO(decoded(content := path.read_bytes()), newline=None)
    if (content.strip() and not text.getvalue()) or "\0" in text.getvalue():
        raise InputError(f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a BOM. Save it as UTF-8.")
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as database:
        (sample := Path(scratch, "sample.csv")).write_text("".join(itertools.islice(text, SAMPLE_LINES)), "utf-8")
        query = 'SELECT "Delimiter" FROM sniff_csv(?, null_padding = true)'
        ((separator,),) = database.execute(query, [str(sample)]).fetchall() if content.strip() else [(",",)]
    text.seek(0)
    # The standard library's reader keeps empty rows, so the numbers in messages are a spreadsheet's.
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return Sheet(str(path), _filled(reader), separator)
    except csv.Error as error:
        raise InputError(f"{path}, at or before line {reader.line_num}: a quote is not closed ({error}).") from error


def _read_workbook(path: Path) -> list[Sheet]:
    import pandas

    sheets = pandas.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    return [
        Sheet(f"{path}, sheet {name}" if len(sheets) > 1 else str(path), _filled(cells.to_numpy().tolist()))
        for name, cells in sheets.items()
    ]


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    table = parquet.read_table(path)
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Sheet(str(path), _filled(itertools.chain([table.column_names], rows), first=0))
