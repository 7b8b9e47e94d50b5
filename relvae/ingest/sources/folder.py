"""A folder as a source: of images, of a folder for each class, or of train, val and test folders that hold either."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from relvae.config.classes import class_name
from relvae.config.data import DataConfig
from relvae.data.split_names import FILLER, SPLITS, TRAIN, split_named
from relvae.errors import InputError, notice
from relvae.images.files import NOT_AN_IMAGE, FileImages, Listing, all_images, is_stray
from relvae.ingest import tables
from relvae.ingest.columns import Columns
from relvae.ingest.image_column import Folder, find_image_column
from relvae.ingest.image_names import is_file_name
from relvae.ingest.labels import LABEL_NAMES
from relvae.ingest.sources import table
from relvae.ingest.sources.source import Source
from relvae.names import folded, readable, some
from relvae.parsing.documents import FieldError

OUTSIDE = "outside the folders of the classes or splits"
FOLDER_COLUMN = "folder"  # The name by which `label` or `group` asks for the subfolders' names.
# The names of tables that belong to a folder: those of Hugging Face and Roboflow, and those that people choose.
EXPORTED_STEMS = ("metadata", "_classes")
LABEL_STEMS = ("labels", "label", "annotations", "grades")
MAX_TABLES = 20  # Only so many other tables are searched for labels, since each image may have one of its own.
# A folder's name that says where its images come from, and not what they show.
ORIGIN = re.compile(
    r"DCIM|[1-9]\d\d(?=_?[A-Z]{3})[A-Z_0-9]{3,5}|[1-9]\d\d(_\d{4}|[A-Z]\d{4})"
    r"|(19|20)\d\d[-_. ]?[01]\d[-_. ]?[0-3]\d(\D.*)?|(19|20)\d\d[-_][01]\d|\d\d?[-_.]\d\d?[-_.](19|20)?\d\d"
    r"|(?i:(batch|cam|camera|card|day|week|session|run|part|set|roll|folder|upload|shard|patient|subject)"
    r"([-_ ]*\d+|[-_ ]+[a-z]))"
)
# A folder that holds only such files, beside the classes' folders, is no class.
NOTES = re.compile(r"[^.]*|.*\.(txt|md|json|jsonl|xml|ya?ml|csv|tsv|xlsx?|docx?|html|log|py|r|ipynb|parquet|zip)")


def from_folder(folder: Path, config: DataConfig) -> Source:
    listing = all_images(folder)
    others = listing.left_out.get(NOT_AN_IMAGE, [])
    if not listing.images:
        shards = [name for name in others if name.endswith(tables.PARQUET)]
        if shards:
            return _from_tables(folder, shards, listing, config)
        raise InputError(f"{folder} has no images that relvae reads.")

    in_config = {path.resolve() for path in config.tables("pairs") + config.tables("more_labels")}
    table_names = [
        name for name in others if tables.is_table(Path(name)) and (folder / name).resolve() not in in_config
    ]
    if config.label == FOLDER_COLUMN:
        return _from_layout(folder, listing, config)
    for stems in (EXPORTED_STEMS, LABEL_STEMS):
        own = [name for name in table_names if Path(name).stem.lower() in stems]
        if any(_is_used(folder / name, config) for name in own):
            return _from_tables(folder, own, listing, config)
    if config.label is False:
        return _from_layout(folder, listing, config)

    describing = _ask_about_labels_in(folder, table_names, config)
    source = _from_layout(folder, listing, config)
    if describing and (source.label or not (config.pairs or config.more_labels)):
        labels = "the folders' names are the labels" if source.label else "no image has a label"
        notice(f"{labels}. To use a column of {describing}, make that the `dataset`, and set `label`.")
    return source


def _is_used(path: Path, config: DataConfig) -> bool:
    """Whether a folder's table has labels, or the config asks for columns that only a table has."""
    asked = {config.label, config.group, config.split, *config.factor_columns}
    if asked - {None, False, "label", "split", FOLDER_COLUMN} or path.name == table.ROBOFLOW:
        return True
    return config.label is not False and "label" in _filled_columns(path)


def _filled_columns(path: Path) -> list[str]:
    """The folded names of the columns that have values, if this is a table of images that relvae did not predict."""
    try:
        sheet, header_row, image_column = find_image_column(path, Folder(path.parent), DataConfig())
        columns = sheet.under(header_row)
    except InputError:
        return _labels_in_unreadable(path)
    names = [name for name, cells in columns.values.items() if any(cells) and name != image_column]
    is_prediction = "confidence" in names and any(name.startswith("p_") for name in names)
    return [] if is_prediction else [folded(name) for name in (*names, *columns.unusable)]


def _labels_in_unreadable(path: Path) -> list[str]:
    """A table that is named as the labels' and has their column counts even if it has faults, so that they are told."""
    if path.stem.lower() not in EXPORTED_STEMS + LABEL_STEMS:
        return []
    with suppress(InputError):
        sheets = tables.read_sheets(path, fits=lambda head: head.row_with("label") is not None)
        if any(sheet.row_with("label") is not None and _lists_files(sheet) for sheet in sheets):
            return ["label"]
    return []


def _lists_files(sheet: tables.Sheet) -> bool:
    return any(is_file_name(cell) for row in sheet.head().values() for cell in row)


def _ask_about_labels_in(folder: Path, names: list[str], config: DataConfig) -> Path | None:
    """Refuses to pass over a table that seems to hold labels. Returns another table that describes the images."""
    describing = None
    for name in names[:MAX_TABLES]:
        path = folder / name
        columns = _filled_columns(path)
        likely = [column for column in columns if column in LABEL_NAMES]
        if columns and path.stem.lower() in LABEL_STEMS:
            likely = likely or columns
        if likely and not config.more_labels:
            raise FieldError(
                ("label",),
                f"does the column {likely[0]} of {path} hold the labels? Then make that table the `dataset`, with "
                f"`label: {likely[0]}`, or list it in `more_labels`. Otherwise set `label: {FOLDER_COLUMN}` if the "
                "subfolders are the classes, or `label: false` if there are no labels.",
            )
        if columns:
            describing = describing or path
    return describing


def _from_tables(folder: Path, names: list[str], listing: Listing, config: DataConfig) -> Source:
    """The images that the tables in the folder list, split as their paths say."""
    parts = {}
    label = None
    splits = []
    for name in names:
        listed = table.read_listed(folder / name, config)
        columns, its_label = table.with_label(listed.columns, listed.image_column, config)
        parts[folder / name] = replace(listed, columns=columns)
        label = label or its_label
        splits += [_split_in(f"{Path(name).parent}/{image}" if listing.images else name) for image in listed.names]
    listed = table.joined(folder, parts)
    if len(set(listed.names)) < len(listed.names):
        raise InputError(f"the tables {some(names)} in {folder} list the same images. Make one of them the `dataset`.")
    columns = listed.columns.with_remark(f"listed in {some(names)}")
    if all(splits) and "train" in splits and len(set(splits)) > 1 and not columns.first_of("split"):
        columns = columns.with_column("split", splits)
    source = table.as_source(replace(listed, columns=columns), label, config)
    if listing.images:
        source = replace(source, user_rows=_rows_by_path(source.names or []))
    left_out = {why: files for why, files in listing.left_out.items() if why != NOT_AN_IMAGE}
    unlisted = sorted(set(listing.images).difference(listed.names))
    if unlisted:
        left_out["not in a table"] = unlisted
    return replace(source, left_out=left_out)


def _rows_by_path(names: Sequence[str]) -> np.ndarray:
    """Each image's row when they are sorted by path, as text."""
    return np.argsort(sorted(range(len(names)), key=names.__getitem__))


def _split_in(path: str) -> str | None:
    """The split that a path's folders name, or a shard's name such as `test-00000-of-00002.parquet`."""
    folders = re.sub(r"(-\d+.*)?\.(parquet|pq)$", "/", path).split("/")[:-1]
    return next((SPLITS[split] for split in map(split_named, folders) if split is not None), None)


def _from_layout(folder: Path, listing: Listing, config: DataConfig) -> Source:
    """The images with the classes and splits that their folders name. Those beside the classes have no label."""
    # The images of each split, or else all under "", with the start of their paths that comes before a class.
    start, names = _descend("", listing.images, listing)
    parts = {"": (start, names)}
    subfolders = _subfolders(start, names)
    if _is_split(folder, subfolders):
        _leave_out(subfolders.pop("", []), listing)
        parts = {split: _unwrap(f"{start}{split}/", members) for split, members in subfolders.items()}
    classes = {split: _subfolders(*part) for split, part in parts.items()}
    every_class = {name for members in classes.values() for name in members} - {""}
    has_labels = len(every_class) > 1 and config.label is not False
    if has_labels and config.label is None and not config.classes:
        _check_are_classes(folder, sorted(every_class))

    rows = []
    for split, members in classes.items():
        if members.keys() != {""} and config.label is not False:
            if has_labels and config.unlabelled is not None:
                _leave_out(members.pop("", []), listing)
            _check_for_lost_classes(folder, parts[split][0], every_class, listing)
        rows += [(name, readable(subfolder), split) for subfolder, files in members.items() for name in files]
    names, subfolder_names, splits = map(list, zip(*rows, strict=True))

    values = {}
    if FOLDER_COLUMN in (config.label, config.group):
        values[FOLDER_COLUMN] = np.array(subfolder_names)
    if has_labels and config.label != FOLDER_COLUMN:
        values["label"] = np.array(subfolder_names)
    if "" not in parts:
        values["split"] = np.array(splits)
    columns = Columns(str(folder), np.arange(len(names)), values)
    return Source(
        FileImages([f"{folder}/{name}" for name in names]),
        columns,
        names=list(map(readable, names)),
        user_rows=_rows_by_path(names),
        label=columns.first_of("label"),
        split=columns.first_of("split"),
        left_out=listing.left_out,
    )


def _check_are_classes(folder: Path, subfolders: list[str]) -> None:
    """Asks about subfolders that seem to say where or when their images were taken."""
    origins = [name for name in subfolders if ORIGIN.fullmatch(name)]
    if 2 * len(origins) > len(subfolders):
        raise FieldError(
            ("label",),
            f"the subfolders {some(origins)} of {folder} seem to be those of a camera, a batch, a day or a subject. "
            f"If they are no classes, set `label: false`. If they are, set `label: {FOLDER_COLUMN}`.",
        )


def _subfolders(start: str, names: list[str]) -> dict[str, list[str]]:
    """The images by the folder that follows `start` in their paths. Those in none are under ""."""
    by_folder: dict[str, list[str]] = {}
    for name in names:
        first, slash, _ = name.removeprefix(start).partition("/")
        by_folder.setdefault(first if slash else "", []).append(name)
    return by_folder


def _leave_out(names: list[str], listing: Listing) -> None:
    for name in names:
        listing.leave_out(name, OUTSIDE)


def _descend(start: str, names: list[str], listing: Listing) -> tuple[str, list[str]]:
    """The start and the images of a lone folder such as `images/`, as long as it has more than lie beside it."""
    subfolders = _subfolders(start, names)
    beside = subfolders.pop("", [])
    if len(subfolders) != 1 or 2 * len(beside) >= len(names):
        return start, names
    _leave_out(beside, listing)
    subfolder, inside = subfolders.popitem()
    return _descend(f"{start}{subfolder}/", inside, listing)


def _unwrap(start: str, names: list[str]) -> tuple[str, list[str]]:
    """A split's start, past a folder such as `train/train/` or `train/images/`. Any other may be its only class."""
    first, *others = _subfolders(start, names)
    if not others and (split_named(first) is not None or first.lower() in FILLER):
        return _unwrap(f"{start}{first}/", names)
    return start, names


def _is_split(folder: Path, subfolders: dict[str, list[str]]) -> bool:
    """Whether the subfolders are splits. A lone `train` is a class, as it is among `bus` and `tram`."""
    kinds = {split_named(name) for name in subfolders if name}
    if TRAIN not in kinds or len(kinds - {None}) < 2:
        return False
    if others := [name for name in subfolders if name and split_named(name) is None]:
        raise InputError(f"{folder} has split folders, and also {readable(others[0])}. Move that into one, or away.")
    return True


def _check_for_lost_classes(folder: Path, start: str, filled: set[str], listing: Listing) -> None:
    """Refuses a folder without images beside the classes' folders, if it seems to be a class."""
    unread = _subfolders(start, [name for name in listing.left_out.get(NOT_AN_IMAGE, []) if name.startswith(start)])
    named_already = {name.rstrip("/") for names in listing.left_out.values() for name in names}
    for path in (folder / start).iterdir():
        is_left_out = path.exists() and start + path.name in named_already  # Such as a folder that relvae wrote.
        if is_stray(path.name) or path.name in filled or path.is_file() or is_left_out:
            continue
        files = [name for name in unread.get(path.name, []) if not NOTES.fullmatch(Path(name).name.lower())]
        if files or isinstance(class_name(path.name), int) or not path.exists():
            only = f", only {some(files)}" if files else ""
            raise InputError(f"the class folder {path} has no images that relvae reads{only}. Fill or remove it.")
        if path.name not in unread:
            listing.leave_out(start + path.name, "a folder without images")
