"""A folder as a source: of images, of a folder for each class, or of train, val and test folders that hold either."""

from pathlib import Path

import numpy as np

from relvae.config.classes import class_name
from relvae.errors import InputError, notice
from relvae.reading import tables
from relvae.reading.columns import Columns
from relvae.reading.files import FileImages, Listing, is_stray, list_images, warn_of_dangling_links
from relvae.reading.names import readable
from relvae.reading.sources.source import Source
from relvae.reading.split_names import FILLER, TRAIN, split_named

OUTSIDE = "outside the folders of the classes or splits"


def from_folder(folder: Path) -> Source:
    listing = list_images(folder)
    warn_of_dangling_links(listing)
    if not listing.images:
        raise InputError(f"{folder} has no images that Pillow reads.")
    # The images of each split, or else all under "", with the start of their paths that comes before a class.
    start, names = _descend("", listing.images, listing)
    parts = {"": (start, names)}
    if _is_split(folder, subfolders := _subfolders(start, names)):
        _leave_out(subfolders.pop("", []), listing)
        parts = {split: _unwrap(f"{start}{split}/", own) for split, own in subfolders.items()}
    classes = {split: _subfolders(*part) for split, part in parts.items()}
    every_class = {name for own in classes.values() for name in own} - {""}
    rows = []
    for split, own in classes.items():
        if len(every_class) > 1 and own.keys() != {""}:
            _leave_out(own.pop("", []), listing)
            _check_for_empty_classes(folder / parts[split][0], every_class)
        rows += [(name, readable(label), split) for label, members in own.items() for name in members]
    names, labels, splits = map(list, zip(*rows, strict=True))
    values = {"label": np.array(labels)} if len(every_class) > 1 else {}
    if not values and (
        found := [name for own in listing.left_out.values() for name in own if tables.is_table(Path(name))]
    ):
        notice(f"the images have no class folders, so none is labelled. Is {folder / found[0]} the `dataset`?")
    if "" not in parts:
        values["split"] = np.array(splits)
    columns = Columns(str(folder), np.arange(len(names)), values)
    return Source(
        FileImages([f"{folder}/{name}" for name in names]),
        columns,
        names=list(map(readable, names)),
        label=columns.first_of("label"),
        split=columns.first_of("split"),
        left_out=listing.left_out,
    )


def _subfolders(start: str, names: list[str]) -> dict[str, list[str]]:
    """The images by the folder that follows `start` in their paths. Those in none are under ""."""
    found: dict[str, list[str]] = {}
    for name in names:
        first, slash, _ = name.removeprefix(start).partition("/")
        found.setdefault(first if slash else "", []).append(name)
    return found


def _leave_out(names: list[str], listing: Listing) -> None:
    for name in names:
        listing.leave_out(name, OUTSIDE)
    if 2 * len(names) > len(listing.images):
        notice(f"most of the images are {OUTSIDE}, and are left out. A table can list them all.")


def _descend(start: str, names: list[str], listing: Listing) -> tuple[str, list[str]]:
    """Into a lone folder such as `images/`, as long as it has more images than lie beside it."""
    subfolders = _subfolders(start, names)
    beside = subfolders.pop("", [])
    if len(subfolders) != 1 or 2 * len(beside) >= len(names):
        return start, names
    _leave_out(beside, listing)
    subfolder, inside = subfolders.popitem()
    return _descend(f"{start}{subfolder}/", inside, listing)


def _unwrap(start: str, names: list[str]) -> tuple[str, list[str]]:
    """A split's lone folder may be its only class, so only one such as `train/train/` or `train/images/` is entered."""
    first, *others = _subfolders(start, names)
    if not others and (split_named(first) is not None or first.lower() in FILLER):
        return _unwrap(f"{start}{first}/", names)
    return start, names


def _is_split(folder: Path, subfolders: dict[str, list[str]]) -> bool:
    """One folder named `train` among others is a class, as it is among `bus` and `tram`."""
    kinds = {split_named(name) for name in subfolders if name}
    if TRAIN not in kinds or len(kinds - {None}) < 2:
        return False
    if others := [name for name in subfolders if name and split_named(name) is None]:
        raise InputError(f"{folder} has split folders, and also {readable(others[0])}. Move that into one, or away.")
    return True


def _check_for_empty_classes(folder: Path, filled: set[str]) -> None:
    """Dropping a class unasked would change which class succeeds which."""
    for path in folder.iterdir():
        is_numbered = not is_stray(path.name) and isinstance(class_name(path.name), int)
        if is_numbered and path.name not in filled and (path.is_dir() or not path.exists()):
            raise InputError(f"the class folder {path} has no images that Pillow reads. Fill or remove it.")
