"""Rounds of labelling: a sweep on changed data that starts from an earlier sweep's winners, and keeps its split."""

import itertools
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from relvae.data.file_names import SPLIT_LIST
from relvae.errors import InputError, notice
from relvae.parsing.documents import FieldError
from sweeps.record import datasets, migration
from sweeps.record.journal import Record
from sweeps.record.manifest import FILE, Manifest, find_sweep
from sweeps.results.standings import standings
from sweeps.spec.kept_data import KeptData, StoredDataset
from sweeps.spec.spec import Spec


class Earlier(NamedTuple):
    """What a sweep takes from its earlier rounds.

    Attributes:
        names: Those sweeps, oldest first.
        winners: The last one's winning values by cell, the champion's first.
        data: The stored datasets whose splits it keeps: its own, or else those of the last round.
    """

    names: list[str]
    winners: dict[str, dict[str, Any]]
    data: KeptData


class DataChanged(InputError):
    """A sweep's data is no longer what it was. `options` turn its command into that of the next round."""

    def __init__(self, folder: Path, how: str) -> None:
        self.options = _next_round(folder)
        super().__init__(
            f"the data of the sweep '{folder.name}' has changed: {how}. New trials could not be ranked with its own. "
            f"`relvae resume {folder.name}` goes on with the data that it has stored. "
            f"To go on from its winners and on its test images, start the next round with {shlex.join(self.options)}"
        )


def earlier_rounds(spec: Spec, root: Path, stored: Manifest | None, use_rows: bool) -> Earlier:
    """What `start_from` names. A sweep that has begun has its own copy, so its earlier rounds may be deleted.

    With `use_rows`, such a sweep goes on with the rows that it has stored, whatever the files now say.
    """
    name = spec.start_from if isinstance(spec.start_from, str) else None
    if stored:
        if name and [name] != stored.earlier_rounds[-1:]:
            raise FieldError(("start_from",), f"'{spec.name}' has begun without it. Name a new sweep: --set name=NEW.")
        folder = root / spec.name
        advice = f"start the next round with {shlex.join(_next_round(folder))}"
        own = KeptData(_stored_datasets(folder, stored), is_own=True, use_rows=use_rows, advice=advice)
        return Earlier(stored.earlier_rounds, stored.earlier_winners, own)
    if name is None:
        return Earlier([], {}, KeptData())
    try:
        record = Record.read(find_sweep(root, name))
    except InputError as error:
        raise FieldError(("start_from",), str(error)) from error
    winners = {
        result.cell.name: {field: result.winner.config[field] for field in spec.search}
        for result in standings(record).results
        if result.winner
    }
    kept = _stored_datasets(record.folder, record.manifest)
    if not kept and not all(cell.config.has_built_in_data for cell in record.manifest.cells):
        notice(f"{record.folder} has no list of its splits, so this round has test images of its own.")
    return Earlier([*record.manifest.earlier_rounds, name], winners, KeptData(kept))


def _stored_datasets(folder: Path, manifest: Manifest) -> list[StoredDataset]:
    """A sweep's datasets whose splits are known."""
    stored = []
    for cell in manifest.cells:
        for data_hash in manifest.data_hashes[cell.name]:
            place = datasets.data_folder(folder, data_hash)
            is_known = (place / SPLIT_LIST).exists() or migration.was_split_by_position(folder / FILE)
            if is_known and not cell.config.has_built_in_data:
                stored.append(StoredDataset(cell.config, place))
    return stored


def _next_round(folder: Path) -> list[str]:
    """The options that turn a sweep's command into that of its next round."""
    stem = re.sub(r"-\d{1,2}$", "", folder.name)[:70]
    names = (f"{stem}-{number}" for number in itertools.count(2))
    name = next(name for name in names if not folder.with_name(name).exists())
    return ["--set", f"name={name}", "--set", f"start_from={folder.name}"]
