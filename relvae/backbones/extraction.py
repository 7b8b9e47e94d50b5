"""From unread images to their features: those that the cache lacks are streamed through the backbone."""

import hashlib
import io
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Protocol, TypeVar

import joblib
import numpy as np
import torch
from PIL import Image, ImageOps

from relvae.backbones.backbone import Backbone, batch_size
from relvae.backbones.cache import Entry, FeatureCache
from relvae.engine.hardware import arithmetic, choose_device, has_bf16
from relvae.errors import InputError, notice
from relvae.images import copies, pixels
from relvae.images.base import Images, Reader
from relvae.images.pixels import Scale
from relvae.progress import SILENT, Progress

IMAGES_A_WRITE = 64
THUMBNAIL_SIDE = 96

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
        sketches: Bytes (images, k), from which `copies.near_copies` finds those that were saved again or resized.
    """

    features: np.ndarray
    keys: list[bytes]
    fingerprints: list[bytes]
    sketches: np.ndarray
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
        device = self.device or choose_device()
        cores = self.cores or joblib.cpu_count()
        if backbone.precision == "bf16" and not has_bf16(device):
            notice(
                "this machine has no bf16 instructions, so `backbone_precision: bf16` is several times slower than "
                "float32. Set it to float32, unless the run must repeat one that had it."
            )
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
                torch.cuda.empty_cache()  # A sweep's workers need the memory.


HERE = OnThisMachine()


class Postponed:
    """Computes nothing. Random features stand in for those that the cache lacks, so that a config can be checked."""

    was_needed = False

    def stand_ins(self, backbone: Backbone, keys: Sequence[bytes]) -> Iterator[tuple[bytes, Entry]]:
        self.was_needed = True
        random = np.random.default_rng(0)
        for key in keys:
            sketch = random.integers(256, size=copies.SKETCH_BYTES, dtype=np.uint8)
            yield key, Entry(random.standard_normal(backbone.width, np.float32), key, sketch, b"")


Computing = Computer | Postponed


def extract(
    backbone: Backbone,
    images: Images,
    rows: np.ndarray,
    scale: Scale,
    progress: Progress = SILENT,
    compute: Computing = HERE,
    digests: Sequence[bytes] | None = None,
) -> Extracted:
    """The features of `images` at `rows`, whose `digests` the caller may have. Few images are in memory at a time."""
    keys = _keys(backbone, scale, digests or images.digests(rows, progress))
    missing: dict[bytes, list[int]] = {}  # Copies of an image share a key.
    for place, key in enumerate(keys):
        missing.setdefault(key, []).append(place)
    cache = FeatureCache(backbone.identity, str(backbone.info.pattern_features))
    extracted = Extracted(
        features=np.empty((len(rows), backbone.width), np.float32),
        keys=keys,
        fingerprints=[b""] * len(rows),
        sketches=np.empty((len(rows), copies.SKETCH_BYTES), np.uint8),
        cache=cache,
    )

    def fill(entries: Iterable[tuple[bytes, Entry]]) -> None:
        for key, entry in entries:
            for place in missing.pop(key):
                extracted.features[place] = entry.features
                extracted.fingerprints[place] = entry.fingerprint
                extracted.sketches[place] = entry.sketch

    fill(cache.get(list(missing)))
    if not missing:
        return extracted
    if isinstance(compute, Postponed):
        fill(compute.stand_ins(backbone, list(missing)))
    else:
        firsts = [places[0] for places in missing.values()]
        progress.say(f"Computing the features of {len(firsts):,} images. They are kept for later runs.")
        unread = images.readers(rows[firsts], scale, backbone.info.least_side)
        readers = ((keys[firsts[index]], read) for index, read in unread)
        with images.naming_all_broken(progress), progress.counting("computing features", len(firsts)) as done:
            for batch in batched(_new_entries(backbone, readers, compute), IMAGES_A_WRITE):
                cache.put(dict(batch))
                fill(batch)
                done(len(firsts) - len(missing))
    return extracted


def _keys(backbone: Backbone, scale: Scale, digests: Sequence[bytes]) -> list[bytes]:
    """Each image's key. A dataset's hash is made of these, so a stored run depends on their staying as they are."""
    scaling = (float(scale.black), float(scale.white), scale.binary, scale.alpha, scale.ground, scale.trained_on)
    recipe = repr((backbone.identity, scaling)).encode()
    return [hashlib.sha256(recipe + digest).digest() for digest in digests]


def _new_entries(
    backbone: Backbone, readers: Iterator[tuple[bytes, Reader]], compute: Computer
) -> Iterator[tuple[bytes, Entry]]:
    started: deque[bytes] = deque()
    described: dict[bytes, tuple[bytes, np.ndarray, bytes]] = {}

    def prepare(key: bytes, read: Reader) -> np.ndarray:
        image = read()
        resized = backbone.info.resize(image)
        described[key] = pixels.fingerprint(image), copies.sketch(image), _thumbnail(resized, image.shape[1:])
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


def _thumbnail(resized: np.ndarray, original_size: Sequence[int]) -> bytes:
    """A JPEG file of a resized image (H, W, 3), in its original proportions on a white square."""
    height, width = (max(1, round(side * THUMBNAIL_SIDE / max(original_size))) for side in original_size)
    small = Image.fromarray(resized).resize((width, height))
    file = io.BytesIO()
    ImageOps.pad(small, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), color="white").save(file, "JPEG", quality=90)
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
