"""The table in which the labelling page keeps its answers. The user may edit it while the page is in use."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from relvae import atomic
from relvae.config.classes import class_key
from relvae.errors import InputError
from relvae.ingest import more_labels, tables
from relvae.ingest.columns import EMPTY_IN_TABLES
from relvae.ingest.image_names import unquoted
from relvae.ingest.labels import MAYBE_NO_LABEL, NO_LABEL
from relvae.ingest.sources.source import Source
from relvae.names import folded
from relvae.spreadsheets import csv_bytes

JUDGE = "judge"
REPLACES = more_labels.REPLACES
MAX_NAME = 100

Subject = tuple[int, ...]  # What an answer is about: one image or two, by their positions in the source.
Cells = dict[str, str]  # Values of a row, by their columns' names.


class Layout(NamedTuple):
    """The columns of a table of answers.

    Attributes:
        is_by_judge: Whether several judges may answer the same question. Each then edits only their own rows.
    """

    image_columns: tuple[str, ...]
    answer_column: str
    other_columns: tuple[str, ...]
    is_by_judge: bool = False

    @property
    def needed(self) -> tuple[str, ...]:
        return (*self.image_columns, self.answer_column)


class _Row(NamedTuple):
    """A row under the header. It has no subject if it is another judge's, or names no image of the dataset."""

    subject: Subject | None
    values: list[str]


class _Change(NamedTuple):
    """One subject's answer before and after a write. None stands for no row."""

    subject: Subject
    before: str | None
    after: str | None


class AnswerTable:
    """A CSV file of answers. Each write starts from the file as it then is, and keeps the user's rows and columns.

    Attributes:
        answers: Each subject's answer, oldest first. It is empty if the subject was skipped.
        version: Grows whenever the file's content changes.
        restored: How many answers were put back, after an older copy of the table was saved over them.
    """

    def __init__(self, path: Path, layout: Layout, source: Source, judge: str = "") -> None:
        self.path = path.resolve()
        self.layout = layout
        self.judge = judge
        self.answers: dict[Subject, str] = {}
        self.version = 0
        self.restored = 0
        self._names = source.names
        self._find: Callable[[str], int] = source.finder(path)
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))
        self._content = b""
        self._separator = ","
        self._title: list[list[str]] = []
        self._header = [*layout.needed, *layout.other_columns]
        self._rows: list[_Row] = []
        self._changes: list[_Change] = []

    def name_of(self, image: int) -> str:
        return self._names[image] if self._names else str(image)

    @property
    def has_answers(self) -> bool:
        """Whether any row has an answer, whoever gave it."""
        return any(self._value(row.values, self.layout.answer_column) for row in self._rows)

    @contextmanager
    def current(self) -> Iterator[None]:
        """A block in which `answers` are those of the file, and no other labelling command writes to it."""
        with self._lock:
            content = self.path.read_bytes() if self.path.exists() else b""
            if content != self._content:
                self._take_in(content)
            yield

    def write(self, changes: Mapping[Subject, Cells | None]) -> None:
        """Sets some cells of each subject's row, or with None removes it. Call it within `current`."""
        before = self.answers
        rows = self._rows
        for subject, cells in changes.items():
            if cells is None:
                rows = [row for row in rows if row.subject != subject]
            elif subject in before:
                rows = [self._with_cells(row, cells) if row.subject == subject else row for row in rows]
            else:
                names = dict(zip(self.layout.image_columns, map(self.name_of, subject), strict=True))
                rows = [*rows, self._with_cells(_Row(subject, []), names | cells)]
        self._save(rows)
        self._changes += [_Change(subject, before.get(subject), self.answers.get(subject)) for subject in changes]

    def _take_in(self, content: bytes) -> None:
        """Reads a file that someone else has written, and puts back the answers that it lacks by accident."""
        if not content.strip():  # It is gone, or an editor is just saving it.
            self._content = content
            if self._rows:
                self._save(self._rows)
            return
        known_rows = self._rows
        known_header = self._header
        self._read()
        self._content = content

        lost = self._lost()
        if lost:
            rows = [row for row in self._rows if row.subject not in lost]
            for row in known_rows:
                if row.subject in lost:
                    cells = dict(zip(known_header, row.values, strict=False))
                    rows.append(self._with_cells(_Row(row.subject, []), cells))
            self._save(rows)
            self.restored += len(lost)

    def _lost(self) -> set[Subject]:
        """The subjects whose latest changes the file lacks, as it does if a spreadsheet had opened it before them.

        A file that has one of our new rows was opened after that. What it lacks from before was removed on purpose.
        """
        lost = set()
        for subject, before, after in reversed(self._changes):
            now = self.answers.get(subject)
            if before is None and now == after:
                break
            if now == before != after:
                lost.add(subject)
        return lost

    def _read(self) -> None:
        needed = self.layout.needed
        (sheet,) = tables.read_sheets(self.path, fits=lambda head: head.row_with(*needed) is not None)
        header_row = sheet.row_with(*needed)
        if header_row is None:
            raise InputError(
                f"{self.path} has no header with the columns {', '.join(needed)}, so answers cannot be added to it. "
                "Mend it, or choose another --out."
            )
        body = [values for number, values in sheet.rows.items() if number > header_row]
        width = max(map(len, body), default=0)
        header = sheet.rows[header_row]
        self._separator = sheet.separator or ","
        self._title = [values for number, values in sheet.rows.items() if number < header_row]
        self._header = header + [""] * (width - len(header))
        self._keep([_Row(self._subject(values), values) for values in body])

    def _subject(self, values: list[str]) -> Subject | None:
        if self.layout.is_by_judge and folded(self._value(values, JUDGE)) != folded(self.judge):
            return None
        try:
            return tuple(self._find(self._value(values, column)) for column in self.layout.image_columns)
        except InputError:
            return None

    def _place(self, column: str) -> int | None:
        names = [*map(folded, self._header)]
        return names.index(folded(column)) if folded(column) in names else None

    def _value(self, values: list[str], column: str) -> str:
        return _value_at(values, self._place(column))

    def _with_cells(self, row: _Row, cells: Cells) -> _Row:
        """A copy of the row with these values. The header gains the columns that it lacks."""
        values = list(row.values)
        for column, value in zip(cells, _as_text(cells.values()), strict=True):
            place = self._place(column)
            if place is None:
                place = len(self._header)
                self._header = [*self._header, column]
            values += [""] * (len(self._header) - len(values))
            values[place] = value
        return row._replace(values=values)

    def _save(self, rows: list[_Row]) -> None:
        text = io.StringIO()
        body = [row.values + [""] * (len(self._header) - len(row.values)) for row in rows]
        csv.writer(text, delimiter=self._separator).writerows([*self._title, self._header, *body])
        content = text.getvalue().encode(errors="backslashreplace")
        atomic.write(self.path, content)
        self._content = content
        self._keep(rows)

    def _keep(self, rows: list[_Row]) -> None:
        place = self._place(self.layout.answer_column)
        answers: dict[Subject, str] = {}
        for subject, values in rows:
            if subject:  # Of two rows the later one counts, unless it is empty.
                answers[subject] = _value_at(values, place) or answers.get(subject, "")
        self._rows = rows
        self.answers = answers
        self.version += 1


def checked_class_name(name: str) -> str:
    """Refuses a name that `train` would not read as a class."""
    name = " ".join(name.split())
    if class_key(name) in (*EMPTY_IN_TABLES, *NO_LABEL, *MAYBE_NO_LABEL):
        raise InputError(f"'{name}' reads as a missing label. Name the class otherwise, or skip such images.")
    if len(name) > MAX_NAME or not name.isprintable():
        raise InputError(f"a class needs a name of at most {MAX_NAME} printable characters.")
    return name


def _as_text(values: Iterable[str]) -> list[str]:
    """The values as relvae's other tables have them, so that no spreadsheet runs one as a formula."""
    return next(csv.reader(io.StringIO(csv_bytes([values]).decode())))


def _value_at(values: list[str], place: int | None) -> str:
    if place is None or place >= len(values):
        return ""
    return unquoted(values[place])
