"""The datasets of a sweep's cells."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from relvae.backbones.extraction import Computing
from relvae.config import RunConfig
from relvae.data.datasets import DataKey, Dataset
from relvae.data.summary import summary
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import Arrays
from relvae.progress import Progress
from relvae.runs import defaults
from relvae.runs.source_models import SourceFinder
from sweeps.spec.kept_data import KeptData


class Loading(NamedTuple):
    """How a sweep's data is to be loaded.

    Attributes:
        arrays: Those that were passed in.
        kept: The stored datasets whose splits are kept.
        computer: Says where a backbone's features are computed, given the user's modules.
        finder: Finds the trained models that runs start from. Without it, only run folders are found.
    """

    arrays: Arrays
    kept: KeptData
    computer: Callable[[Mapping[str, Path]], Computing] | None = None
    finder: SourceFinder | None = None


class Datasets:
    """A sweep's datasets, each loaded once. Those that differ only in their label budget share their images.

    Cells on the same images take the `folds` of the first. Pixels and features have other defaults, and would
    otherwise be ranked by other images.
    """

    def __init__(self, loading: Loading, progress: Progress, say: Callable[[str], None]) -> None:
        self.loading = loading
        self._say = say
        self.progress = progress
        self._compute: Computing | None = None
        self._by_key: dict[DataKey, Dataset] = {}
        self._whole: dict[DataKey, Dataset] = {}
        self._folds: dict[str, dict[str, Any]] = {}  # What the first load of some images settled.

    def of(self, config: RunConfig) -> Dataset:
        if config.data_key not in self._by_key:
            whole = config.replace({"label_budget": None})
            if whole.data_key not in self._whole:
                _remember(self._whole, whole, self._load(whole))
            dataset = self._whole[whole.data_key].with_label_budget(config.label_budget)
            _remember(self._by_key, config, dataset)
            self._say(summary(dataset))
        return self._by_key[config.data_key]

    def compute_features_with(self, compute: Computing | None) -> None:
        """The datasets that have a backbone's features are forgotten, and loaded again when they are asked for."""
        self._compute = compute
        self._by_key = {key: dataset for key, dataset in self._by_key.items() if not dataset.backbone}
        self._whole = {key: dataset for key, dataset in self._whole.items() if not dataset.backbone}

    def _load(self, config: RunConfig) -> Dataset:
        images = repr(config.request() | {"features": None})
        settled = config.replace(self._folds.get(images, {}))
        earlier = self.loading.kept.for_config(settled)
        dataset = load_dataset(settled, self.loading.arrays, self.progress, earlier, self._compute)
        self._folds.setdefault(images, defaults.of_the_split(config, dataset))
        return dataset


def _remember(datasets: dict[DataKey, Dataset], config: RunConfig, dataset: Dataset) -> None:
    """Keep a dataset for the config that loaded it, and for that config once its `folds` are settled."""
    settled = config.replace(defaults.of_the_split(config, dataset))
    datasets[config.data_key] = datasets[settled.data_key] = dataset
