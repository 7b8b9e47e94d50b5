"""A table of judged pairs: for two images at a time, whether a relation holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relvae.data.split_names import TRAIN, split_named
from relvae.errors import InputError
from relvae.extensions import is_import_path
from relvae.ingest import tables
from relvae.ingest.columns import EMPTY_IN_TABLES, Columns
from relvae.names import folded
from relvae.relations import Relation, relation_name

FORMS = (("left", "right"), ("a", "b"), ("winner", "loser"))  # The columns that name the two images.
WINNER_COLUMNS = ("winner", "choice", "chosen", "selected", "preferred", "preference", "response", "answer")
YES = ("yes", "y", "true", "t", "1", "1.0")
NO = ("no", "n", "false", "f", "0", "0.0")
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
    """Judgements by relation, and remarks on how they were read.

    `chosen_images` are those of the rows whose column `split` says that they only train.
    """

    by_relation: dict[str, list[Judgement]]
    remarks: tuple[str, ...]
    chosen_images: frozenset[int]


class _NoAnswer(InputError):
    """A value that cannot be an answer. The message goes on from its column's name."""


def read_judgements(paths: Sequence[Path], finder: Callable[[Path], Find]) -> Judged:
    """The tables' judgements. `finder` gives, for a table, the function that finds an image by its name there."""
    by_relation: dict[str, list[Judgement]] = defaultdict(list)
    spellings: dict[str, str] = {}
    remarks: list[str] = []
    chosen: set[int] = set()
    for path in paths:
        rows, table_remarks, its_chosen = _read_table(path, finder(path))
        chosen |= its_chosen
        remarks += table_remarks
        for relation, judgement in rows:
            by_relation[spellings.setdefault(folded(relation), relation)].append(judgement)
    if paths and not by_relation:
        raise InputError(f"{paths[0]} has no row with two images and an answer.")
    return Judged(dict(sorted(by_relation.items())), tuple(dict.fromkeys(remarks)), frozenset(chosen))


def _read_table(path: Path, find: Find) -> tuple[list[tuple[str, Judgement]], list[str], set[int]]:
    """Each judgement with its relation, remarks, and the images of the rows that only train."""
    columns, form = _open_table(path)
    answer_column = _answer_column(columns, form)
    relation_column = columns.first_of("relation")
    names_winner = answer_column is not None and folded(answer_column) != "true"
    firsts = columns.texts(columns.named(form[0]))
    seconds = columns.texts(columns.named(form[1]))
    answers = columns.texts(answer_column) if answer_column else ["yes"] * len(firsts)
    relations = columns.texts(relation_column) if relation_column else [""] * len(firsts)
    split_column = columns.first_of("split")
    splits = columns.texts(split_column) if split_column else [""] * len(firsts)
    rows = []
    chosen: set[int] = set()
    left_out: Counter[str] = Counter()
    for index, (first, second, answer, relation) in enumerate(zip(firsts, seconds, answers, relations, strict=True)):
        if folded(first) in BLANKS and folded(second) in BLANKS:
            left_out["naming no image"] += 1
            continue
        names_an_image = bool(answer) and answer in (first, second)
        if folded(answer) in BLANKS and not names_an_image:
            left_out["without an answer"] += 1
            continue
        try:
            relation = _relation(relation or "Gr")
            a = find(first)
            b = find(second)
            if a == b:
                raise InputError(f"'{first}' is compared with itself. Remove the row")
            if names_winner:
                sides = {form[0]: a, form[1]: b, folded(first): a, folded(second): b}
                judgement = _comparison(a, b, answer, relation, sides, find)
            else:
                judgement = _statement(a, b, answer, relation)
        except _NoAnswer as error:
            raise columns.error(index, f"{answer_column} {error}.") from error
        except ValueError as error:
            raise columns.error(index, f"{error}.") from error
        rows.append((relation, judgement))
        if split_named(splits[index]) == TRAIN:
            chosen |= {a, b}
    remarks = [f"answers from the column {answer_column}"] if answer_column else []
    remarks += [f"left out {count:,} of the rows of {path.name}, {why}" for why, count in left_out.items()]
    return rows, [*remarks, *columns.remarks], chosen


def _open_table(path: Path) -> tuple[Columns, tuple[str, str]]:
    """The table's columns, and the two of them that name the images."""
    fitting = []
    for sheet in tables.read_sheets(path, _header):
        if header := _header(sheet):
            header_row, form = header
            fitting.append((sheet.under(header_row), form))
    if len(fitting) != 1:
        problem = "several sheets" if fitting else "no header"
        raise InputError(f"{path} has {problem} with the columns a and b, or left, right and winner. It needs one.")
    return fitting[0]


def _header(sheet: tables.Sheet) -> tuple[int, tuple[str, str]] | None:
    for form in FORMS:
        row = sheet.row_with(*form)
        if row is not None:
            return row, form
    return None


def _answer_column(columns: Columns, form: tuple[str, str]) -> str | None:
    """The column of answers. There is none only if each row says that the relation holds from first to second."""
    others = [name for name in columns.values if folded(name) not in (*form, "relation", "split")]
    columns.first_of("winner", "true", *WINNER_COLUMNS)  # Such a column is refused if it cannot be read.
    answers = [name for name in others if folded(name) in ("winner", "true")]
    answers = answers or [name for name in others if folded(name) in WINNER_COLUMNS]
    if answers:
        possible = answers[1:] + [name for name in others if folded(name) in TIES]
    else:
        possible = [name for name in others if not BOOKKEEPING.fullmatch(folded(name)) and columns.distinct(name)[0]]
    if possible:
        raise InputError(
            f"{columns.source}: does the column {' or '.join(map(repr, possible[:8]))} hold the answers? Give them "
            f"in one column: `winner`, with {form[0]}, {form[1]} or tie, or `true`, with yes or no. If every row "
            "is true, add a column `true` that says yes."
        )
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
    if winner is None:
        with suppress(InputError):
            winner = find(answer)
    if winner not in (a, b):
        first, second, *_ = sides
        raise _NoAnswer(f"is '{answer}', which is neither of the two. Write {first}, {second}, its name, or tie")
    return Judgement(winner, a if winner == b else b, True, reverse_is_false=True)
