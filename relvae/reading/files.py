"""Images in files: finding them under a folder, and decoding them on all cores."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np

from relvae.errors import InputError
from relvae.progress import Progress
from relvae.reading import formats, pixels, raster
from relvae.reading.images import Decoded, Images, Shape
from relvae.reading.names import readable
from relvae.reading.pixels import Extremes, Header, Scale

# Work is counted in small files. Under the first amount, starting processes takes longer than it saves.
PARALLEL_WORK, WORK_A_TASK, PIXELS_A_WORK = 8000, 1000, 5000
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
    """The images under a folder. Links are followed, but not into a folder that holds the link."""
    listing = Listing()

    def visit(path: str, prefix: str, above: list[Path]) -> None:
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"cannot list {path}: {error.strerror}. Make it readable, or move it away.") from error
        for entry in (entry for entry in entries if not is_stray(entry.name)):
            name = prefix + entry.name
            if entry.is_symlink() and not os.path.exists(entry.path):
                listing.leave_out(name, "a link to nothing")
            elif not entry.is_dir():
                if entry.is_file() and formats.is_image(entry.path):
                    listing.images.append(name)
                else:
                    listing.leave_out(name, NOT_AN_IMAGE)
            elif any(parent.is_relative_to(Path(entry.path).resolve()) for parent in above):
                listing.leave_out(name, "a link that loops")
            else:
                visit(entry.path, f"{name}/", [*above, Path(entry.path).resolve()])

    visit(str(folder), "", [folder.resolve()])
    return listing


def all_images(folder: Path) -> Listing:
    """As `list_images`, but an image of a kind that is not read is refused, unless it has been converted."""
    listing = list_images(folder)
    converted = {os.path.basename(name).partition(".")[0] for name in listing.images}
    for name in listing.left_out.get(NOT_AN_IMAGE, []):
        if os.path.basename(name).partition(".")[0] not in converted and (
            why := formats.why_unread(f"{folder}/{name}")
        ):
            raise InputError(f"{why}.")
    return listing


def some(names: Sequence[str]) -> str:
    """The first three names, and how many more there are."""
    return ", ".join(map(readable, names[:3])) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


class FileImages(Images):
    """Images that are each a file."""

    def __init__(self, files: Sequence[raster.File]) -> None:
        self.files = files
        self._headers: list[Header] = []
        self._digests: list[bytes] = []

    def __len__(self) -> int:
        return len(self.files)

    def _each(
        self, function: Callable[[raster.File], Result], rows: Rows, what: str, progress: Progress
    ) -> Iterator[Result]:
        work = len(rows)
        if self._headers:
            work += sum(math.prod(self._headers[row].size) for row in rows) // PIXELS_A_WORK
        step = max(1, len(rows) * WORK_A_TASK // max(1, work))
        tasks = (
            joblib.delayed(list)(map(function, [self.files[row] for row in rows[start : start + step]]))
            for start in range(0, len(rows), step)
        )
        cores, count = joblib.cpu_count() if work >= PARALLEL_WORK else 1, 0
        with (
            joblib.parallel_config("loky", idle_worker_timeout=IDLE_SECONDS),
            progress.counting(what, len(rows)) as done,
        ):
            for results in joblib.Parallel(cores, return_as="generator", batch_size=1)(tasks):
                yield from results
                done(count := count + len(results))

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
        headers, scale = self.headers(progress), Scale(alpha=self._is_alpha(alpha, progress))
        ((size, _),) = Counter(header.size for header in headers).most_common(1)
        examples = dict(zip(headers, self.files, strict=True))
        by_bands = {kind.bands - (1 if scale.has_alpha(kind.bands) else 0): file for kind, file in examples.items()}
        fewest, most = min(by_bands), max(by_bands)
        if fewest != most and by_bands.keys() != {1, 3}:
            raise InputError(
                f"{by_bands[most]} has {most} bands, and {by_bands[fewest]} has {fewest}. Save them alike."
            )
        return most, size[0], size[1]

    def extremes(self, rows: Rows, alpha: bool, progress: Progress) -> list[Extremes]:
        headers, by_type = self.headers(progress), defaultdict(list)
        deep = [row for row in rows if headers[row].deep]
        for low, high, dtype in self._each(partial(raster.extremes, alpha=alpha), deep, "finding the range", progress):
            by_type[dtype].append((low, high))
        return [Extremes(*np.array(ranges).T, dtype=dtype) for dtype, ranges in by_type.items()]  # type: ignore[misc]

    def _are_binary(self, rows: Rows, alpha: bool) -> bool:
        """Whether all values are bytes of 0 or 1. Ordinary images answer at the first file."""
        return all(not self._headers[row].deep and raster.extremes(self.files[row], alpha)[1] <= 1 for row in rows)

    def choose_scale(self, rows: np.ndarray, alpha: bool | None, progress: Progress, most: int | None = None) -> Scale:
        is_alpha = self._is_alpha(alpha, progress)
        # Test images decide only if no training image is deep, and so none is affected.
        by_type = self.extremes(rows, is_alpha, progress) or self.extremes(range(len(self)), is_alpha, progress)
        scale = replace(pixels.scale_for(Extremes.joined(by_type)) if by_type else Scale(), alpha=is_alpha)
        if not (transparent := [row for row in rows if scale.has_alpha(self._headers[row].bands)][:most]):
            return replace(scale, binary=self._are_binary(rows, is_alpha))
        looks = list(self._each(partial(raster.transparency, scale=scale), transparent, "finding a ground", progress))
        if alpha is None and 2 * sum(opaque for _, opaque in looks) < len(looks):
            raise InputError(
                "the files call their last channel transparency, but most are nowhere opaque. "
                "Set `alpha: false` if it is a measured band, or else `alpha: true`."
            )
        return replace(scale, ground=pixels.ground_for({ground for hiding, _ in looks for ground in hiding}))

    def digests(self, rows: np.ndarray, progress: Progress) -> list[bytes]:
        if not self._digests:
            with progress.counting("comparing images", len(self)) as done:
                for file in self.files:
                    self._digests.append(raster.digest(file))
                    done(len(self._digests))
        return [self._digests[row] for row in rows]

    def readers(self, rows: np.ndarray, scale: Scale) -> Iterator[tuple[int, Callable[[], np.ndarray]]]:
        return ((place, partial(raster.read, self.files[row], scale)) for place, row in enumerate(rows))

    def decode(self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress) -> Decoded:
        """The images have one channel if every file is grey."""
        images, fingerprints = np.empty((len(rows), 1, *size), np.uint8), []
        decoded = self._each(partial(raster.read_resized, scale=scale, size=size), rows, "reading images", progress)
        for place, (image, fingerprint) in enumerate(decoded):
            if len(image) > images.shape[1]:
                grey, images = images[:place], np.empty((len(rows), *image.shape), np.uint8)
                images[:place] = grey
            images[place] = image
            fingerprints.append(fingerprint)
        return Decoded(images, fingerprints)
