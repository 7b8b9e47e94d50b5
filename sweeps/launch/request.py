"""A caller's spec, completed from the sweep that it goes on with, if there is one."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import search_spaces
from relvae import extensions
from relvae.config.files import read_document
from relvae.config.places import SAVED_ARRAYS
from relvae.errors import InputError
from relvae.ingest.sources.npz import Arrays, open_arrays
from relvae.parsing.documents import Document, Keys
from relvae.runs.request import fields_for
from sweeps.launch.rounds import Earlier, earlier_rounds
from sweeps.record.journal import has_begun
from sweeps.record.manifest import read_manifest
from sweeps.record.ownership import check_folder
from sweeps.spec.cells import expand, import_paths, parse_spec
from sweeps.spec.spec import Spec
from sweeps.spec.stored import Stored

DEFAULT_NAME = "sweep"


class Request(NamedTuple):
    """What a launch is asked for. `stored` is None for a new sweep, and `preset` is the content of its preset."""

    spec: Spec
    stored: Stored | None
    preset: dict[str, Any] | None
    earlier: Earlier


def complete(document: Document, root: Path, arrays: Arrays, use_rows: bool = False) -> Request:
    """The request in a document, which is changed to hold all of it.

    With `use_rows`, a sweep that has begun goes on with the rows that it has stored.
    """
    name = Path(document.name).stem if document.folder else DEFAULT_NAME
    spec, cells = parse_spec(document, name)
    folder = root / spec.name
    named_by_caller = import_paths(spec, cells)
    check_folder(folder)
    is_preset = Path(document.name) in search_spaces.presets().values()
    preset = read_document(Path(document.name)).data if is_preset else None
    stored = None
    manifest = read_manifest(folder) if has_begun(folder) else None
    if manifest:
        stored = Stored(manifest.spec, manifest.cells)
        if preset and manifest.preset and manifest.preset["name"] == preset["name"]:
            preset = manifest.preset
            _replace_preset(document, preset)
        document.data |= stored.spec_fields(document.data)
        spec = parse_spec(document, name)[0]
        preset = preset or manifest.preset
    for field, value in _array_fields(spec, folder / SAVED_ARRAYS, arrays).items():
        document.assign(f"base.{field}", value, "the arrays")
    spec, _ = parse_spec(document, name)
    with document.blame():
        if stored:
            extensions.check_trusted(import_paths(spec, expand(spec, stored.config_fields)) - named_by_caller, root)
        return Request(spec, stored, preset, earlier_rounds(spec, root, manifest, use_rows))


def _array_fields(spec: Spec, saved: Path, arrays: Arrays) -> dict[str, str | None]:
    """The fields that name the arrays that were passed in, or else those that the sweep has saved."""
    if arrays:
        fields = fields_for(arrays, saved)
        for field in filter(spec.overrides, fields):
            raise InputError(f"the spec varies `{field}`, so it cannot take arrays too.")
        return fields
    fields = fields_for(open_arrays(saved), saved) if saved.exists() else {}
    return {field: value for field, value in fields.items() if not (spec.overrides(field) or field in spec.base)}


def _replace_preset(document: Document, preset: dict[str, Any]) -> None:
    """Put the preset as it was when the sweep began under the caller's changes. Today's may have been improved."""
    changes = [
        (".".join(map(str, keys)), _value_at(document.data, keys), origin)
        for keys, origin in document.origins.items()
        if origin in document.assigned
    ]
    document.data = copy.deepcopy(preset)
    document.origins = {}
    for change in changes:
        document.assign(*change)


def _value_at(data: Any, keys: Keys) -> Any:
    return _value_at(data[keys[0]], keys[1:]) if keys else data
