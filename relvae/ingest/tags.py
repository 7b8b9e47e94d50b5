"""Several tags an image, from a column of lists or from columns of 0 and 1. Each tag becomes a factor."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from relvae.data.datasets import Factor
from relvae.errors import InputError
from relvae.ingest.columns import EMPTY_IN_TABLES, Columns
from relvae.metrics import metric_part
from relvae.names import folded, natural
from relvae.parsing.documents import FieldError
from relvae.relations import NO_TAG, FactorKind

MAX_TAGS = 100
MARKS = {"0": 0.0, "no": 0.0, "false": 0.0, "1": 1.0, "yes": 1.0, "true": 1.0}

Tags = dict[Factor, np.ndarray]  # 1 where an image has the tag, 0 where it lacks it, and NaN where that is unknown.


def read_tags(columns: Columns, declared: str | Sequence[str]) -> tuple[Tags, list[str]]:
    """The tags, and remarks on how they were read."""
    remarks: list[str] = []
    if isinstance(declared, str):
        column = columns.named(declared)
        marks = _from_lists(columns, column)
        cells = set(map(folded, columns.texts(column)))
        if marks and "" in cells and NO_TAG not in cells:
            remarks.append(f"an empty cell is an image not yet tagged (write {NO_TAG} for one that has no tag)")
    else:
        marks = {name: _from_marks(columns, columns.named(name)) for name in declared}
    if len(marks) > MAX_TAGS:
        raise InputError(f"there are {len(marks):,} tags, and the limit is {MAX_TAGS}. Remove the rare ones.")
    spellings: dict[str, str] = {}
    for tag in marks:
        other = spellings.setdefault(metric_part(tag).casefold(), tag)
        if other != tag:
            raise InputError(f"the tags '{other}' and '{tag}' differ only in punctuation. Spell them alike, or apart.")
    return {Factor(tag, FactorKind.TAG, (False, True)): values for tag, values in marks.items()}, remarks


def listed_tags(text: str) -> list[str]:
    """The tags in a cell such as `rust; miner` or `['rust', 'miner']`."""
    if text.startswith("[") and text.endswith("]"):
        text = re.sub(r"""['"]\s+['"]""", ",", text[1:-1])  # NumPy prints lists without commas.
    parts = (" ".join(part.strip().strip("'\"").split()) for part in re.split("[;|,]", text))
    return [part for part in parts if part]


def _from_lists(columns: Columns, name: str) -> dict[str, np.ndarray]:
    texts, positions = columns.distinct(name)
    if texts and set(map(folded, texts)) <= MARKS.keys():
        raise InputError(f"{name} has only 0 and 1. If it is one tag, write it as a list: `tags: [{name}]`.")
    lists = [listed_tags(text) for text in texts]
    _check_are_not_parted_by_spaces(name, lists)
    spelled: dict[str, str] = {}
    for place, tags in enumerate(lists):
        keys = set(map(folded, tags))
        if len(keys) > 1 and not keys.isdisjoint([NO_TAG, *EMPTY_IN_TABLES]):
            raise columns.error((positions == place).argmax(), f"'{texts[place]}' has tags, and none. Keep one.")
        for tag in tags:
            spelled.setdefault(folded(tag), tag)
    spelled.pop(NO_TAG, None)

    marks = {}
    for key, tag in sorted(spelled.items(), key=lambda item: natural(item[1])):
        has_it = [key in map(folded, tags) for tags in lists]
        marks[tag] = np.array([*has_it, np.nan])[positions]
    return marks


def _check_are_not_parted_by_spaces(name: str, lists: Sequence[Sequence[str]]) -> None:
    """`leaf rust` may be one tag. It is probably two if each of its words is a tag too."""
    if any(len(tags) > 1 for tags in lists):
        return
    cells = [tags[0] for tags in lists if tags]
    uses = Counter(word for cell in cells for word in set(cell.split()))
    for cell in cells:
        words = cell.split()
        if len(words) > 1 and all(uses[word] > 1 for word in words):
            raise InputError(f"is '{cell}' in {name} one tag or several? Put a semicolon between tags, as in a;b.")


def _from_marks(columns: Columns, name: str) -> np.ndarray:
    texts, positions = columns.distinct(name)
    keys = [re.sub(r"[.,]0+$", "", folded(text)) for text in texts]
    for place, key in enumerate(keys):
        if key not in MARKS:
            problem = f"{name} is '{texts[place]}'. A tag's column has 0, 1, or nothing where it is unknown."
            raise columns.error((positions == place).argmax(), problem)
    if {MARKS[key] for key in keys} == {1.0}:
        raise InputError(f"{name} has no 0, and an empty cell means unknown. Write 0 where an image lacks this tag.")
    return np.array([*(MARKS[key] for key in keys), np.nan])[positions]


def check_are_not_lists(name: str, classes: Collection[object]) -> None:
    """Asks about classes such as `rust;miner`, whose parts are in other classes too."""
    lists = {text: listed_tags(text) for text in classes if isinstance(text, str)}
    uses = Counter(folded(tag) for tags in lists.values() for tag in tags)
    alone = {folded(tags[0]) for tags in lists.values() if len(tags) == 1}
    for text, tags in lists.items():
        # A comma is common in a name, as in `apple, red`, and in a number.
        shares_a_part = any(uses[folded(tag)] > 1 for tag in tags)
        is_plain_list = shares_a_part and re.search(r"[;|]|^\[", text)
        has_whole_part = not re.fullmatch(r"[-\d,.]+", text) and not alone.isdisjoint(map(folded, tags))
        if len(tags) > 1 and (is_plain_list or has_whole_part):
            raise FieldError(
                ("tags",),
                f"is the label '{text}' a list of tags? Then set `tags: {name}`. If it is a class, set `tags: false`.",
            )
