"""A caller's spec, completed from the sweep that it goes on with, if there is one."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import search_spaces
from relvae import extensions
from relvae.config.data import SAVED_ARRAYS
from relvae.config.files import read_document
from relvae.errors import InputError
from relvae.parsing.documents import Document, Keys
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


def complete(document: Document, root: Path, has_arrays: bool) -> Request:
    """The request in a document. A spec that names no dataset goes on with the arrays that its sweep has saved."""
    name = Path(document.name).stem if document.folder else DEFAULT_NAME
    spec, cells = parse_spec(document, name)
    folder, named_by_caller = root / spec.name, import_paths(spec, cells)
    check_folder(folder)
    is_preset = Path(document.name) in search_spaces.presets().values()
    stored, preset = None, read_document(Path(document.name)).data if is_preset else None
    if has_begun(folder):
        manifest = read_manifest(folder)
        stored = Stored(manifest.spec, manifest.cells)
        if preset and manifest.preset and manifest.preset["name"] == preset["name"]:
            preset = manifest.preset
            _replace_preset(document, preset)
        document.data |= stored.spec_fields(document.data)
        spec, _ = parse_spec(document, name)
        preset = preset or manifest.preset
    varied = "dataset" in (*spec.cells, *spec.search)
    if has_arrays and varied:
        raise InputError("the spec varies `dataset`, so it cannot take images= too.")
    if has_arrays or ((folder / SAVED_ARRAYS).exists() and not varied and "dataset" not in spec.base):
        document.assign("base.dataset", str(folder / SAVED_ARRAYS), "the arrays")
        spec, _ = parse_spec(document, name)
    if stored:
        with document.blame():
            cells = expand(spec, stored.config_fields)
        extensions.check_trusted(import_paths(spec, cells) - named_by_caller, root)
    return Request(spec, stored, preset)


def _replace_preset(document: Document, preset: dict[str, Any]) -> None:
    """Put the preset as it was when the sweep began under the caller's changes. Today's may have been improved."""
    changes = [
        (".".join(map(str, keys)), _value_at(document.data, keys), origin)
        for keys, origin in document.origins.items()
        if origin in document.assigned
    ]
    document.data, document.origins = copy.deepcopy(preset), {}
    for change in changes:
        document.assign(*change)


def _value_at(data: Any, keys: Keys) -> Any:
    return _value_at(data[keys[0]], keys[1:]) if keys else data
