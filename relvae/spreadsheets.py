"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Grades such as `++`, `+/-` and `-ve`, and numbers, start as a formula does, but compute nothing.
NO_FORMULA = re.compile(r"[-+][-+/]*|[-+]ve|[-+][0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?%?")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _as_text(value: object) -> object:
    is_formula = isinstance(value, str) and value.startswith(FORMULA_STARTS) and not NO_FORMULA.fullmatch(value)
    return f"'{value}" if is_formula else value
