"""YAML as people write it, read into plain values that remember their line.

Scalars stay text, null aside, and the field that receives one decides what it means. So `1e-3` is a
number where a number is wanted, and YAML 1.1 cannot read `010` as 8 or a class named `no` as false.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from relvae.errors import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 50_000
KEY_SPELLINGS = {"β": "beta", "λ": "lambda", "lambda_": "lambda"}

Keys = tuple[str | int, ...]


class FieldError(InputError):
    """A bad value at `keys`. `Document.blame` adds the file and line."""

    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(f"{_dotted(keys)}: {problem}" if keys else problem)
        self.keys = keys
        self.problem = problem


def _dotted(keys: Keys) -> str:
    return ".".join(key for key in keys if isinstance(key, str))


@dataclass
class Document:
    """A config or a spec as plain values, with the line or the option that each came from.

    `lists` are the keys that take a list of names, in which `[0,5, 7]` is plainly three of them.
    """

    name: str
    data: dict[str, Any]
    path: Path | None = None
    origins: dict[Keys, str] = field(default_factory=dict)
    lists: Collection[str] = ()
    assigned: set[str] = field(default_factory=set)  # The origins that are not lines of the file.

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None

    def override(self, assignments: Iterable[str]) -> "Document":
        """Apply `--set KEY=VALUE` assignments, with dotted keys and YAML values."""
        for assignment in assignments:
            origin = f"--set {assignment}"
            dotted, equals, text = assignment.partition("=")
            if not equals or not dotted.strip():
                raise InputError(f"{origin}: write KEY=VALUE, such as steps=500.")
            value = _Parser(origin, self.lists, numbered=False).parse(text, _keys(dotted))
            self.assign(dotted, value, origin)
        return self

    def assign(self, dotted: str, value: Any, origin: str) -> None:
        keys = _keys(dotted)
        target = self.data
        for key in keys[:-1]:
            if target.get(key) is None:
                target[key] = {}
            target = target[key]
            if not isinstance(target, dict):
                raise InputError(f"{origin}: '{key}' is one value, with no keys inside it.")
        target[keys[-1]] = value
        self.origins = {at: line for at, line in self.origins.items() if at[: len(keys)] != keys}
        self.origins[keys] = origin
        self.assigned.add(origin)

    def origin(self, keys: Keys) -> str:
        """Where the value at `keys` came from, or else the nearest mapping that holds it."""
        for length in range(len(keys), 0, -1):
            if keys[:length] in self.origins:
                return self.origins[keys[:length]]
        return self.name

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Turn a `FieldError` into an `InputError` that names the file and the line, or the option."""
        try:
            yield
        except FieldError as error:
            raise InputError(f"{self.origin(error.keys)}: {error}") from error


def read(path: Path, lists: Collection[str] = ()) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a spec or config.")
    parser = _Parser(str(path), lists)
    # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    data = parser.parse(_decode(content, path).replace("\xa0", " "), ())
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `steps: 500`.")
    return Document(str(path), data, path, parser.origins, lists)


def _decode(content: bytes, path: Path) -> str:
    try:
        return content.decode(json.detect_encoding(content))  # YAML tells its encodings apart as JSON does.
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def key_name(text: str) -> str:
    return KEY_SPELLINGS.get(text.strip(), text.strip())


def _keys(dotted: str) -> tuple[str, ...]:
    return tuple(key_name(part) for part in dotted.split("."))


class _Parser:
    def __init__(self, name: str, lists: Collection[str], numbered: bool = True) -> None:
        self.name = name
        self.lists = lists
        self.numbered = numbered
        self.origins: dict[Keys, str] = {}
        self.values = 0

    def parse(self, text: str, keys: Keys) -> Any:
        try:
            depth = 0
            # Counted on the flat event stream, since composing a deep document overflows the stack.
            for event in yaml.parse(text, yaml.SafeLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                self._check_depth(depth, event.start_mark)
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            lines = text.split("\n")
            if mark and "\t" in lines[min(mark.line, len(lines) - 1)]:
                raise self._error(mark, "this line has a tab. Indent and separate with spaces.") from error
            start = error.context_mark
            within = f" ({error.context}, from line {start.line + 1})" if start else ""
            raise self._error(mark, f"not valid YAML: {error.problem}{within}.") from error
        except yaml.reader.ReaderError as error:
            line = text[: error.position].count("\n") + 1
            raise InputError(f"{self.name}, line {line}: remove the control character here.") from error
        return None if node is None else self._value(node, keys, 0)

    def _where(self, mark: Any) -> str:
        return f"{self.name}, line {mark.line + 1}" if self.numbered and mark else self.name

    def _error(self, mark: Any, problem: str) -> InputError:
        return InputError(f"{self._where(mark)}: {problem}")

    def _check_depth(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._error(mark, f"nested deeper than the limit of {MAX_DEPTH} levels.")

    def _value(self, node: yaml.Node, keys: Keys, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise self._error(node.start_mark, f"aliases expand past the limit of {MAX_VALUES:,} values.")
        self._check_depth(depth, node.start_mark)
        if not re.fullmatch(r"tag:yaml\.org,2002:\w+", node.tag):
            raise self._error(node.start_mark, f"the tag {node.tag} is not allowed. Write a plain value.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value.strip()
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, depth)
        if not (keys and keys[-1] in self.lists):
            self._refuse_decimal_commas(node.value)
        return [self._value(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]

    def _mapping(self, node: yaml.MappingNode, keys: Keys, depth: int) -> dict[str, Any]:
        stated: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            mark = key_node.start_mark
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(mark, "a key must be a plain name.")
            key = key_name(key_node.value)
            if key == "<<":
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in sources:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._error(mark, "`<<` merges mappings only.")
                    merged = self._value(source, keys, depth + 1) | merged
            elif key in stated:
                raise self._error(mark, f"{_dotted((*keys, key))} is given twice. Keep one.")
            elif node.flow_style and key[:1].isdigit() and value.value == "":
                raise self._error(mark, f"',{key}' looks like a comma inside a number. Write 0.5 or 12000.")
            else:
                stated[key] = self._value(value, (*keys, key), depth + 1)
                self.origins[(*keys, key)] = self._where(mark)
        return merged | stated

    def _refuse_decimal_commas(self, items: list[yaml.Node]) -> None:
        """Refuse `[0,5, 1]` and `[12,000]`, whose commas may be part of a number. `[4,10,16]` is plain."""
        pairs = list(pairwise(items))
        gaps = [b.start_mark.index - a.end_mark.index for a, b in pairs]  # A comma alone is a gap of 1.
        has_spaces = max(gaps, default=0) > 1
        for (a, b), gap in zip(pairs, gaps, strict=True):
            is_between_digits = gap == 1 and f"{a.value}{b.value}".isdigit()
            if is_between_digits and (has_spaces or re.fullmatch(r"0\d+", b.value)):
                raise self._error(
                    a.start_mark,
                    f"'{a.value},{b.value}' may be one number or two. Write numbers without commas "
                    "(0.5, 12000), and a space after each comma between them.",
                )
