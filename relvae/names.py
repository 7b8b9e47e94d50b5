"""Names as people write them: of files, classes and columns."""

import os
import re
import unicodedata
from collections.abc import Sequence


def decoded(content: bytes) -> tuple[str, str]:
    """The text and its encoding: by a byte order mark, else UTF-8, else Windows-1252."""
    if content.isascii():
        return content.decode(), "utf-8"
    import ftfy

    text, encoding = ftfy.guess_bytes(content)
    return text.removeprefix("\ufeff"), encoding.removeprefix("sloppy-").removesuffix("-variants")


def readable(name: str) -> str:
    """A name from the file system, decoded here only if the system could not decode it."""
    return decoded(os.fsencode(name))[0] if re.search("[\udc80-\udcff]", name) else name


def folded(name: str) -> str:
    """A key that is equal for names that differ in letter case, in spacing, or in how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural(name: object) -> list[str | int]:
    """A sort key that puts `stage3` before `stage10`."""
    parts = re.split(r"([0-9]{1,18})", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def some(names: Sequence[str]) -> str:
    """The first three names, and how many more there are."""
    first = ", ".join(map(readable, names[:3]))
    return f"{first} and {len(names) - 3:,} more" if len(names) > 3 else first
