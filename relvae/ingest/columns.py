"""What is known about each image, by column: from a table, from the arrays of an .npz, or from folders' names."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from relvae.errors import InputError, suggest
from relvae.names import decoded, folded

if TYPE_CHECKING:
    from pandas import DataFrame

EMPTY_IN_ARRAYS = ("", "nan")
DASHES = ("-", "–", "—")
EXCEL_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
EMPTY_IN_TABLES = ("", "nan", "na", "n/a", "<na>", "null", *DASHES, *EXCEL_ERRORS)


@dataclass(frozen=True)
class Columns:
    """One value for each image in each column.

    Attributes:
        source: The file's name, for messages.
        rows: Each value's row in it.
        by_hand: Whether people typed the values. Then `Mild` may be `mild`, and `NA` may be none.
        points_may_group: Whether `1.234` may be a whole number, as where semicolons separate the values.
        unusable: For a name that the source has, why it is not a column.
        levels: For the columns that the source declares to be categories, their order, or nothing if they have none.
        text_columns: The columns that the source declares to be text, in which `1` is no number.
        remarks: What the user should know of how they were read.
    """

    source: str
    rows: np.ndarray
    values: Mapping[str, np.ndarray]
    by_hand: bool = False
    points_may_group: bool = False
    unusable: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text_columns: Collection[str] = ()
    remarks: tuple[str, ...] = ()

    def take(self, order: np.ndarray) -> "Columns":
        return replace(self, rows=self.rows[order], values={name: cells[order] for name, cells in self.values.items()})

    def with_column(self, name: str, cells: Sequence[object] | np.ndarray) -> "Columns":
        return replace(self, values={**self.values, name: np.array(cells, dtype=object)})

    def with_remark(self, remark: str) -> "Columns":
        return replace(self, remarks=(*self.remarks, remark))

    def first_of(self, *names: str) -> str | None:
        """The first of these columns that there is, as the source spells it."""
        for name in names:
            if name in self.values:
                return name
            for other, problem in self.unusable.items():
                if folded(other) == folded(name):
                    raise InputError(problem)
            for other in self.values:
                if folded(other) == folded(name):
                    return other
        return None

    def named(self, name: str) -> str:
        if spelling := self.first_of(name):
            return spelling
        fix = suggest(name, self.values) if self.values else "make `dataset` a table that has it"
        raise InputError(f"{self.source} has no column '{name}': {fix}")

    def error(self, index: int | np.integer, problem: str) -> InputError:
        return InputError(f"{self.source}, row {self.rows[index]}: {problem}")

    def texts(self, name: str) -> list[str]:
        return [cell_text(cell) for cell in self.values[name].tolist()]

    def spellings(self, name: str) -> tuple[list[str], np.ndarray]:
        """The column's values exactly as they are spelled, and each row's position among them, or -1 if it is empty."""
        unique, inverse = np.unique(self.values[name], return_inverse=True)
        places: dict[str, int] = {}
        positions = []
        for text in map(cell_text, unique.tolist()):
            positions.append(places.setdefault(text, len(places)) if text else -1)
        return list(places), np.array(positions, dtype=np.int64)[inverse]

    def distinct(self, name: str, keep: Collection[str] = ()) -> tuple[list[str], np.ndarray]:
        """As `spellings`, but typed values that differ only in letter case are one, and `NA` and its like are empty.

        `keep` are values that are not empty though they look it, such as a subject `NA`.
        """
        unique, inverse = np.unique(self.values[name], return_inverse=True)
        empty = set(EMPTY_IN_TABLES if self.by_hand else EMPTY_IN_ARRAYS) - set(map(folded, keep))
        places: dict[str, int] = {}
        kept: list[str] = []
        positions = []
        for text in map(cell_text, unique):
            key = folded(text) if self.by_hand else text
            if folded(text) not in empty and key not in places:
                places[key] = len(kept)
                kept.append(text)
            positions.append(places.get(key, -1))
        return kept, np.array(positions, dtype=np.int64)[inverse]

    def is_numeric(self, name: str) -> bool:
        """Whether it is not declared to be categories, and most of its values are numbers."""
        if name in self.levels or self.values[name].dtype.kind in "uif":
            return name not in self.levels
        texts, positions = self.distinct(name)
        fits = are_numbers(texts)[positions[positions >= 0]]
        return 2 * int(fits.sum()) > len(fits)

    def numbers(self, name: str, fix: str, skip: Collection[str] = ()) -> np.ndarray:
        """The column as floats, with NaN where a value is empty or in `skip`. `fix` is advice for any other text."""
        if self.values[name].dtype.kind in "uif":
            numbers = self.values[name].astype(np.float64)
        else:
            texts, positions = self.distinct(name)
            skipped = np.array([folded(text) in skip for text in texts] + [True])[positions]
            numbers = np.full(len(positions), np.nan)
            numbers[~skipped] = self.take(~skipped)._parse(name, texts, positions[~skipped], fix)
        if np.isinf(numbers).any():
            raise self.error(np.isinf(numbers).argmax(), f"{name} is infinite. Correct it, or leave it empty.")
        return numbers

    def _parse(self, name: str, texts: list[str], positions: np.ndarray, fix: str) -> np.ndarray:
        def refuse(wrong: np.ndarray, problem: str) -> None:
            if wrong.any():
                raise self.error(wrong.argmax(), f"{name} is '{texts[positions[wrong.argmax()]]}', {problem}.")

        by_point = _floats(texts, ".")[positions]
        by_comma = _floats(texts, ",")[positions]
        refuse(np.isnan(by_point) & np.isnan(by_comma), f"and its other values are numbers. Correct it, or {fix}")
        numbers = min(by_point, by_comma, key=lambda reading: np.isnan(reading).sum())
        refuse(np.isnan(numbers), "and its other values have another decimal mark. Use one")
        if not (np.isnan(by_point).any() or np.isnan(by_comma).any()):
            refuse(
                by_point != by_comma if self.points_may_group else abs(by_point) > abs(by_comma),
                "which may be a fraction or over a thousand. Save the column without a mark between thousands, "
                "or with another number of decimals",
            )
        return numbers

    def frame(self, as_text: Collection[object] = ()) -> "DataFrame":
        """The columns for the user's own evaluation: numbers where a whole column is numbers, and else text."""
        from pandas import Categorical, DataFrame

        frame: dict[str, Any] = dict(self.values)
        for name, cells in self.values.items():
            if cells.dtype.kind in "buif":
                continue
            texts, positions = self.spellings(name)
            frame[name] = np.array([*texts, None], dtype=object)[positions]
            if self.levels.get(name):
                frame[name] = Categorical(frame[name], self.levels[name], ordered=True)
            elif self.by_hand and name not in as_text and name not in self.levels:
                with suppress(InputError):
                    frame[name] = self.numbers(name, fix="")
        return DataFrame(frame)


def cell_text(value: Any) -> str:
    """A cell as a spreadsheet shows it, and empty if it has no value."""
    if isinstance(value, float):
        if np.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        return decoded(value)[0].strip()
    return "" if value is None else str(value).strip().strip("\u200b\ufeff")


def _floats(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Each text as a number with this decimal mark, or NaN. Marks between thousands must be three digits apart."""
    import pandas

    plain = (unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'") for text in texts)
    other = "," if decimal == "." else "."
    cells = pandas.Series(list(plain), dtype=object)
    grouping = f"[{other} ']"
    is_grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d?\d?({grouping}\d\d\d)+([{decimal}]\d*)?").astype(bool)
    cells = cells.mask(is_grouped, cells.str.replace(grouping, "", regex=True))
    cells = cells.str.translate({ord(decimal): ".", ord(other): "?"})
    # to_numeric may be off in the last bit, so it only says which are numbers.
    return cells.where(np.isfinite(pandas.to_numeric(cells, errors="coerce").astype(float))).to_numpy(dtype=float)


def are_numbers(texts: Sequence[str]) -> np.ndarray:
    if not texts:
        return np.zeros(0, bool)
    return ~(np.isnan(_floats(texts, ".")) & np.isnan(_floats(texts, ",")))
