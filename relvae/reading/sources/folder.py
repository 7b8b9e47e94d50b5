"""A folder as a source: of images, of a folder for each class, or of train, val and test folders that hold either."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from relvae.config import DataConfig
from relvae.config.classes import class_name
from relvae.errors import InputError, notice
from relvae.reading import tables
from relvae.reading.columns import Columns
from relvae.reading.files import NOT_AN_IMAGE, FileImages, Listing, all_images, is_stray, some
from relvae.reading.names import readable
from relvae.reading.sources import table
from relvae.reading.sources.source import Source
from relvae.reading.split_names import FILLER, SPLITS, TRAIN, split_named

OUTSIDE = "outside the folders of the classes or splits"
EXPORTED = ("metadata.csv", "metadata.jsonl", "metadata.parquet", table.ROBOFLOW)  # Tables that belong to a folder.
# A folder that holds only such files, beside the classes' folders, is no class.
NOTES = re.compile(r"[^.]*|.*\.(txt|md|json|jsonl|xml|ya?ml|csv|tsv|xlsx?|docx?|html|log|py|r|ipynb|parquet|zip)")


def from_folder(folder: Path, config: DataConfig) -> Source:
    listing = all_images(folder)
    others = listing.left_out.get(NOT_AN_IMAGE, [])
    if not listing.images:
        if shards := [name for name in others if name.endswith(tables.PARQUET)]:
            return _from_exported(folder, shards, listing, config)
        raise InputError(f"{folder} has no images that relvae reads.")
    exported = [name for name in others if Path(name).name in EXPORTED]
    if any(_is_used(folder / name, config) for name in exported):
        return _from_exported(folder, exported, listing, config)
    source = _from_layout(folder, listing, config)
    if not (source.label or config.pairs or config.more_labels):
        exported = [name for name in others if tables.is_table(Path(name))]
    if exported:
        labels = "the folders' names are the labels" if source.label else "no image has a label"
        notice(f"{labels}. To use a column of {folder / exported[0]}, make that the `dataset`, and set `label`.")
    return source


def _is_used(path: Path, config: DataConfig) -> bool:
    """Whether a folder's table has labels, or the config asks for columns that only a table has."""
    asked = {config.label, config.group, config.split, *config.factor_columns} - {None, False, "label", "split"}
    if asked or path.name == table.ROBOFLOW:
        return True
    sheets = tables.read_sheets(path, fits=lambda head: head.row_with("label") is not None)
    return sheets[0].row_with("label") is not None


def _from_exported(folder: Path, names: list[str], listing: Listing, config: DataConfig) -> Source:
    """The images that Hugging Face's or Roboflow's tables in the folder list, split as their paths say."""
    parts, label, splits = {}, None, []
    for name in names:
        listed = table.read_listed(folder / name, config)
        columns, its_label = table.with_label(listed.columns, listed.image_column, config)
        parts[folder / name], label = replace(listed, columns=columns), label or its_label
        splits += [_split_in(f"{Path(name).parent}/{image}" if listing.images else name) for image in listed.names]
    listed = table.joined(folder, parts)
    columns = listed.columns.with_remark(f"listed in {some(names)}")
    if all(splits) and "train" in splits and len(set(splits)) > 1 and not columns.first_of("split"):
        columns = columns.with_column("split", splits)
    unlisted = sorted(set(listing.images).difference(listed.names))
    source = table.as_source(replace(listed, columns=columns), label, config)
    return replace(source, left_out={"not in a table": unlisted} if unlisted else {})


def _split_in(path: str) -> str | None:
    """The split that a path's folders name, or a shard's name such as `test-00000-of-00002.parquet`."""
    named = (split_named(part) for part in re.sub(r"(-\d+.*)?\.(parquet|pq)$", "/", path).split("/")[:-1])
    return next((SPLITS[split] for split in named if split is not None), None)


def _from_layout(folder: Path, listing: Listing, config: DataConfig) -> Source:
    """The images with the classes and splits that their folders name. Those beside the classes have no label."""
    # The images of each split, or else all under "", with the start of their paths that comes before a class.
    start, names = _descend("", listing.images, listing)
    parts = {"": (start, names)}
    if _is_split(folder, subfolders := _subfolders(start, names)):
        _leave_out(subfolders.pop("", []), listing)
        parts = {split: _unwrap(f"{start}{split}/", members) for split, members in subfolders.items()}
    classes = {split: _subfolders(*part) for split, part in parts.items()}
    every_class = {name for members in classes.values() for name in members} - {""}
    rows = []
    for split, members in classes.items():
        if len(every_class) > 1 and members.keys() != {""} and config.unlabelled is not None:
            _leave_out(members.pop("", []), listing)
        if members.keys() != {""}:
            _check_for_lost_classes(folder, parts[split][0], every_class, listing)
        rows += [(name, readable(label), split) for label, files in members.items() for name in files]
    names, labels, splits = map(list, zip(*rows, strict=True))
    values = {"label": np.array(labels)} if len(every_class) > 1 else {}
    if "" not in parts:
        values["split"] = np.array(splits)
    columns = Columns(str(folder), np.arange(len(names)), values)
    return Source(
        FileImages([f"{folder}/{name}" for name in names]),
        columns,
        names=list(map(readable, names)),
        user_rows=np.argsort(sorted(range(len(names)), key=lambda index: names[index].split("/"))),
        label=columns.first_of("label"),
        split=columns.first_of("split"),
        left_out=listing.left_out,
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
    for path in (folder / start).iterdir():
        if is_stray(path.name) or path.name in filled or path.is_file():
            continue
        files = [name for name in unread.get(path.name, []) if not NOTES.fullmatch(Path(name).name.lower())]
        if files or isinstance(class_name(path.name), int) or not path.exists():
            only = f", only {some(files)}" if files else ""
            raise InputError(f"the class folder {path} has no images that relvae reads{only}. Fill or remove it.")
        if path.name not in unread:
            listing.leave_out(start + path.name, "a folder without images")
