"""What a sweep's folder keeps of each of its datasets: the list of splits, and what the report shows."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.config import RunConfig
from relvae.runs import folders
from sweeps.record.manifest import Manifest

if TYPE_CHECKING:
    from relvae.data.datasets import Dataset

FOLDER, PREVIEW = "data", "preview.json"


def describe(folder: Path, dataset: "Dataset", config: RunConfig) -> None:
    from relvae.data import summary

    samples = [(name, base64.b64encode(png).decode()) for name, png in summary.samples(dataset)]
    preview = folders.json_bytes({"summary": summary.summary(dataset, config), "samples": samples})
    folders.write(folder / FOLDER / dataset.hash, {folders.SPLITS: summary.splits_csv(dataset), PREVIEW: preview})


def splits_file(folder: Path, data_hash: str) -> Path:
    """Where a dataset's list of splits is, once a launch has described it."""
    return folder / FOLDER / data_hash / folders.SPLITS


def changes(folder: Path, data_hash: str, dataset: "Dataset") -> str:
    """How `dataset` differs from the stored one with this hash, in words."""
    from relvae.data.changes import describe_changes

    if not (splits := splits_file(folder, data_hash)).is_file():
        return "its hash differs"
    return describe_changes(splits, dataset, folders.read_json(splits.with_name(PREVIEW))["summary"])


def previews(folder: Path, manifest: Manifest) -> list[dict[str, Any]]:
    """The summary and the sample images of each dataset that a launch has described."""
    hashes = dict.fromkeys(digest for of_a_cell in manifest.data_hashes.values() for digest in of_a_cell)
    return [folders.read_json(path) for digest in hashes if (path := folder / FOLDER / digest / PREVIEW).exists()]
