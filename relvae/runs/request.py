"""What a caller asks for, be it a dict, a file or a preset, as a document with their changes applied."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import search_spaces
from relvae import extensions
from relvae.config.files import LIST_FIELDS, read_document
from relvae.errors import InputError, suggest
from relvae.parsing.documents import Document, key_name
from relvae.parsing.fields import Strict
from relvae.runs.folders import CONFIG

Source = Mapping[str, Any] | Strict | str | Path
Changes = Mapping[str, Any] | Sequence[str]


def read_request(source: Source, changes: Changes, is_config: bool) -> Document:
    """`changes` are values by dotted key, or `KEY=VALUE` as after `--set`. `is_config` is false for a sweep's spec."""
    if isinstance(source, str | Path):
        document = read_document(_find(str(source), is_config))
    elif isinstance(source, Mapping | Strict):
        document = Document("the config" if is_config else "the spec", _plain(source), lists=LIST_FIELDS)
    else:
        raise InputError(f"give a dict, a file's path or a preset's name, not {source!r:.80}.")
    if not isinstance(changes, Mapping):
        return document.override([changes] if isinstance(changes, str) else changes)
    for key, value in changes.items():
        document.assign(key, _plain(value), f"set['{key}']")
    return document


def _find(source: str, is_config: bool) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if is_config and (path / CONFIG).is_file():
        return path / CONFIG
    if source.lower() in search_spaces.presets():
        return search_spaces.presets()[source.lower()]
    raise InputError(f"{source} is not a file or a preset: {suggest(source, search_spaces.names(is_config))}")


def _plain(value: Any) -> Any:
    """A copy in which Python's own values are what a file would hold."""
    if isinstance(value, Strict):
        return value.plain()
    if isinstance(value, Mapping):
        return {key_name(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set):
        return [_plain(item) for item in value]
    if callable(value):
        return extensions.path_of(value)
    if hasattr(value, "tolist"):  # NumPy's, pandas' and torch's numbers and arrays.
        return value.tolist()
    return str(value) if isinstance(value, Path) else value
