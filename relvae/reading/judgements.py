"""A table of judged pairs: for two images at a time, whether a relation holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relvae.errors import InputError, notice
from relvae.extensions import is_import_path
from relvae.reading import tables
from relvae.reading.columns import EMPTY_IN_TABLES, Columns
from relvae.reading.names import folded
from relvae.relations import Relation, relation_name

FORMS = (("left", "right"), ("a", "b"), ("winner", "loser"))  # The columns that name the two images.
WINNER_COLUMNS = ("winner", "choice", "chosen", "selected", "preferred", "preference", "response", "answer")
YES, NO = ("yes", "y", "true", "t", "1", "1.0"), ("no", "n", "false", "f", "0", "0.0")
TIES = ("tie", "tied", "draw", "equal", "same")
BLANKS = (*EMPTY_IN_TABLES, "none")
# Columns that say who judged, when and why, and so do not hold the answer.
BOOKKEEPING = re.compile(
    r"(judge|rater|annotator|participant|subject|observer|worker|user|expert|session|batch|block|round|trial|pair|row)?"
    r"[ _.]?(id|name|index|number|no)?|date|time|timestamp|rt|seconds|duration|column 1|unnamed: 0"
    r"|(note|comment|remark|reason)s?"
)

Find = Callable[[str], int]


class Judgement(NamedTuple):
    """One row: whether "a RELATION b" is true or a tie, and whether it also says that "b RELATION a" is false."""

    a: int
    b: int
    true: bool
    tie: bool = False
    reverse_is_false: bool = False


class Judged(NamedTuple):
    """Judgements by relation, and remarks on how they were read."""

    by_relation: dict[str, list[Judgement]]
    remarks: tuple[str, ...]


class _NoAnswer(InputError):
    """A value that cannot be an answer. The message goes on from its column's name."""


def read_judgements(paths: Sequence[Path], find: Find, keep_empty: bool) -> Judged:
    """The tables' judgements. `find` gives a name's image. With `keep_empty`, an empty answer is a tie or a yes."""
    by_relation: dict[str, list[Judgement]] = defaultdict(list)
    spellings: dict[str, str] = {}
    remarks: list[str] = []
    for path in paths:
        rows, its_remarks = _read_table(path, find, keep_empty)
        remarks += its_remarks
        for relation, judgement in rows:
            by_relation[spellings.setdefault(folded(relation), relation)].append(judgement)
    if paths and not by_relation:
        raise InputError(f"{paths[0]} has no row with two images and an answer.")
    return Judged(dict(sorted(by_relation.items())), tuple(dict.fromkeys(remarks)))


def _read_table(path: Path, find: Find, keep_empty: bool) -> tuple[list[tuple[str, Judgement]], list[str]]:
    """Each judgement with its relation, and remarks."""
    sheets = [(sheet, header) for sheet in tables.read_sheets(path, _header) if (header := _header(sheet))]
    if len(sheets) != 1:
        problem = "several sheets" if sheets else "no header"
        raise InputError(f"{path} has {problem} with the columns a and b, or left, right and winner. It needs one.")
    ((sheet, (header_row, form)),) = sheets
    columns = sheet.under(header_row)
    answer_column, relation_column = _answer_column(columns, form, keep_empty), columns.first_of("relation")
    names_winner = answer_column is not None and folded(answer_column) != "true"
    cells = [columns.texts(columns.named(name)) for name in form]
    for name, default in ((answer_column, "yes"), (relation_column, "")):
        cells.append(columns.texts(name) if name else [default] * len(columns.rows))
    rows = []
    left_out: Counter[str] = Counter()
    for index, (first, second, answer, relation) in enumerate(zip(*cells, strict=True)):
        is_blank = folded(answer) in BLANKS and answer not in filter(None, (first, second))
        if folded(first) in BLANKS and folded(second) in BLANKS:
            left_out["naming no image"] += 1
        elif is_blank and not keep_empty:
            left_out["without an answer"] += 1
        else:
            try:
                relation = _relation(relation or "Gr")
                if (a := find(first)) == (b := find(second)):
                    raise InputError(f"'{first}' is compared with itself. Remove the row")
                if names_winner:
                    sides = {form[0]: a, form[1]: b, folded(first): a, folded(second): b}
                    judgement = _comparison(a, b, "tie" if is_blank else answer, relation, sides, find)
                else:
                    judgement = _statement(a, b, answer or "yes", relation)
            except _NoAnswer as error:
                raise columns.error(index, f"{answer_column} {error}.") from error
            except ValueError as error:
                raise columns.error(index, f"{error}.") from error
            rows.append((relation, judgement))
    remarks = [f"answers from the column {answer_column}"] if answer_column else []
    remarks += [f"left out {count:,} of the rows of {path.name}, {why}" for why, count in left_out.items()]
    return rows, [*remarks, *columns.remarks]


def _header(sheet: tables.Sheet) -> tuple[int, tuple[str, str]] | None:
    return next(((row, form) for form in FORMS if (row := sheet.row_with(*form)) is not None), None)


def _answer_column(columns: Columns, form: tuple[str, str], keep_empty: bool) -> str | None:
    """The column of answers. There is none only if each row says that the relation holds from first to second."""
    others = [name for name in columns.values if folded(name) not in (*form, "relation")]
    columns.first_of("winner", "true")  # Two columns of such a name are refused.
    answers = [name for name in others if folded(name) in ("winner", "true")]
    answers = answers or [name for name in others if folded(name) in WINNER_COLUMNS]
    if answers:
        doubtful = answers[1:] + [name for name in others if folded(name) in TIES]
    else:
        doubtful = [name for name in others if not BOOKKEEPING.fullmatch(folded(name)) and columns.distinct(name)[0]]
    if doubtful:
        question = (
            f"{columns.source}: does the column {' or '.join(map(repr, doubtful[:8]))} hold the answers? Give them "
            f"in one column: `winner`, with {form[0]}, {form[1]} or tie, or `true`, with yes or no. If every row "
            "is true, add a column `true` that says yes."
        )
        if not keep_empty:
            raise InputError(question)
        notice(question)  # The config says that a row without an answer counts.
    if not answers and form == FORMS[0]:
        raise InputError(f"{columns.source} has left and right, and no column `winner`. Add it.")
    return answers[0] if answers else None


def _relation(text: str) -> str:
    if is_import_path(text):
        raise InputError(f"'{text}' names code, and a relation of the pairs needs a plain name")
    return relation_name(text)


def _statement(a: int, b: int, answer: str, relation: str) -> Judgement:
    if folded(answer) not in YES + NO:
        raise _NoAnswer(f"is '{answer}'. Write yes or no")
    is_true = folded(answer) in YES
    return Judgement(a, b, is_true, reverse_is_false=is_true and Relation.parse(relation).is_order)


def _comparison(a: int, b: int, answer: str, relation: str, sides: dict[str, int], find: Find) -> Judgement:
    """`sides` has the words by which an answer may name each of the two images."""
    if relation.partition(".")[0] == "Eq":
        raise InputError("Eq has no winner. Use the columns a, b, relation and true")
    winner = sides.get(folded(answer))
    if winner is None and folded(answer) in TIES:
        return Judgement(a, b, False, tie=True, reverse_is_false=True)
    with suppress(InputError):
        winner = find(answer) if winner is None else winner
    if winner not in (a, b):
        first, second, *_ = sides
        raise _NoAnswer(f"is '{answer}', which is neither of the two. Write {first}, {second}, its name, or tie")
    return Judgement(winner, a if winner == b else b, True, reverse_is_false=True)
