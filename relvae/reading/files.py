"""Images in files: finding them under a folder, and decoding them on all cores."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np

from relvae.errors import InputError, notice
from relvae.progress import Progress
from relvae.reading import pixels, raster
from relvae.reading.images import Images, Shape
from relvae.reading.names import readable
from relvae.reading.pixels import Extremes, Scale

# Work is counted in small files. Under the first amount, starting processes takes longer than it saves.
PARALLEL_WORK, WORK_A_TASK, PIXELS_A_WORK = 8000, 1000, 5000
IDLE_SECONDS = 5

Result = TypeVar("Result")


@dataclass
class Listing:
    """The images under a folder, in order and relative to it, and the other files by the reason to leave them out."""

    images: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)


def is_stray(name: str) -> bool:
    """Hidden files, and what archivers and Windows leave behind."""
    return name.startswith((".", "__")) or name.lower() in ("thumbs.db", "desktop.ini")


def list_images(folder: Path) -> Listing:
    """Links are followed, but not into a folder that holds the link."""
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
                if entry.is_file() and raster.is_image(entry.path):
                    listing.images.append(name)
                else:
                    listing.leave_out(name, "not an image that Pillow reads")
            elif any(parent.is_relative_to(Path(entry.path).resolve()) for parent in above):
                listing.leave_out(name, "a link that loops")
            else:
                visit(entry.path, f"{name}/", [*above, Path(entry.path).resolve()])

    visit(str(folder), "", [folder.resolve()])
    return listing


def warn_of_dangling_links(listing: Listing) -> None:
    if links := listing.left_out.get("a link to nothing"):
        notice(f"{some(links)}: the link leads nowhere, and is left out.")


def some(names: Sequence[str]) -> str:
    """The first three, and how many more."""
    return ", ".join(map(readable, names[:3])) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


class FileImages(Images):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._headers: list[raster.Header] = []

    def __len__(self) -> int:
        return len(self.paths)

    def _each(
        self, function: Callable[[str], Result], rows: Sequence[int] | np.ndarray, what: str, progress: Progress
    ) -> Iterator[Result]:
        work = len(rows)
        if self._headers:
            work += sum(math.prod(self._headers[row].size) for row in rows) // PIXELS_A_WORK
        step = max(1, len(rows) * WORK_A_TASK // max(1, work))
        tasks = (
            joblib.delayed(list)(map(function, [self.paths[row] for row in rows[start : start + step]]))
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

    def headers(self, progress: Progress) -> list[raster.Header]:
        if not self._headers:
            alike: dict[raster.Header, raster.Header] = {}  # Most are equal, and are held once.
            found = self._each(raster.header, range(len(self)), "measuring images", progress)
            self._headers = [alike.setdefault(header, header) for header in found]
            if partly := [path for path, header in zip(self.paths, self._headers, strict=True) if header.partly_read]:
                notice(f"{some(partly)}: only the first frame, and its colour bands, are read. An .npz can hold more.")
        return self._headers

    def shape(self, alpha: bool, progress: Progress) -> Shape:
        headers = self.headers(progress)
        ((size, _),) = Counter(header.size for header in headers).most_common(1)
        bands = {(1 if kind.grey else 3) + (1 if kind.transparent and not alpha else 0) for kind in set(headers)}
        if len(bands) > 1 and bands & {2, 4}:
            raise InputError(
                f"with `alpha: false`, the files have {min(bands)} to {max(bands)} bands. Save them alike."
            )
        return max(bands), *size

    def _extremes(self, rows: Sequence[int] | np.ndarray, alpha: bool, progress: Progress) -> Extremes | None:
        """Of the files with more than 8 bits a value, if there are any."""
        headers = self.headers(progress)
        if not (deep := [row for row in rows if headers[row].deep]):
            return None
        found = np.array(list(self._each(partial(raster.extremes, alpha=alpha), deep, "finding the range", progress)))
        return Extremes(found[:, 0], found[:, 1], bool(found[:, 2].all()))

    def _are_binary(self, rows: Sequence[int] | np.ndarray, alpha: bool) -> bool:
        """Ordinary images answer at the first file."""
        return all(raster.extremes(self.paths[row], alpha)[1] <= 1 and not self._headers[row].deep for row in rows)

    def choose_scale(self, rows: np.ndarray, alpha: bool, progress: Progress) -> Scale:
        # Test images decide only if no training image is deep, and so none is affected.
        extremes = self._extremes(rows, alpha, progress) or self._extremes(range(len(self)), alpha, progress)
        black, white = pixels.black_and_white(extremes) if extremes else (0, 255)
        transparent = [row for row in rows if alpha and self._headers[row].transparent]
        scale = Scale(black, white, not transparent and self._are_binary(rows, alpha), alpha)
        found = list(self._each(partial(raster.transparency, scale=scale), transparent, "finding a ground", progress))
        if 2 * sum(opaque for _, opaque in found) < len(found):
            pixels.warn_of_alpha()
        return replace(scale, ground=pixels.ground_for({ground for hiding, _ in found for ground in hiding}))

    def adapt_scale(self, stored: Scale | None, progress: Progress) -> Scale:
        if stored is None:
            return Scale(0, 65535, ground=None)
        extremes = self._extremes(range(len(self)), stored.alpha, progress)
        return pixels.adapted(stored, extremes) if extremes else stored

    def read(self, rows: np.ndarray, size: Sequence[int], scale: Scale, progress: Progress) -> np.ndarray:
        """With one channel if every file is grey."""
        images = np.empty((len(rows), 1, *size), np.uint8)
        decode = partial(raster.read, size=size, scale=scale)
        for place, image in enumerate(self._each(decode, rows, "reading images", progress)):
            if len(image) > images.shape[1]:
                grey, images = images[:place], np.empty((len(rows), *image.shape), np.uint8)
                images[:place] = grey
            images[place] = image
        return images
