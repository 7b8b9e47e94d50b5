"""Rounds of labelling: a sweep on changed data that starts from an earlier sweep's winners, and keeps its split."""

import itertools
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from relvae.config.data import DATASETS
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from sweeps.record import datasets
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest, find_sweep
from sweeps.results.standings import standings
from sweeps.spec.spec import Spec


class Earlier(NamedTuple):
    """What a sweep takes from its earlier rounds.

    Attributes:
        names: Those sweeps, oldest first.
        winners: The last one's winning values by cell, the champion's first.
        splits: The splits.csv to keep, for each value of `dataset`.
    """

    names: list[str]
    winners: dict[str, dict[str, Any]]
    splits: dict[str, Path]


class DataChanged(InputError):
    """A sweep's data is no longer what it was. `options` turn its command into that of the next round."""

    def __init__(self, folder: Path, how: str) -> None:
        self.options = [word for assignment in _next_round(folder) for word in ("--set", assignment)]
        super().__init__(
            f"the data of the sweep '{folder.name}' has changed: {how}. New trials could not be ranked with its own. "
            f"To go on from its winners and on its test images, start the next round with {shlex.join(self.options)}"
        )


def earlier_rounds(spec: Spec, root: Path, stored: Manifest | None) -> Earlier:
    """What `start_from` names. A sweep that has begun has its own copy, so its earlier rounds may be deleted."""
    name = spec.start_from if isinstance(spec.start_from, str) else None
    if stored:
        if name and [name] != stored.earlier_rounds[-1:]:
            raise FieldError(("start_from",), f"'{spec.name}' has begun without it. Name a new sweep: --set name=NEW.")
        splits = _splits(root / spec.name, stored) if stored.earlier_rounds else {}
        return Earlier(stored.earlier_rounds, stored.earlier_winners, splits)
    if name is None:
        return Earlier([], {}, {})
    try:
        record = Record.read(find_sweep(root, name))
    except InputError as error:
        raise FieldError(("start_from",), str(error)) from error
    winners = {
        result.cell.name: {field: result.winner.config[field] for field in spec.search}
        for result in standings(record).results
        if result.winner
    }
    return Earlier([*record.manifest.earlier_rounds, name], winners, _splits(record.folder, record.manifest))


def _splits(folder: Path, manifest: Manifest) -> dict[str, Path]:
    cells = [cell for cell in manifest.cells if cell.config.dataset not in DATASETS]
    files = {cell.config.dataset: datasets.splits_file(folder, manifest.data_hashes[cell.name][0]) for cell in cells}
    if not all(path.is_file() for path in files.values()):
        notice(f"{folder} has no list of its splits, so this round has test images of its own.")
        return {}
    return files


def _next_round(folder: Path) -> list[str]:
    """The assignments that turn a sweep's command into that of its next round."""
    stem = re.sub(r"-\d{1,2}$", "", folder.name)[:70]
    names = (f"{stem}-{number}" for number in itertools.count(2))
    name = next(name for name in names if not folder.with_name(name).exists())
    return [f"name={name}", f"start_from={folder.name}"]
