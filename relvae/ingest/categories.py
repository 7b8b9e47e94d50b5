"""A column of categories, such as the labels: which cells mean none, and which spellings are one category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from relvae.config.classes import ClassName, class_key, class_name, find_class
from relvae.errors import InputError, notice
from relvae.ingest.columns import DASHES, EMPTY_IN_TABLES, Columns, are_numbers
from relvae.names import folded, some

CODE_LIKE_MARKS = ("NA", "NULL")  # What R and databases write for a missing value. Among codes, they may be codes.
AMBIGUOUS_MARKS = ("na", "nan", "null", *DASHES)
BOOLEANS = {"False": False, "True": True}
SHORT_WORDS = ("no", "ok")
LETTERS_IN_A_WORD = 3


class Categories(NamedTuple):
    """The categories of a column, each row's position among them or -1, and remarks on how they were read."""

    names: list[ClassName]
    positions: np.ndarray
    remarks: list[str]


class AmbiguousValue(InputError):
    """A value such as `-` may be a category, or may mean that there is none."""

    def __init__(self, column: str, value: str) -> None:
        super().__init__(f"{column} is '{value}' in some rows, which may be a category or may mean none.")
        self.value = value


def missing_marks(
    name: str, texts: Collection[str], by_hand: bool, stated: Sequence[ClassName], keep_ambiguous: bool = False
) -> set[str]:
    """Those of a column's `texts` that stand for a missing value, such as `N/A`. `stated` are the known categories."""
    possible = EMPTY_IN_TABLES if by_hand else ("nan",)
    marks = [text for text in texts if folded(text) in possible and find_class(text, stated) is None]
    if stated:
        return set(marks)
    others = [text for text in texts if text not in marks]
    missing = set()
    for mark in marks:
        if mark in DASHES and any("+" in text for text in others):
            continue
        if _is_plainly_missing(mark, others):
            missing.add(mark)
        elif by_hand and not keep_ambiguous:
            raise AmbiguousValue(name, mark)
    return missing


def _is_plainly_missing(mark: str, others: Sequence[str]) -> bool:
    if mark in ("nan", "NaN") or folded(mark) not in AMBIGUOUS_MARKS:
        return True
    if mark in CODE_LIKE_MARKS:
        codes = [text for text in others if text.isupper() and text not in ("TRUE", "FALSE")]
        return not codes
    return bool(are_numbers(others).all())


def are_typing_variants(spellings: Collection[str]) -> bool:
    """Whether spellings with one `class_key` are plainly one name. `Mild` and `mild` are, but `q` and `Q` are not."""
    plain = {" ".join(unicodedata.normalize("NFC", text).split()) for text in spellings}
    if len({re.sub(r"(?<=\d)\.0*$", "", text) for text in plain}) == 1:
        return True
    for text in plain:
        is_word = sum(map(str.isalpha, text)) >= LETTERS_IN_A_WORD or text.lower() in SHORT_WORDS
        has_usual_case = text in (text.lower(), text.upper(), text.capitalize(), text.title())
        if not (is_word and has_usual_case):
            return False
    return True


def read_categories(columns: Columns, name: str, missing: Collection[str], stated: Sequence[ClassName]) -> Categories:
    """The column's categories, as it spells them. Cells in `missing` have none. `stated` are the declared ones."""
    texts, positions = columns.spellings(name)
    counts = np.bincount(positions[positions >= 0], minlength=len(texts))
    rows_with = dict(zip(texts, counts.tolist(), strict=True))
    remarks = [f"{name} '{text}' is read as none in {rows_with[text]:,} rows" for text in texts if text in missing]

    commonest_first = sorted((text for text in texts if text not in missing), key=lambda text: -rows_with[text])
    merged = _merged_spellings(commonest_first, stated, columns.by_hand)
    remarks += [f"{name} '{text}' is read as '{chosen}'" for text, chosen in merged.items() if text != chosen]
    kept = sorted(set(merged.values()))
    if not stated:
        _point_out_similar(name, kept)

    place_of_kept = {text: place for place, text in enumerate(kept)}
    place_of = {text: place_of_kept[chosen] for text, chosen in merged.items()}
    places = [place_of.get(text, -1) for text in texts]
    names: list[ClassName] = [unicodedata.normalize("NFC", text) for text in kept]
    if name not in columns.text_columns:
        names = _typed(kept, columns.by_hand) or names
    return Categories(names, np.array([*places, -1], dtype=np.int64)[positions], remarks)


def _merged_spellings(texts: Sequence[str], stated: Sequence[ClassName], by_hand: bool) -> dict[str, str]:
    """For each text, the first of `texts` that names the same category."""
    similar = defaultdict(list)
    for text in texts:
        similar[class_key(text)].append(text)
    merged = {}
    for spellings in similar.values():
        are_one = by_hand and are_typing_variants(spellings)
        first_spellings: dict[object, str] = {}
        for text in spellings:
            category: object = find_class(text, stated)
            if category is None:
                category = "the same" if are_one else unicodedata.normalize("NFC", text)
            merged[text] = first_spellings.setdefault(category, text)
    return merged


def _point_out_similar(name: str, texts: Sequence[str]) -> None:
    similar = defaultdict(list)
    for text in texts:
        key: object = class_key(text.rstrip(".,;:"))
        with suppress(ValueError):
            key = float(text)
        similar[key].append(f"'{text}'")
    alike = [" and ".join(spellings) for spellings in similar.values() if len(spellings) > 1]
    if alike:
        notice(f"in {name}, {some(alike)} are kept apart. If they mean the same, spell them alike.")


def _typed(texts: Sequence[str], by_hand: bool) -> list[ClassName] | None:
    """The texts as booleans or numbers, unless that would change one, as it would `007` or `2.10`."""
    if all(text in BOOLEANS for text in texts):
        return [BOOLEANS[text] for text in texts]
    if by_hand:
        texts = [text.replace(",", ".") for text in texts]
    numbers: list[ClassName]
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.0{0,2})?", text) for text in texts):
        numbers = [class_name(text) for text in texts]
    elif all(map(_is_plain_number, texts)):
        numbers = [float(text) for text in texts]
    else:
        return None
    return numbers if len(set(numbers)) == len(texts) else None


def _is_plain_number(text: str) -> bool:
    try:
        number = float(text)
    except ValueError:
        return False
    return bool(np.isfinite(number)) and str(number) in (text, f"{text}.0")
