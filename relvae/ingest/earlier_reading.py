"""The data of a run or a sweep from before format 4, which stored no rows. Its files are read as they were then."""

from dataclasses import replace
from pathlib import Path

from relvae.config.classes import class_key, class_name
from relvae.config.data import DataConfig
from relvae.ingest.annotations import Annotations
from relvae.ingest.sources.folder import FOLDER_COLUMN
from relvae.ingest.sources.npz import SPLIT
from relvae.ingest.sources.source import Source
from relvae.ingest.stored_split import read_split_list


def config_as_then(config: DataConfig, folder: Path) -> DataConfig:
    """The config, with what its splits.csv shows stated, so that today's readers neither guess nor ask otherwise."""
    lines = read_split_list(folder) or []
    stated: dict[str, object] = {}
    if config.group is None and not any(line.get("group") for line in lines):
        stated["group"] = False

    labelled = [line for line in lines if line.get("label")]
    are_folders = all(map(_lies_in_its_labels_folder, labelled))
    if config.label is None and Path(config.dataset).is_dir() and are_folders and (labelled or not lines):
        stated["label"] = FOLDER_COLUMN
    return config.model_copy(update=stated)


def _lies_in_its_labels_folder(line: dict[str, str]) -> bool:
    folders = map(class_key, Path(line["image"]).parts)
    return class_key(line["label"]) in folders


def source_as_then(source: Source) -> Source:
    """In arrays, a column `split` was not used unless the config named it."""
    is_unnamed_column = source.names is None and not source.columns.by_hand and source.split != SPLIT
    return replace(source, split=None) if is_unnamed_column else source


def annotations_as_then(annotations: Annotations) -> Annotations:
    """Every class was a whole number or else text. The dataset's hash holds their names."""
    names = tuple(map(class_name, annotations.classes.names))
    return replace(annotations, classes=annotations.classes._replace(names=names))
