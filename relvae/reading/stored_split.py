"""The split of an earlier run, from its splits.csv."""

import csv
import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relvae.errors import InputError
from relvae.reading.names import unquoted
from relvae.reading.split_names import SPLITS, UNUSED


def content_id(digest: bytes) -> str:
    """How splits.csv writes an image's digest."""
    return f"sha256:{digest[:8].hex()}"


def read_stored_split(path: Path, names: Sequence[str] | None, digests: Sequence[bytes]) -> np.ndarray:
    """Each image's split in the file, or UNUSED if it is new. `names` is None for images that go by their rows.

    An image is known by its content, else by its path, and else by its name in another folder. A row number is
    trusted only beside the same content, or if no content is known, since rows shift when one is added.
    """
    try:
        with open(path, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        splits = [SPLITS.index(row["split"]) for row in rows]
        stored_names = [unquoted(row["image"]) for row in rows]
    except (OSError, ValueError, KeyError, AttributeError, csv.Error) as error:
        raise InputError(f"cannot read the stored split {path} ({error!r}). Copy it again.") from error
    stored_contents, contents = [row.get("content") for row in rows], [content_id(digest) for digest in digests]
    today = list(names or map(str, range(len(digests))))
    ways: list[tuple[Sequence[object], Sequence[object]]] = [
        (list(zip(stored_names, stored_contents, strict=True)), list(zip(today, contents, strict=True))),
        (stored_contents, contents),
    ]
    if names or set(contents).isdisjoint(stored_contents):
        ways += [(stored_names, today), (_moved(stored_names, today, "then"), _moved(today, stored_names, "now"))]
    parts = np.full(len(today), UNUSED)
    for stored_keys, keys in ways:
        # Of copies in several splits, the earliest split stays.
        by_key = dict(sorted(zip(stored_keys, splits, strict=True), key=lambda pair: -pair[1]))
        parts = np.where(parts == UNUSED, [by_key.get(key, UNUSED) for key in keys], parts)
    return parts


def _moved(paths: Sequence[str], others: Sequence[str], unmatched: str) -> list[object]:
    """For each path that is not among `others`, its file's name, if no other such path has that."""
    kept = set(others)
    names = [None if path in kept else posixpath.splitext(posixpath.basename(path))[0] for path in paths]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else (unmatched,) for name in names]
