"""`sweep.json`: what a sweep is, and which changes to it keep its trials comparable."""

import uuid
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from relvae import atomic
from relvae.config.places import PLACE_FIELDS
from relvae.config.run import DATA_FIELDS
from relvae.errors import InputError, suggest
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Strict
from relvae.runs import folders
from sweeps.record.migration import FORMAT, upgrade_manifest
from sweeps.spec.cells import Cell, with_unique_name
from sweeps.spec.spec import Spec
from sweeps.spec.written import check_name

FILE = "sweep.json"


class ScoredSample(Strict):
    """The test images that a cell's objective is measured on, and how many groups they come from, if any.

    There are no images if the data has no test set, or the objective is the user's own.
    """

    images: int
    groups: int | None = None


class Edit(Strict):
    """An edit to the user's `modules` that they accepted as harmless, at the start of `launch`, after so many runs."""

    modules: list[str]
    launch: int
    runs_before: int


class Manifest(Strict):
    """What a sweep is, as of its last launch.

    Attributes:
        copy_of: The id of the sweep that it was copied from, if the two share an MLflow store.
        saved_arrays: Whether relvae saved arrays that were passed in, in the sweep's folder.
        preset: The content that its preset had when it began, if it has one.
        storage, tracking_uri: None for the defaults, which move with the root.
        storage_folder: The sweep's own folder in `storage`.
        earlier_rounds: The sweeps that it starts from, oldest first, and `earlier_winners` the last one's values.
        training_labels: Each cell's labelled training images, and its judged training pairs.
        closed: Why it can take no more trials, if that is so.
        trials_in_time: Each cell's budget in the last launch, if `time_limit` cut it short.
        warnings: Those that the last launch gave while it read the data and checked the spec.
    """

    format: int = FORMAT
    id: str
    copy_of: str | None = None
    launch: int = 1
    spec: Spec
    cells: list[Cell]
    data_hashes: dict[str, list[str]]
    saved_arrays: bool = False
    preset: dict[str, Any] | None = None
    storage: str | None = None
    storage_folder: str = ""
    tracking_uri: str | None = None
    include: list[str]
    code_hashes: dict[str, str] = Field(default_factory=dict)
    edits: list[Edit] = Field(default_factory=list)
    test_samples: dict[str, ScoredSample] = Field(default_factory=dict)
    training_labels: dict[str, int] = Field(default_factory=dict)
    earlier_rounds: list[str] = Field(default_factory=list)
    earlier_winners: dict[str, dict[str, Any]] = Field(default_factory=dict)
    closed: str | None = None
    trials_in_time: int | None = None
    warnings: list[str] = Field(default_factory=list)

    def budget(self, cell: Cell) -> int:
        return min(cell.budget(self.spec), self.trials_in_time or self.spec.trials)

    def write(self, folder: Path) -> None:
        atomic.write(folder / FILE, folders.json_bytes(self.plain()))


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def sweep_names(root: Path) -> list[str]:
    return sorted(path.parent.name for path in root.glob(f"*/{FILE}"))


def find_sweep(root: Path, name: str) -> Path:
    folder = root / check_name(name)
    if not (folder / FILE).is_file():
        others = sweep_names(root)
        fix = suggest(name, others) if others else "give the right --root, or start one with `relvae sweep`."
        raise InputError(f"there is no sweep '{name}' in {root}: {fix}")
    return folder


def read_manifest(folder: Path) -> Manifest:
    data = folders.read_json(folder / FILE)
    try:
        return Manifest.parse(upgrade_manifest(data, folder))
    except (FieldError, KeyError, TypeError) as error:
        raise InputError(f"{folder / FILE} is damaged: {error}. Restore it from a copy.") from error


class Difference(NamedTuple):
    """A field or an option that a launch has changed, and how, in words."""

    key: str
    how: str


def _changed(key: str, before: object, now: object) -> Difference:
    return Difference(key, f"was {before}, now {now}")


class Incomparable(InputError):
    """A launch's spec differs from the stored one in what decides results. `keys` are the fields that differ."""

    def __init__(self, name: str, differences: list[Difference]) -> None:
        lines = "\n  ".join(f"{key}: {how}" for key, how in dict.fromkeys(differences))
        super().__init__(
            f"the sweep '{name}' exists, and this change would make its trials incomparable:\n  {lines}\n"
            "Undo it to resume, or start another sweep with --set name=NEW."
        )
        self.keys = [difference.key for difference in differences]


def _comparable(manifest: Manifest, cell: Cell) -> dict[str, Any]:
    """All that decides a cell's results. The data's hash stands for the dataset, which may move but not change."""
    identity = cell.identity() | dict.fromkeys(PLACE_FIELDS) | {"dataset": manifest.data_hashes[cell.name]}
    spec = manifest.spec.plain() | {"direction": "maximise" if manifest.spec.objective.maximise else "minimise"}
    return identity | {key: spec[key] for key in ("objective", "direction", "sampler", "asha")}


def _differences(cell: Cell, before: dict[str, Any], now: dict[str, Any]) -> list[Difference]:
    changed = {key for key in before.keys() | now.keys() if before.get(key) != now.get(key)}
    fewer, more = sorted((set(before["dataset"]), set(now["dataset"])), key=len)
    if cell.search.keys() & DATA_FIELDS and fewer <= more:
        changed.discard("dataset")  # Each choice is a dataset, and choices may come or go.
    return [_changed(key, before.get(key), now.get(key)) for key in sorted(changed)]


def continued(old: Manifest, new: Manifest, confirmed: bool) -> Manifest:
    """`new` as the next launch of `old`, or a refusal that shows what differs."""
    new_cells = {cell.name: cell for cell in new.cells}
    unmatched = {cell.name: _comparable(new, cell) for cell in new.cells}
    cells = []
    differences = []
    new_names = {}  # What each cell is called in `new`.
    for cell in old.cells:
        before = _comparable(old, cell)
        match = next((name for name, now in unmatched.items() if not _differences(cell, before, now)), None)
        if match:
            del unmatched[match]
            cells.append(new_cells[match].model_copy(update={"name": cell.name, "slug": cell.slug}))
            new_names[cell.name] = match
        elif cell.name in unmatched:
            differences += _differences(cell, before, unmatched[cell.name])
        else:
            differences.append(Difference("cells", f"{cell.name} is no longer among them"))
    if confirmed and old.spec.confirm != new.spec.confirm:
        differences.append(_changed("confirm", old.spec.confirm, new.spec.confirm))
    if new.storage and new.storage != old.storage:
        differences.append(_changed("--storage", old.storage or "the sweep folder", new.storage))
    if differences:
        raise Incomparable(new.spec.name, differences)
    for name in unmatched:
        cells.append(with_unique_name(new_cells[name], cells))
        new_names[cells[-1].name] = name
    kept = {"id": old.id, "copy_of": old.copy_of, "launch": old.launch + 1}
    kept |= {"storage": old.storage, "storage_folder": old.storage_folder}
    by_cell = {
        field: {name: getattr(new, field)[other] for name, other in new_names.items()}
        for field in ("data_hashes", "test_samples", "training_labels")
    }
    return new.model_copy(update=kept | by_cell | {"cells": cells})
