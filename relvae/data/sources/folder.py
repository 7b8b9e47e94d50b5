"""A folder as a source: of images, of a folder for each class, or of train, val and test folders that hold either."""

from collections import Counter
from pathlib import Path

import numpy as np

from relvae.config import class_name
from relvae.data import tables
from relvae.data.columns import Columns
from relvae.data.files import FileImages, Listing, is_stray, list_images, warn_of_dangling_links
from relvae.data.names import readable
from relvae.data.sources.source import Source
from relvae.data.splits import TRAIN, split_named
from relvae.errors import InputError, notice


def from_folder(folder: Path) -> Source:
    listing = list_images(folder)
    warn_of_dangling_links(listing)
    if not listing.images:
        raise InputError(f"{folder} has no images that Pillow reads.")
    rows = {name: name.split("/") for name in listing.images}
    top = _descend(rows)
    splits = dict.fromkeys(rows, "")
    if _is_split(folder, {parts[0] for parts in rows.values() if len(parts) > 1}):
        _keep_nested(rows, listing, "outside the splits' folders")
        splits = {name: parts.pop(0) for name, parts in rows.items()}
    classes = {split: set[str]() for split in splits.values()}
    for name, parts in rows.items():
        classes[splits[name]].update(parts[:-1][:1])
    for name in [name for name, parts in rows.items() if len(parts) == 1 and classes[splits[name]]]:
        listing.leave_out(name, "outside the classes' folders")
        del rows[name]
    every_class = set[str]().union(*classes.values())
    values = {}
    if len(every_class) > 1:
        values["label"] = np.array([readable(parts[0]) if len(parts) > 1 else "" for parts in rows.values()])
        for split in classes:
            _check_for_empty_classes(folder.joinpath(*top, split), every_class)
    elif found := [name for names in listing.left_out.values() for name in names if tables.is_table(Path(name))]:
        notice(f"the images have no class folders, so none is labelled. Is {folder / found[0]} the `dataset`?")
    if "" not in classes:
        values["split"] = np.array([splits[name] for name in rows])
    columns = Columns(str(folder), np.arange(len(rows)), values)
    return Source(
        FileImages([f"{folder}/{name}" for name in rows]),
        columns,
        names=[readable(name) for name in rows],
        label=columns.first_of("label"),
        split=columns.first_of("split"),
        left_out=listing.left_out,
    )


def _descend(rows: dict[str, list[str]]) -> list[str]:
    """Drops the leading folders that hold every image, such as `images/`, and returns them."""
    top = []
    while min(map(len, rows.values())) > 1 and len(firsts := {parts[0] for parts in rows.values()}) == 1:
        top.append(firsts.pop())
        for parts in rows.values():
            del parts[0]
    return top


def _is_split(folder: Path, subfolders: set[str]) -> bool:
    """One folder named `train` among others is a class, as it is among `bus` and `tram`."""
    kinds = Counter(map(split_named, subfolders))
    if TRAIN not in kinds or len(kinds.keys() - {None}) < 2:
        return False
    if others := sorted(name for name in subfolders if split_named(name) is None):
        raise InputError(f"{folder} has split folders, and also {readable(others[0])}. Move that into one, or away.")
    return True


def _keep_nested(rows: dict[str, list[str]], listing: Listing, reason: str) -> None:
    for name in [name for name, parts in rows.items() if len(parts) == 1]:
        listing.leave_out(name, reason)
        del rows[name]


def _check_for_empty_classes(folder: Path, filled: set[str]) -> None:
    """Dropping a class unasked would change which class succeeds which."""
    for path in folder.iterdir():
        is_numbered = not is_stray(path.name) and isinstance(class_name(path.name), int)
        if is_numbered and path.name not in filled and (path.is_dir() or not path.exists()):
            raise InputError(f"the class folder {path} has no images that Pillow reads. Fill or remove it.")
