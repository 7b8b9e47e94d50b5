"""A stored run that a new one goes on from, and what the new one keeps of it."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from relvae import migration
from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.data.file_names import SWEEP_DATA
from relvae.ingest.loading import StoredData
from relvae.parsing.documents import Document
from relvae.runs import folders


@dataclass(frozen=True)
class EarlierRun:
    """The run whose config a request starts from.

    Attributes:
        assigned: The fields that the request sets anew, as with `--set`.
    """

    folder: Path
    assigned: set[str]

    @classmethod
    def of(cls, document: Document) -> "EarlierRun | None":
        """None unless the document is the config in a run's folder."""
        path = document.path
        if path is None or path.name != folders.CONFIG:
            return None
        if not (path.with_name(folders.INFO).exists() or path.with_name(folders.SPLITS).exists()):
            return None
        assigned = {str(keys[0]) for keys, origin in document.origins.items() if origin in document.assigned}
        return cls(path.parent, assigned)

    @cached_property
    def _config(self) -> RunConfig:
        return parse_config(read_document(self.folder / folders.CONFIG))

    @cached_property
    def _info(self) -> dict[str, Any] | None:
        """Its run.json. A sweep's trial that did not finish has none."""
        return folders.read_info(self.folder) if (self.folder / folders.INFO).exists() else None

    @property
    def data_hash(self) -> str | None:
        return self._info["environment"]["data_hash"] if self._info else None

    def data(self, config: RunConfig, use_rows: bool = True) -> StoredData | None:
        """Its data, unless the config asks for another split. Setting any field of the data has it read again."""
        places = [self.folder]
        if self.data_hash and len(self.folder.resolve().parents) > 2:
            # A sweep's trial lies in trials/CELL/N, and shares the sweep's copy of the data.
            places.append(self.folder.resolve().parents[2] / SWEEP_DATA / self.data_hash)
        stored = [place for place in places if any((place / name).exists() for name in folders.DATA_FILES)]
        needs_none = self._info is not None and migration.was_split_by_position(self._info["stored_format"])
        if not (config.splits_like(self._config) and (stored or needs_none)):
            return None
        advice = f"train with --set {shlex.quote(config.dataset_assignment)}"
        repeats = use_rows and self.assigned.isdisjoint(config.request())
        return StoredData((stored or places)[0], is_continued=repeats, use_rows=repeats, advice=advice)

    def mode(self, config: RunConfig) -> str | None:
        """How it was trained, which stands unless the config now asks for another way."""
        if self._info and config.compile == self._config.compile:
            return self._info["environment"].get("compile")
        return None

    def fitted_fields(self, config: RunConfig) -> set[str]:
        """The fields whose values followed its data, and that the user has not changed since."""
        fitted = self._info["fitted"] if self._info else {}
        now = config.plain()
        return {field for field, value in fitted.items() if field not in self.assigned and now[field] == value}
