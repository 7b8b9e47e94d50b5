"""What a sweep's folder keeps of each of its datasets: the list of splits, and what the report shows."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.config import RunConfig
from relvae.runs import folders
from sweeps.record.manifest import Manifest
from sweeps.record.trial import Trial

if TYPE_CHECKING:
    from relvae.data.datasets import Dataset

FOLDER, PREVIEW = "data", "preview.json"


def describe(folder: Path, dataset: "Dataset", config: RunConfig) -> None:
    from relvae.data import summary

    samples = [(name, base64.b64encode(png).decode()) for name, png in summary.samples(dataset)]
    preview = folders.json_bytes({"summary": summary.summary(dataset, config), "samples": samples})
    folders.write(folder / FOLDER / dataset.hash, {folders.SPLITS: summary.splits_csv(dataset), PREVIEW: preview})


def splits(folder: Path, trial: Trial) -> bytes | None:
    """The `splits.csv` of a trial's dataset, if a launch has written it."""
    path = folder / FOLDER / trial.environment.get("data_hash", "") / folders.SPLITS
    return path.read_bytes() if path.is_file() else None


def previews(folder: Path, manifest: Manifest) -> list[dict[str, Any]]:
    """The summary and the sample images of each dataset that a launch has described."""
    hashes = dict.fromkeys(digest for of_a_cell in manifest.data_hashes.values() for digest in of_a_cell)
    return [folders.read_json(path) for digest in hashes if (path := folder / FOLDER / digest / PREVIEW).exists()]
