"""Names as people write them: of files, classes and columns."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import charset_normalizer

from relvae.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decoded(content: bytes) -> str:
    """Empty if the bytes are not text. A short name is never dismissed for looking odd."""
    return str(charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf")).best() or "")


def readable(name: str) -> str:
    """A name from the file system, whose bytes may be in another encoding than the system's."""
    return name if name.isascii() else decoded(os.fsencode(name)) or ascii(name)


def folded(name: str) -> str:
    """Equal for names that differ in letter case, in spacing, or in how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural(name: object) -> list[str | int]:
    """A sort key that puts `stage3` before `stage10`."""
    parts = re.split(r"([0-9]{1,18})", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


class Match(IntEnum):
    """How loosely a name may fit an image."""

    PATH = 0  # Its whole path.
    NAME = 1  # Also without its ending or its folders, and in any letter case.
    NUMBER = 2  # Also without the leading zeros that a spreadsheet has dropped.


class ImageNames:
    """Finds the image that a table means, among `paths`, which are relative and have forward slashes."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._exact = {path: index for index, path in enumerate(paths)}

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, path in enumerate(self.paths):
            parts = folded(path).split("/")
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                for key in {tail, posixpath.splitext(tail)[0]}:
                    found[key].append(index)
        return found

    @cached_property
    def _numbered(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for index, path in enumerate(self.paths):
            if re.fullmatch("[0-9]{1,18}", stem := posixpath.splitext(posixpath.basename(path))[0]):
                found[int(stem)].append(index)
        return found

    def candidates(self, name: str, match: Match = Match.NUMBER) -> list[int]:
        path = with_slashes(name)
        if path in self._exact:
            return [self._exact[path]]
        if match is Match.PATH:
            return []
        parts = folded(path).split("/")
        # An absolute path may be another machine's, so only its end need fit.
        for start in range(len(parts)) if re.match(r"/|\w:/", path) else [0]:
            if found := self._loose.get("/".join(parts[start:])):
                return found
        if match is Match.NUMBER and (number := re.fullmatch(r"([0-9]{1,18})([.,]0*)?", path)):
            return self._numbered.get(int(number[1]), [])
        return []

    def find(self, name: str) -> int:
        found = self.candidates(name)
        if not found:
            raise InputError(f"there is no image '{name}'")
        if len(found) > 1:
            raise InputError(f"'{name}' may be {self.paths[found[0]]} or {self.paths[found[1]]}. Give its whole path")
        return found[0]


def with_slashes(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))
