"""From unread images to their features: those that the cache lacks are streamed through the backbone."""

import hashlib
import io
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import islice
from typing import Protocol, TypeVar

import joblib
import numpy as np
import torch
from PIL import Image

from relvae.backbones.backbone import Backbone, batch_size
from relvae.backbones.cache import Entry, FeatureCache
from relvae.engine.hardware import arithmetic, choose_device
from relvae.errors import InputError
from relvae.progress import SILENT, Progress
from relvae.reading import pixels
from relvae.reading.images import Images
from relvae.reading.pixels import Scale

IMAGES_A_WRITE = 64
THUMBNAIL_SIZE = (96, 96)

Reader = Callable[[], np.ndarray]  # Decodes one image.
Item = TypeVar("Item")
Result = TypeVar("Result")


class Computer(Protocol):
    """Where features are computed: on this machine, or on a cluster."""

    def __call__(self, backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
        """Each image's features, in order. The readers give resized images, and may be called from threads."""


@dataclass(frozen=True)
class Extracted:
    """The features of some images.

    Attributes:
        features: float32 (images, width).
        keys: Hashes of each image's content and the backbone. Unlike features, they are the same on every machine.
        fingerprints: Hashes of each image's pixels.
    """

    features: np.ndarray
    keys: list[bytes]
    fingerprints: list[bytes]
    cache: FeatureCache

    def thumbnails(self, places: Iterable[int]) -> dict[int, np.ndarray]:
        """Small pictures (3, H, W) of these images, by place. Without a usable cache there are none."""
        keys = {int(place): self.keys[place] for place in places}
        entries = dict(self.cache.get(keys.values()))
        files = {place: io.BytesIO(entries[key].thumbnail) for place, key in keys.items() if key in entries}
        return {place: np.array(Image.open(file)).transpose(2, 0, 1) for place, file in files.items()}


@dataclass(frozen=True)
class OnThisMachine:
    """Computes on a GPU, fed by all cores, or else one image on each core."""

    device: torch.device | None = None
    cores: int | None = None

    def __call__(self, backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
        device, cores = self.device or choose_device(), self.cores or joblib.cpu_count()
        with arithmetic(threads=1):
            try:
                backbone.to(device)
                if device.type == "cpu":
                    yield from in_threads(lambda read: backbone.features([read()], device)[0], readers, cores)
                else:
                    for batch in batched(in_threads(operator.call, readers, cores), batch_size(device)):
                        yield from backbone.features(batch, device)
            finally:
                backbone.cpu()


HERE = OnThisMachine()


def extract(
    backbone: Backbone,
    images: Images,
    rows: np.ndarray,
    scale: Scale,
    progress: Progress = SILENT,
    compute: Computer = HERE,
    digests: Sequence[bytes] | None = None,
) -> Extracted:
    """The features of `images` at `rows`, whose `digests` the caller may have. Few images are in memory at a time."""
    recipe = repr((backbone.identity, astuple(replace(scale, black=float(scale.black), white=float(scale.white)))))
    keys = [hashlib.sha256(recipe.encode() + digest).digest() for digest in digests or images.digests(rows, progress)]
    missing: dict[bytes, list[int]] = {}  # Copies of an image share a key.
    for place, key in enumerate(keys):
        missing.setdefault(key, []).append(place)
    cache = FeatureCache(backbone.identity)
    extracted = Extracted(np.empty((len(rows), backbone.width), np.float32), keys, [b""] * len(rows), cache)

    def fill(entries: Iterable[tuple[bytes, Entry]]) -> None:
        for key, entry in entries:
            for place in missing.pop(key):
                extracted.features[place], extracted.fingerprints[place] = entry.features, entry.fingerprint

    fill(cache.get(list(missing)))
    if missing:
        firsts = [places[0] for places in missing.values()]
        progress.say(f"Computing the features of {len(firsts):,} images. They are kept for later runs.")
        readers = ((keys[firsts[index]], read) for index, read in images.readers(rows[firsts], scale))
        with progress.counting("computing features", len(firsts)) as done:
            for batch in batched(_new_entries(backbone, readers, compute), IMAGES_A_WRITE):
                cache.put(dict(batch))
                fill(batch)
                done(len(firsts) - len(missing))
    return extracted


def _new_entries(
    backbone: Backbone, readers: Iterator[tuple[bytes, Reader]], compute: Computer
) -> Iterator[tuple[bytes, Entry]]:
    started: deque[bytes] = deque()
    described: dict[bytes, tuple[bytes, bytes]] = {}

    def prepare(key: bytes, read: Reader) -> np.ndarray:
        resized = backbone.info.resize(image := read())
        described[key] = pixels.fingerprint(image), _thumbnail(resized)
        return resized

    def preparations() -> Iterator[Reader]:
        for key, read in readers:
            started.append(key)
            yield partial(prepare, key, read)

    for features in compute(backbone, preparations()):
        if not np.isfinite(features).all():
            raise InputError("the backbone gave a feature that is NaN or infinite. Mend it, or choose another.")
        key = started.popleft()
        yield key, Entry(features, *described.pop(key))


def _thumbnail(image: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(image).resize(THUMBNAIL_SIZE).save(file, "JPEG", quality=90)
    return file.getvalue()


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """As `map`. Unlike an executor's, it takes only a few items ahead of its results."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def batched(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    while batch := list(islice(items, size)):
        yield batch
