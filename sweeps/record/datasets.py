"""What a sweep's folder keeps of each of its datasets: the prepared dataset, and what the report shows."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.data.file_names import SWEEP_DATA
from relvae.runs import folders
from sweeps.record.manifest import Manifest

if TYPE_CHECKING:
    from relvae.data.datasets import Dataset

FOLDER = SWEEP_DATA
PREVIEW = "preview.json"


def describe(folder: Path, dataset: "Dataset") -> None:
    """Store the dataset in the sweep's folder."""
    from relvae.data import summary

    samples = [(name, base64.b64encode(png).decode()) for name, png in summary.samples(dataset)]
    preview = folders.json_bytes({"summary": summary.summary(dataset), "samples": samples})
    folders.write(data_folder(folder, dataset.hash), summary.files(dataset) | {PREVIEW: preview})


def data_folder(folder: Path, data_hash: str) -> Path:
    """Where a dataset is, once a launch has described it."""
    return folder / FOLDER / data_hash


def data_files(folder: Path, data_hash: str) -> dict[str, bytes]:
    """What there is of a stored dataset, as a run folder holds it."""
    paths = [data_folder(folder, data_hash) / name for name in folders.DATA_FILES]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def changes(folder: Path, data_hash: str, dataset: "Dataset") -> str:
    """How `dataset` differs from the stored one with this hash, in words."""
    from relvae.data import storage
    from relvae.data.changes import compare

    stored = storage.read(data_folder(folder, data_hash))
    return str(compare(stored, dataset.prepared)) if stored and dataset.prepared else "its hash differs"


def previews(folder: Path, manifest: Manifest) -> list[dict[str, Any]]:
    """The summary and the sample images of each dataset that a launch has described."""
    hashes = dict.fromkeys(digest for of_a_cell in manifest.data_hashes.values() for digest in of_a_cell)
    paths = [data_folder(folder, digest) / PREVIEW for digest in hashes]
    return [folders.read_json(path) for path in paths if path.exists()]
