"""The features that this user has computed before, in one SQLite file for each backbone."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from relvae.errors import notice

WAIT_SECONDS = 60


class Entry(NamedTuple):
    """All that a run needs of an image, so that it is decoded only once.

    Attributes:
        fingerprint: A hash of its pixels.
        thumbnail: A small JPEG file.
    """

    features: np.ndarray
    fingerprint: bytes
    thumbnail: bytes


def cache_folder() -> Path:
    return Path(os.environ.get("RELVAE_CACHE") or platformdirs.user_cache_path("relvae")) / "features"


class FeatureCache:
    """Each write is a transaction, so a kill or a second process leaves only whole rows.

    A cache that cannot be used costs time and nothing else.
    """

    def __init__(self, identity: str) -> None:
        self.path, self.is_usable = cache_folder() / f"{identity[:32]}.sqlite", True

    def get(self, keys: Iterable[bytes]) -> Iterator[tuple[bytes, Entry]]:
        """Those of the keys that it has, with their entries."""
        if not self.is_usable:
            return
        with self._tolerating_faults(), self._opened() as database:
            for key in keys:
                rows = database.execute("SELECT * FROM images WHERE key = ?", (key,)).fetchall()
                for _, features, fingerprint, thumbnail in rows:
                    yield key, Entry(np.frombuffer(features, "<f4"), fingerprint, thumbnail)

    def put(self, entries: Mapping[bytes, Entry]) -> None:
        if not self.is_usable:
            return
        rows = [
            (key, features.astype("<f4").tobytes(), fingerprint, thumbnail)
            for key, (features, fingerprint, thumbnail) in entries.items()
        ]
        with self._tolerating_faults(), self._opened() as database, database:
            database.executemany("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?)", rows)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=WAIT_SECONDS)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS images (key BLOB PRIMARY KEY, features, fingerprint, thumbnail)"
            )
            yield database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            self.is_usable = False
            notice(
                f"features are not cached, since {self.path} cannot be used ({error}). "
                "Delete that file, or set RELVAE_CACHE to another folder."
            )
