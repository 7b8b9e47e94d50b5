"""What is known about each image, by column: from a table, from the arrays of an .npz, or from folders' names."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from relvae.errors import InputError, suggest
from relvae.reading.names import decoded, folded

if TYPE_CHECKING:
    from pandas import DataFrame

EMPTY_IN_ARRAYS = ("", "nan")
EMPTY_IN_TABLES = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "-", "–", "—")
# A number with this decimal mark, and the other mark or a space between thousands.
NUMBER = r"[-+]?((\d+|[1-9]\d?\d?([{1} ']\d\d\d)+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?"
WITH_POINT, WITH_COMMA = re.compile(NUMBER.format(".", ",")), re.compile(NUMBER.format(",", "."))


@dataclass(frozen=True)
class Columns:
    """One value for each image in each column.

    Attributes:
        source: The file's name, for messages.
        rows: Each value's row in it.
        typed: Whether people typed the values. Then `Mild` and `mild` are one value, and `NA` is none.
        points_may_group: Whether `1.234` may be a whole number, as where semicolons separate the values.
        unusable: Why a name that the source has is not a column.
    """

    source: str
    rows: np.ndarray
    values: Mapping[str, np.ndarray]
    typed: bool = False
    points_may_group: bool = False
    unusable: Mapping[str, str] = field(default_factory=dict)

    def take(self, order: np.ndarray) -> "Columns":
        return replace(self, rows=self.rows[order], values={name: own[order] for name, own in self.values.items()})

    def first_of(self, *names: str) -> str | None:
        """The column's name as the source spells it."""
        for name in names:
            if name in self.values:
                return name
            for problem in (why for other, why in self.unusable.items() if folded(other) == folded(name)):
                raise InputError(problem)
            if found := [other for other in self.values if folded(other) == folded(name)]:
                return found[0]
        return None

    def named(self, name: str) -> str:
        if found := self.first_of(name):
            return found
        fix = suggest(name, self.values) if self.values else "make `dataset` a table that has it"
        raise InputError(f"{self.source} has no column '{name}': {fix}")

    def error(self, index: int | np.integer, problem: str) -> InputError:
        return InputError(f"{self.source}, row {self.rows[index]}: {problem}")

    def distinct(self, name: str, keep: Collection[str] = ()) -> tuple[list[str], np.ndarray]:
        """The column's values as text, and each row's position among them. An empty value's is -1.

        `keep` are values that are not empty though they look it, such as a class `NA`.
        """
        raw = self.values[name]
        unique, inverse = np.unique(raw, return_inverse=True)
        texts = [(decoded(value) if isinstance(value, bytes) else str(value)).strip() for value in unique]
        empty = set(EMPTY_IN_TABLES if self.typed else EMPTY_IN_ARRAYS) - set(map(folded, keep))
        places: dict[str, int] = {}
        kept: list[str] = []
        positions = []
        for text in texts:
            key = folded(text) if self.typed else text
            if folded(text) not in empty and key not in places:
                places[key] = len(kept)
                kept.append(text)
            positions.append(places.get(key, -1))
        return kept, np.array(positions, dtype=np.int64)[inverse]

    def is_numeric(self, name: str) -> bool:
        """Whether most of its values are numbers."""
        if self.values[name].dtype.kind in "uif":
            return True
        texts, positions = self.distinct(name)
        fits = np.array([is_number(text) for text in texts], dtype=bool)[positions[positions >= 0]]
        return 2 * int(fits.sum()) > len(fits)

    def numbers(self, name: str, fix: str, skip: str | None = None) -> np.ndarray:
        """NaN where a value is empty or is `skip`. `fix` says what else to do with one that is no number."""
        if self.values[name].dtype.kind in "uif":
            numbers = self.values[name].astype(np.float64)
        else:
            texts, positions = self.distinct(name)
            skipped = [skip is not None and folded(text) == folded(skip) for text in texts]
            found = self._parse(
                name, ["0" if out else text for text, out in zip(texts, skipped, strict=True)], positions, fix
            )
            numbers = np.append(np.where(skipped, np.nan, found), np.nan)[positions]
        if np.isinf(numbers).any():
            raise self.error(np.isinf(numbers).argmax(), f"{name} is infinite. Correct it, or leave it empty.")
        return numbers

    def _parse(self, name: str, texts: list[str], positions: np.ndarray, fix: str) -> list[float]:
        def first(wrong: list[bool]) -> tuple[int, str]:
            index = int(np.append(wrong, False)[positions].argmax())
            return index, texts[positions[index]]

        plain = [_plain(text) for text in texts]
        by_point, by_comma = ([bool(mark.fullmatch(text)) for text in plain] for mark in (WITH_POINT, WITH_COMMA))
        if any(neither := [not (point or comma) for point, comma in zip(by_point, by_comma, strict=True)]):
            index, text = first(neither)
            raise self.error(index, f"{name} is '{text}', and its other values are numbers. Correct it, or {fix}.")
        if not (all(by_point) or all(by_comma)):
            index, text = first([not fits for fits in max(by_point, by_comma, key=sum)])
            raise self.error(index, f"{name} is '{text}', and its other values have another decimal mark. Use one.")
        doubtful = ["," in text or ("." in text and self.points_may_group) for text in plain]
        if all(by_point) and all(by_comma) and any(doubtful):
            index, text = first(doubtful)
            raise self.error(
                index,
                f"{name} is '{text}', which may be a fraction or over a thousand. Save the column without a mark "
                "between thousands, or with another number of decimals.",
            )
        if all(by_point):
            return [float(re.sub("[, ']", "", text)) for text in plain]
        return [float(re.sub("[. ']", "", text).replace(",", ".")) for text in plain]

    def frame(self, as_text: Collection[str | None] = ()) -> "DataFrame":
        """For the user's own evaluation: numbers where a whole column is numbers, and else text."""
        from pandas import DataFrame

        found = {}
        for name, raw in self.values.items():
            found[name] = raw
            if raw.dtype.kind not in "buif":
                texts, positions = self.distinct(name)
                found[name] = np.array([*texts, None], dtype=object)[positions]
                if self.typed and name not in as_text:
                    with suppress(InputError):
                        found[name] = self.numbers(name, fix="")
        return DataFrame(found)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'").split())


def is_number(text: str) -> bool:
    return bool(WITH_POINT.fullmatch(_plain(text)) or WITH_COMMA.fullmatch(_plain(text)))
