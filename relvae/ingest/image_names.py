"""Finds the image that a table means by a name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote

from relvae.errors import InputError
from relvae.images import formats
from relvae.names import folded
from relvae.spreadsheets import FORMULA_STARTS

ADDRESS = re.compile(r"\w{2,}://[^/]*|/data/local-files/\?d=")  # The start of a URL, or of Label Studio's own.
UPLOADED = re.compile(r"/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")  # Label Studio puts a random prefix on an upload.
WHOLE_NUMBER = re.compile(r"([0-9]{1,18})([.,]0*)?")


def unquoted(name: str) -> str:
    """A name without the apostrophe that relvae's own tables put before what looks like a formula."""
    return name[1:] if name.startswith("'") and name[1:].startswith(FORMULA_STARTS) else name


def with_slashes(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


class ImageNames:
    """Finds the image that a table means, among `paths`, which are relative and have forward slashes."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._exact = {path: index for index, path in enumerate(paths)}

    @cached_property
    def _by_key(self) -> dict[object, list[int]]:
        """The images under each of the keys that `_keys` may give for them."""
        by_key: dict[object, list[int]] = defaultdict(list)
        for index, path in enumerate(self.paths):
            parts = folded(path).split("/")
            tails = ["/".join(parts[start:]) for start in range(len(parts))]
            stems = [posixpath.splitext(tail)[0] for tail in tails]
            keys: set[object] = {*tails, *stems, _as_uploaded(parts[-1])}
            if re.fullmatch("[0-9]{1,18}", stems[-1]):
                keys.add(int(stems[-1]))
            for key in keys:
                by_key[key].append(index)
        return by_key

    def candidates(self, name: str) -> list[int]:
        """The images that fit the name best."""
        path = with_slashes(name)
        if path in self._exact:
            return [self._exact[path]]
        return next((self._by_key[key] for key in _keys(name) if key in self._by_key), [])

    def find(self, name: str) -> int:
        fitting = self.candidates(name)
        if not fitting:
            raise InputError(f"there is no image '{name:.200}'")
        if len(fitting) > 1:
            first, second = (self.paths[index] for index in fitting[:2])
            raise InputError(f"'{name}' may be {first} or {second}. Give its whole path")
        return fitting[0]


def _keys(name: str) -> Iterator[object]:
    """Ever looser forms of a name."""
    if address := ADDRESS.match(name):
        name = "/" + unquote(name[address.end() :].partition("?")[0]).lstrip("/")
    path = with_slashes(name)
    tails = [folded(path)]
    if re.match(r"/|\w:/", path):  # An absolute path may be another machine's, so only its end need fit.
        parts = folded(path).split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
    yield from tails
    yield folded(unquoted(path))
    if upload := UPLOADED.search(folded(unquote(path))):
        yield _as_uploaded(upload[1])
    if number := WHOLE_NUMBER.fullmatch(path):  # A spreadsheet drops leading zeros.
        yield int(number[1])
    if is_file_name(path):  # The files may have been converted since, as 17.dcm to 17.png.
        yield from (re.sub(r"(\.nii)?\.\w+$", "", tail) for tail in tails)


def is_file_name(name: str) -> bool:
    """Whether it ends as an image file's name does, even one of a kind that is not read."""
    return formats.has_image_suffix(name) or name.lower().endswith(formats.UNREAD_SUFFIXES)


def _as_uploaded(name: str) -> tuple[str, str]:
    """A key for a file's name without the characters that an upload drops."""
    return "uploaded", re.sub(r"[^-\w.]", "", name.replace(" ", "_"))
