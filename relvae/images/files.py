"""Images in files: finding them under a folder, and decoding them on all cores."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np

from relvae.errors import InputError
from relvae.images import copies, formats, outputs, pixels, raster
from relvae.images.base import BrokenImages, Decoded, Images, Reader, Shape
from relvae.images.pixels import Extremes, Header, Scale
from relvae.progress import Progress

# Work is counted in small files. Under the first amount, starting processes takes longer than it saves.
PARALLEL_WORK = 8000
WORK_A_TASK = 1000
PIXELS_A_WORK = 5000
IDLE_SECONDS = 5
NOT_AN_IMAGE = "not an image that relvae reads"

Result = TypeVar("Result")
Rows = Sequence[int] | np.ndarray


@dataclass
class Listing:
    """The images under a folder, in order and relative to it, and the other files by the reason to leave them out."""

    images: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)


def is_stray(name: str) -> bool:
    """Whether it is a hidden file, or one that archivers and Windows leave behind."""
    return name.startswith((".", "__")) or name.lower() in ("thumbs.db", "desktop.ini")


def list_images(folder: Path) -> Listing:
    """The images under a folder, but for those in folders that relvae wrote.

    Links are followed, but not into a folder that holds the link.
    """
    listing = Listing()

    def visit(entries: list[os.DirEntry[str]], prefix: str, above: list[Path]) -> None:
        for entry in entries:
            name = prefix + entry.name
            if is_stray(entry.name):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):
                listing.leave_out(name, "a link to nothing")
            elif entry.is_dir():
                visit_folder(entry, name, above)
            elif entry.is_file() and formats.is_image(entry.path):
                listing.images.append(name)
            else:
                listing.leave_out(name, NOT_AN_IMAGE)

    def visit_folder(entry: os.DirEntry[str], name: str, above: list[Path]) -> None:
        real = Path(entry.path).resolve()
        if any(parent.is_relative_to(real) for parent in above):
            listing.leave_out(name, "a link that loops")
            return
        entries = _entries(entry.path)
        reason = outputs.reason_to_leave_out(entry.name, entries)
        if reason:
            listing.leave_out(name, reason)
        else:
            visit(entries, f"{name}/", [*above, real])

    visit(_entries(str(folder)), "", [folder.resolve()])
    return listing


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from error


def all_images(folder: Path) -> Listing:
    """As `list_images`, but an image of a kind that is not read is refused, unless it has been converted."""
    listing = list_images(folder)
    converted = set(map(_stem, listing.images))
    for name in listing.left_out.get(NOT_AN_IMAGE, []):
        why = None if _stem(name) in converted else formats.why_unread(f"{folder}/{name}")
        if why:
            raise InputError(f"{why}.")
    return listing


def _stem(name: str) -> str:
    return os.path.basename(name).partition(".")[0]


class FileImages(Images):
    """Images that are each a file."""

    def __init__(self, files: Sequence[raster.File]) -> None:
        self.files = files
        self._headers: list[Header] = []
        self._digests: list[bytes] = []

    def __len__(self) -> int:
        return len(self.files)

    def without(self, rows: Collection[int]) -> "FileImages":
        return FileImages([file for row, file in enumerate(self.files) if row not in rows])

    @contextmanager
    def naming_all_broken(self, progress: Progress) -> Iterator[None]:
        try:
            yield
        except raster.UnreadableImage as error:
            faults = self._each(raster.fault, range(len(self)), "seeking other broken images", progress)
            causes = {row: fault for row, fault in enumerate(faults) if fault}
            if not causes:
                raise
            raise BrokenImages(causes) from error

    def _each(
        self, function: Callable[[raster.File], Result], rows: Rows, what: str, progress: Progress
    ) -> Iterator[Result]:
        """The function's result for each of these files, in order. Much work is spread over all cores."""
        work = len(rows)
        if self._headers:
            work += sum(math.prod(self._headers[row].size) for row in rows) // PIXELS_A_WORK
        step = max(1, len(rows) * WORK_A_TASK // max(1, work))
        tasks = (
            joblib.delayed(list)(map(function, [self.files[row] for row in rows[start : start + step]]))
            for start in range(0, len(rows), step)
        )
        cores = joblib.cpu_count() if work >= PARALLEL_WORK else 1
        count = 0
        with (
            self.naming_all_broken(progress),
            joblib.parallel_config("loky", idle_worker_timeout=IDLE_SECONDS),
            progress.counting(what, len(rows)) as done,
        ):
            for results in joblib.Parallel(cores, return_as="generator", batch_size=1)(tasks):
                yield from results
                count += len(results)
                done(count)

    def headers(self, progress: Progress) -> list[Header]:
        if not self._headers:
            alike: dict[Header, Header] = {}  # Most are equal, and are held once.
            headers = self._each(raster.header, range(len(self)), "measuring images", progress)
            self._headers = [alike.setdefault(header, header) for header in headers]
        return self._headers

    def _is_alpha(self, stated: bool | None, progress: Progress) -> bool:
        if stated is not None:
            return stated
        return all(header.transparent for header in set(self.headers(progress)) if header.bands in (2, 4))

    def shape(self, alpha: bool | None, progress: Progress) -> Shape:
        headers = self.headers(progress)
        scale = Scale(alpha=self._is_alpha(alpha, progress))
        ((size, _),) = Counter(header.size for header in headers).most_common(1)
        examples = dict(zip(headers, self.files, strict=True))
        by_bands = {scale.bands_of(header.bands): file for header, file in examples.items()}
        fewest = min(by_bands)
        most = max(by_bands)
        if fewest != most and by_bands.keys() != {1, 3}:
            raise InputError(
                f"{by_bands[most]} has {most} bands, and {by_bands[fewest]} has {fewest}. Save them alike."
            )
        return most, size[0], size[1]

    def extremes(self, rows: Rows, alpha: bool, progress: Progress) -> list[Extremes]:
        headers = self.headers(progress)
        by_type = defaultdict(list)
        deep = [row for row in rows if headers[row].deep]
        for low, high, dtype in self._each(partial(raster.extremes, alpha=alpha), deep, "finding the range", progress):
            by_type[dtype].append((low, high))
        extremes = []
        for dtype, ranges in by_type.items():
            lows, highs = np.array(ranges).T
            extremes.append(Extremes(lows, highs, dtype))
        return extremes

    def _are_binary(self, rows: Rows, alpha: bool, progress: Progress) -> bool:
        """Whether all values are bytes of 0 or 1. Ordinary images answer at the first file."""
        with self.naming_all_broken(progress):
            for row in rows:
                if self._headers[row].deep:
                    return False
                _, highest, _ = raster.extremes(self.files[row], alpha)
                if highest > 1:
                    return False
        return True

    def choose_scale(self, rows: np.ndarray, alpha: bool | None, progress: Progress, most: int | None = None) -> Scale:
        is_alpha = self._is_alpha(alpha, progress)
        # Test images decide only if no training image is deep, and so none is affected.
        by_type = self.extremes(rows, is_alpha, progress) or self.extremes(range(len(self)), is_alpha, progress)
        scale = pixels.scale_for(Extremes.joined(by_type)) if by_type else Scale()
        scale = replace(scale, alpha=is_alpha)
        with_alpha = [row for row in rows if scale.has_alpha(self._headers[row].bands)]
        if not with_alpha:
            return replace(scale, binary=self._are_binary(rows, is_alpha, progress))
        measure = partial(raster.transparency, scale=scale)
        samples = list(self._each(measure, with_alpha[:most], "finding a ground", progress))
        opaque_somewhere = sum(sample.most_opacity == 255 for sample in samples)
        if alpha is None and 2 * opaque_somewhere < len(samples):
            raise InputError(
                "the files call their last channel transparency, but most are nowhere opaque. "
                "Set `alpha: false` if it is a measured band, or else `alpha: true`."
            )
        hiding = {ground for sample in samples for ground in sample.hiding_grounds}
        transparent = any(sample.least_opacity < 255 for sample in samples)
        return replace(scale, ground=pixels.ground_for(hiding), transparent=transparent)

    def digests(self, rows: np.ndarray, progress: Progress) -> list[bytes]:
        if not self._digests:
            digests = []
            with self.naming_all_broken(progress), progress.counting("comparing images", len(self)) as done:
                for file in self.files:
                    digests.append(raster.digest(file))
                    done(len(digests))
            self._digests = digests
        return [self._digests[row] for row in rows]

    def readers(self, rows: np.ndarray, scale: Scale, least_side: int | None = None) -> Iterator[tuple[int, Reader]]:
        return ((place, partial(raster.read, self.files[row], scale, least_side)) for place, row in enumerate(rows))

    def decode(
        self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress, draft: bool = False
    ) -> Decoded:
        """The images have one channel if every file is grey."""
        images = np.empty((len(rows), 1, *size), np.uint8)
        fingerprints = []
        sketches = np.empty((len(rows), copies.SKETCH_BYTES), np.uint8)
        read = partial(raster.read_resized, scale=scale, size=size, draft=draft)
        decoded = self._each(read, rows, "reading images", progress)
        for place, (image, fingerprint, sketch) in enumerate(decoded):
            if len(image) > images.shape[1]:
                grey = images[:place]
                images = np.empty((len(rows), *image.shape), np.uint8)
                images[:place] = grey
            images[place] = image
            fingerprints.append(fingerprint)
            sketches[place] = sketch
        return Decoded(images, fingerprints, sketches)
