"""The stored datasets whose splits a launch keeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from relvae.config import RunConfig

if TYPE_CHECKING:
    from relvae.ingest.loading import StoredData


class StoredDataset(NamedTuple):
    """The folder of a dataset that a sweep has stored, with the config of a cell that trained on it."""

    config: RunConfig
    folder: Path


class KeptData(NamedTuple):
    """A sweep's own stored datasets, or those of the round that it starts from.

    Attributes:
        use_rows, advice: As in `StoredData`.
    """

    datasets: Sequence[StoredDataset] = ()
    is_own: bool = False
    use_rows: bool = False
    advice: str = ""

    def for_config(self, config: RunConfig) -> "StoredData | None":
        """The one that a config goes on from, if any."""
        from relvae.data import storage
        from relvae.ingest.loading import StoredData

        at_same_place = [stored for stored in self.datasets if stored.config.names_same_data(config)]
        is_only_data = all(stored.config.names_same_data(self.datasets[0].config) for stored in self.datasets)
        candidates = at_same_place or (self.datasets if is_only_data else [])  # The only one may well have moved.

        split_alike = [stored for stored in candidates if stored.config.splits_like(config)]
        if split_alike or self.is_own:  # A sweep's new cell may ask for another split.
            candidates = split_alike
        folders = list(dict.fromkeys(stored.folder for stored in candidates))
        if not folders:
            return None
        exact = [folder for folder in folders if storage.request_in(folder) == config.request()]
        return StoredData((exact or folders)[0], self.is_own, self.use_rows, self.advice)
