"""The three splits, and the names by which folders, tables and arrays call them."""

import re

SPLITS = ("train", "val", "test")
TRAIN = 0
VAL = 1
TEST = 2
UNUSED = -1
SPELLINGS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST} | dict.fromkeys(
    ("val", "valid", "validation", "validate", "dev"), VAL
)
FILLER = {"set", "data", "dataset", "split", "images", "imgs", "seg"}


def split_named(name: str) -> int | None:
    """The split that a name means, such as `TRAIN` for `train`, `Training` or `train_set`."""
    words = set(re.findall(r"[^\W_]+", name.lower())) - FILLER
    return SPELLINGS.get(words.pop()) if len(words) == 1 else None
