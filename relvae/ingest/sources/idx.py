"""MNIST and its two look-alikes: found on disk in any usual layout, or downloaded once."""

import gzip
import hashlib
import http.client
import math
import os
import urllib.request
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from relvae import atomic
from relvae.errors import InputError
from relvae.progress import SILENT, Progress

TORCHVISION_NAMES = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "kmnist": "KMNIST"}
STALL_SECONDS = 20.0

# The three datasets use the same file names, so a flat folder's labels must show which one it holds.
FIRST_TRAINING_LABELS = {
    "mnist": [5, 0, 4, 1, 9],
    "fashion-mnist": [9, 0, 0, 3, 0],
    "kmnist": [8, 7, 0, 1, 4],
}


def load(name: str, progress: Progress = SILENT) -> list[np.ndarray]:
    """Training images and labels, then test images and labels."""
    import torchvision

    source = getattr(torchvision.datasets, TORCHVISION_NAMES[name])
    cache = platformdirs.user_cache_path("relvae") / "datasets"
    given = os.environ.get("RELVAE_DATA")
    root = Path(given).expanduser() if given else cache
    if given and not root.is_dir():
        raise InputError(f"RELVAE_DATA is {root}, which is not a folder. Create it, correct it or unset it.")
    layout = Path(source.__name__, "raw")
    for folder in (root / layout, root / source.__name__, root / name, root / "raw", root, cache / layout):
        files = [_find(folder, archive) for archive, _ in source.resources]
        if files[1] and folder in (root, root / "raw") and _holds_another(name, files[1]):
            continue
        if all(files):
            return [_read(file, md5) for file, (_, md5) in zip(files, source.resources, strict=True) if file]
    folder = (root if not given or os.access(root, os.W_OK) else cache) / layout
    try:
        download(source.mirrors, source.resources, folder, progress)
    except InputError as error:
        raise InputError(
            f"{name} is not in {root}, and {error} Put its four archives in a folder and set RELVAE_DATA "
            "to it, or use `dataset: digits`, which needs no download."
        ) from error
    return [_read(folder / archive, md5) for archive, md5 in source.resources]


def _find(folder: Path, archive: str) -> Path | None:
    unpacked = archive.removesuffix(".gz")
    names = (archive, unpacked, unpacked.replace("-idx", ".idx"))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _holds_another(name: str, labels: Path) -> bool:
    first = _read(labels)[:5].tolist()
    return any(first == known for other, known in FIRST_TRAINING_LABELS.items() if other != name)


def _read(path: Path, md5: str | None = None) -> np.ndarray:
    try:
        content = path.read_bytes()
        if content[:2] == b"\x1f\x8b":
            if md5 and _md5(content) != md5:
                raise ValueError("its checksum is not the published one")
            content = gzip.decompress(content)
        if content[:4] not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise ValueError("it has no IDX header")
        shape = np.frombuffer(content, ">u4", content[3], offset=4).tolist()
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
        if len(values) != math.prod(shape):
            raise ValueError(f"it holds {len(values):,} of {math.prod(shape):,} values")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is truncated or corrupt: {error}. Delete it or fetch it again.") from error
    return values.reshape(shape)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def download(mirrors: Sequence[str], resources: Sequence[tuple[str, str]], folder: Path, progress: Progress) -> None:
    """Fetches the archives, and writes those with the right checksum. torchvision's own download has no timeout."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for archive, md5 in resources:
            if not (folder / archive).exists():
                atomic.write(folder / archive, _fetch([mirror + archive for mirror in mirrors], md5, progress))


def _fetch(urls: Sequence[str], md5: str, progress: Progress) -> bytes:
    failures = []
    for url in urls:
        progress.say(f"Downloading {url}")
        try:
            with urllib.request.urlopen(url, timeout=STALL_SECONDS) as response:
                content = response.read()
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"{url}: {error}")
            continue
        if _md5(content) == md5:
            return content
        failures.append(f"{url}: wrong checksum")
    raise InputError(f"the download failed ({'; '.join(failures)}).")
