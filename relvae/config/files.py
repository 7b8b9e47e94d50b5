"""A run config as a file: reading it, and finding the data that it names."""

import json
from pathlib import Path
from typing import Any

from relvae import migration
from relvae.config.places import DATASETS, PLACE_FIELDS, SAVED_ARRAYS, dataset_name
from relvae.config.run import RunConfig
from relvae.extensions import is_import_path
from relvae.parsing import documents
from relvae.parsing.documents import Document, FieldError, Keys
from search_spaces import SPEC_KEYS

CONFIG = "config.yaml"
INFO = "run.json"  # Beside it in a run folder.
WEIGHTS_FOLDER = "local-dir:"  # How timm marks a backbone that is a folder.
LIST_FIELDS = [name for name, field in RunConfig.model_fields.items() if isinstance(field.default, tuple)]


def read_document(path: Path) -> Document:
    """A file of run config fields, or a spec that holds some. A config that a release stored keeps its meaning."""
    document = documents.read(path, LIST_FIELDS)
    document.data = migration.upgrade_config(document.data, _folder_format(path))
    return document


def why_training_differs(path: Path, has_unlabelled: bool) -> str | None:
    """Why the config in this file no longer trains as it did when a release stored it, if that is so."""
    fields = documents.read(path, LIST_FIELDS).data
    version = migration.config_format(fields, _folder_format(path))
    return migration.why_training_differs(fields, version, has_unlabelled)


def _folder_format(path: Path) -> int | None:
    """The format of the run folder whose config this is. None if it is no such config, or the folder is damaged."""
    if path.name != CONFIG:
        return None
    try:
        return min(int(json.loads(path.with_name(INFO).read_bytes())["format"]), migration.FORMAT)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def locate(field: str, value: Any, document: Document, keys: Keys) -> Any:
    """The value of a field that is a place, as an absolute path.

    A relative one is sought beside its file, then in the working folder. If `image_folder` or `pairs` is at
    neither, it stays relative, to the dataset's folder.
    """
    if isinstance(value, list):
        return [locate(field, item, document, keys) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if field == "backbone":
        folder = value.removeprefix(WEIGHTS_FOLDER)
        return value if folder == value else WEIGHTS_FOLDER + locate("features", folder, document, keys)
    if field == "dataset" and (dataset_name(value) in DATASETS or is_import_path(value)):
        return value
    path = Path(value).expanduser()
    if document.folder and document.origin(keys) not in document.assigned:
        if (document.folder / path).exists():
            path = document.folder / path
        elif path.name == SAVED_ARRAYS and (document.folder / SAVED_ARRAYS).exists():
            path = document.folder / SAVED_ARRAYS  # The run folder has moved, and its arrays with it.
    if field != "dataset" and not path.exists():
        return str(path)
    # A table's images are beside it, and not beside the file that it may be a link to.
    return str(path.parent.resolve() / path.name if path.is_file() else path.resolve())


def parse_config(document: Document) -> RunConfig:
    data = dict(document.data)
    for field in data.keys() & PLACE_FIELDS:
        data[field] = locate(field, data[field], document, (field,))
    with document.blame():
        for key in SPEC_KEYS:
            if key in data:
                raise FieldError((key,), "this is a sweep spec, not a run config. Use `relvae sweep`")
        return RunConfig.parse(data)
