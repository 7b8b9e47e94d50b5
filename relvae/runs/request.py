"""What a caller asks for, be it a dict, a file or a preset, as a document with their changes applied."""

import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import search_spaces
from relvae import extensions
from relvae.config.files import LIST_FIELDS, read_document
from relvae.errors import InputError, suggest
from relvae.ingest.given import is_data_file
from relvae.ingest.sources.npz import FEATURES
from relvae.migration import upgrade_config
from relvae.parsing.documents import Document, key_name
from relvae.parsing.fields import Strict
from relvae.runs.folders import CONFIG

Requested = Mapping[str, Any] | Strict | str | Path
Changes = Mapping[str, Any] | Sequence[str]

PHOTOS = "photos"
PHOTOS_SEARCH = "photos-search"
COMMON_NAMES = ("labels", "label", "metadata", "meta", "data", "dataset", "images", "train", "annotations", "_classes")


def read_request(source: Requested, changes: Changes, is_config: bool) -> Document:
    """The config or, if `is_config` is false, the spec that a caller means.

    Data in place of one stands for the preset for photographs, with that dataset. `changes` are values by dotted key,
    or `KEY=VALUE` as after `--set`.
    """
    if isinstance(source, str | Path):
        document = _read_named(str(source), is_config)
    elif isinstance(source, Mapping | Strict):
        document = Document("the config" if is_config else "the spec", _plain(source), lists=LIST_FIELDS)
        document.data = upgrade_config(document.data)
    else:
        raise InputError(f"give a dict, a file's path or a preset's name, not {source!r:.80}.")
    if not isinstance(changes, Mapping):
        return document.override([changes] if isinstance(changes, str) else changes)
    for key, value in changes.items():
        document.assign(key, _plain(value), f"set['{key}']")
    return document


def fields_for(arrays: Mapping[str, object], saved: Path, has_dataset: bool = True) -> dict[str, str | None]:
    """The fields by which a config names arrays that were passed in, and will be `saved`.

    Features alone go with the dataset that the config names, if it has one.
    """
    fields: dict[str, str | None] = {}
    if FEATURES in arrays:
        fields |= {"features": str(saved), "backbone": None}
    has_more_than_features = bool(arrays.keys() - {FEATURES})
    if has_more_than_features or (arrays and not has_dataset):
        fields["dataset"] = str(saved)
    return fields


def _read_named(source: str, is_config: bool) -> Document:
    path = Path(source).expanduser()
    presets = search_spaces.presets()
    if path.is_file():
        return _for_photographs(path, is_config) if is_data_file(path) else read_document(path)
    if is_config and (path / CONFIG).is_file():
        return read_document(path / CONFIG)
    # A folder may have a preset's name. One named `photos` is surely the data, for which that is the preset anyway.
    if source.lower() in presets and not (path.is_dir() and source.lower() == PHOTOS):
        return read_document(presets[source.lower()])
    if path.is_dir():
        return _for_photographs(path, is_config)
    names = search_spaces.names(is_config)
    raise InputError(f"{source} is not a file, a folder or a preset: {suggest(source, names)}")


def _for_photographs(data: Path, is_config: bool) -> Document:
    document = read_document(search_spaces.presets()[PHOTOS if is_config else PHOTOS_SEARCH])
    document.assign("dataset" if is_config else "base.dataset", str(data), str(data))
    if not is_config:
        document.assign("name", _name_of(data.resolve()), str(data))
    return document


def _name_of(data: Path) -> str:
    """A sweep's name for this data: `leaves` for leaves.csv, and for leaves/labels.csv too."""
    names = [data.name if data.is_dir() else data.stem, *(folder.name for folder in data.parents)]
    name = next((name for name in names if name.lower() not in COMMON_NAMES), "")
    return re.sub(r"\W+", "-", name)[:60].strip("-") or PHOTOS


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
