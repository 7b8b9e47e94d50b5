"""The split of an earlier run or sweep, and which of today's images it holds."""

import csv
import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relvae.data import storage
from relvae.data.datasets import Dataset
from relvae.data.file_names import SPLIT_LIST
from relvae.data.prepared import content_id
from relvae.data.split_names import SPLITS, UNUSED, VAL
from relvae.errors import InputError
from relvae.ingest.image_names import unquoted


class StoredSplit(NamedTuple):
    """Each stored image's name, content id and split, in the order in which they were trained on.

    Attributes:
        holds_back: Whether it held images back to be scored. It is None if it had nothing to score at all.
    """

    names: list[str]
    contents: list[str | None]
    splits: np.ndarray
    holds_back: bool | None

    def rows_of(self, names: Sequence[str] | None, digests: Sequence[bytes]) -> np.ndarray:
        """Each of today's images' stored row, or -1 if it is new. `names` is None for images in arrays.

        An image is known by its content, else by its path, and else by its name in another folder. A row number is
        trusted only beside the same content, or if no content is known, since rows shift when one is added.
        """
        contents = [content_id(digest) for digest in digests]
        today = list(names or map(str, range(len(digests))))
        joins: list[tuple[Sequence[object], Sequence[object]]] = [
            (list(zip(self.names, self.contents, strict=True)), list(zip(today, contents, strict=True))),
            (self.contents, contents),
        ]
        if names or set(contents).isdisjoint(self.contents):
            joins.append((self.names, today))
            joins.append((_moved(self.names, today, "then"), _moved(today, self.names, "now")))

        rows = np.full(len(today), -1)
        for stored_keys, keys in joins:
            first_rows: dict[object, int] = {}  # Of copies in several splits, the earliest split comes first.
            for row, key in enumerate(stored_keys):
                first_rows.setdefault(key, row)
            rows = np.where(rows < 0, [first_rows.get(key, -1) for key in keys], rows)
        return rows

    def splits_at(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows < 0, UNUSED, self.splits[rows])


def read_stored_split(folder: Path) -> StoredSplit | None:
    """The split in a folder's prepared dataset, or else in its splits.csv. None if it has neither."""
    prepared = storage.read(folder)
    if prepared and prepared.rows.digest is not None:
        rows = prepared.rows
        holds_back = None if prepared.facts.folds is None else prepared.facts.folds == 0
        return StoredSplit([*map(str, rows.name)], [*map(content_id, prepared.rows.digest)], rows.split, holds_back)

    lines = read_split_list(folder)
    if lines is None:
        return None
    names = [unquoted(line["image"]) for line in lines]
    splits = np.array([SPLITS.index(line["split"]) for line in lines])
    return StoredSplit(names, [line.get("content") for line in lines], splits, holds_back=VAL in splits)


def read_split_list(folder: Path) -> list[dict[str, str]] | None:
    """The lines of a folder's splits.csv, if it has one."""
    path = folder / SPLIT_LIST
    if not path.exists():
        return None
    try:
        with open(path, newline="", encoding="utf-8") as file:
            lines = list(csv.DictReader(file))
        if not lines or not all(map(_is_whole, lines)):
            raise ValueError("a line lacks its image or its split")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read the stored split {path} ({error}). Copy it again.") from error
    return lines


def _is_whole(line: dict[str, str]) -> bool:
    return bool(line.get("image")) and line.get("split") in SPLITS


def count_moved(folder: Path, dataset: Dataset) -> int | None:
    """How many of a dataset's images are in another split than the folder's. None if the folder has stored none."""
    stored = read_stored_split(folder)
    if stored is None or dataset.prepared is None or dataset.prepared.rows.digest is None:
        return None
    rows = dataset.prepared.rows
    names = rows.name.tolist() if rows.name.dtype == object else None
    order = np.arange(len(rows)) if names else rows.name.argsort()
    then = stored.splits_at(stored.rows_of(names, dataset.prepared.rows.digest[order].tolist()))
    return int(((then != UNUSED) & (then != rows.split[order])).sum())


def _moved(paths: Sequence[str], others: Sequence[str], unmatched: str) -> list[object]:
    """For each path that is not among `others`, its file's name, if no other such path has that."""
    kept = set(others)
    names = [None if path in kept else _stem(path) for path in paths]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else (unmatched,) for name in names]


def _stem(path: str) -> str:
    stem, _ = posixpath.splitext(posixpath.basename(path))
    return stem
