"""Judged pairs: a fixed list that says, for two images at a time, whether a relation holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from relvae.data.datasets import Pairs
from relvae.errors import InputError
from relvae.extensions import is_import_path
from relvae.reading import tables
from relvae.reading.columns import Columns
from relvae.reading.names import folded
from relvae.relations import is_order, relation_name

FORMS = (("left", "right", "winner"), ("a", "b"))
YES, NO = ("", "yes", "y", "true", "t", "1", "1.0"), ("no", "n", "false", "f", "0", "0.0")
TIES = ("", "tie", "draw", "equal", "same", "nan", "na", "n/a", "none", "null")

Find = Callable[[str], int]
Judgement = tuple[int, int, bool, bool]  # a, b, whether the relation holds, and whether they were called a tie.


def read_pairs(path: Path, find: Find) -> dict[str, Pairs]:
    """By relation. `find` gives the position of the image that a name means."""
    columns = _read_columns(path)
    judgements: dict[str, list[Judgement]] = defaultdict(list)
    spellings: dict[str, str] = {}
    wanted = {name: columns.first_of(name) for name in ("left", "right", "winner", "a", "b", "relation", "true")}
    cells = {name: columns.values[found] for name, found in wanted.items() if found}
    judge = _comparison if {*FORMS[0]} <= cells.keys() else _statement
    if judge is _statement and "true" not in cells:
        _check_for_an_answer(columns)
    for index in range(len(columns.rows)):
        row = {name: values[index] for name, values in cells.items()}
        try:
            relation = _relation(row.get("relation") or "Gr")
            relation = spellings.setdefault(folded(relation), relation)
            judgements[relation] += judge(row, relation, find)
        except ValueError as error:
            raise columns.error(index, f"{error}.") from error
    return {name: Pairs(*map(np.array, zip(*sorted(own), strict=True))) for name, own in sorted(judgements.items())}


def _read_columns(path: Path) -> Columns:
    sheets = tables.read_sheets(path)
    headers = [next(filter(_is_found, (sheet.row_with(*form) for form in FORMS)), None) for sheet in sheets]
    found = [(sheet, row) for sheet, row in zip(sheets, headers, strict=True) if row is not None]
    if len(found) != 1:
        problem = "several sheets" if found else "no header"
        raise InputError(f"{path} has {problem} with the columns a and b, or left, right and winner. It needs one.")
    return found[0][0].under(found[0][1])


def _is_found(row: int | None) -> bool:
    return row is not None


def _check_for_an_answer(columns: Columns) -> None:
    """Reading every row as true would be wrong if the answers are in a column of another name."""
    for name, values in columns.values.items():
        answers = set(map(folded, values))
        is_yes_or_no = answers <= {*YES, *NO} and answers & set(NO)
        if folded(name) not in ("a", "b") and (is_yes_or_no or folded(name) == "winner"):
            raise InputError(
                f"{columns.source}: does the column '{name}' hold the answers? Name it `true`, or name the three "
                "columns left, right and winner. If not, add a column `true`."
            )


def _relation(text: str) -> str:
    if is_import_path(text):
        raise InputError(f"'{text}' names code, and a relation of the pairs needs a plain name")
    return relation_name(text)


def _two_images(first: str, second: str, find: Find) -> tuple[int, int]:
    if (a := find(first)) == (b := find(second)):
        raise InputError(f"'{first}' is compared with itself. Remove the row")
    return a, b


def _statement(row: dict[str, str], relation: str, find: Find) -> Iterator[Judgement]:
    a, b = _two_images(row["a"], row["b"], find)
    if (answer := folded(row.get("true", ""))) not in YES + NO:
        raise InputError(f"true is '{row['true']}'. Write yes or no")
    yield a, b, answer in YES, False
    if answer in YES and is_order(relation):
        yield b, a, False, False


def _comparison(row: dict[str, str], relation: str, find: Find) -> Iterator[Judgement]:
    left, right = _two_images(row["left"], row["right"], find)
    if relation.partition(".")[0] == "Eq":
        raise InputError("Eq has no winner. Use the columns a, b, relation and true")
    winner = folded(row["winner"])
    sides = {"left": left, "right": right, folded(row["left"]): left, folded(row["right"]): right}
    if winner in TIES and winner not in sides:
        yield from ((left, right, False, True), (right, left, False, True))
        return
    won = sides[winner] if winner in sides else find(row["winner"])
    if won not in (left, right):
        raise InputError(f"the winner '{row['winner']}' is neither of the two. Name one, or none for a tie")
    lost = left if won == right else right
    yield from ((won, lost, True, False), (lost, won, False, False))
