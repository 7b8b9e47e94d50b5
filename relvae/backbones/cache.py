"""The features that this user has computed before, in one SQLite file for each backbone."""

import itertools
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from relvae.backbones import pattern
from relvae.errors import notice

WAIT_SECONDS = 60
KEYS_A_QUERY = 500
TABLES = """
CREATE TABLE IF NOT EXISTS pattern (id INTEGER PRIMARY KEY, features);
CREATE TABLE IF NOT EXISTS images (key BLOB PRIMARY KEY, features, fingerprint, sketch, thumbnail, checksum);
"""


class Entry(NamedTuple):
    """All that a run needs of an image, so that it is decoded only once.

    Attributes:
        fingerprint: A hash of its pixels.
        sketch: What its near copies are found by.
        thumbnail: A small JPEG file.
    """

    features: np.ndarray
    fingerprint: bytes
    sketch: np.ndarray
    thumbnail: bytes


def cache_folder() -> Path:
    return Path(os.environ.get("RELVAE_CACHE") or platformdirs.user_cache_path("relvae")) / "features"


class FeatureCache:
    """A backbone's entries by key. A cache that is damaged or cannot be used costs time and nothing else.

    Each write is a transaction, so a kill or a second process leaves only whole rows. Each row has a checksum.
    A file also holds the backbone's features of the test pattern. If an upgrade of a library changes those, the
    backbone gets another file.
    """

    def __init__(self, identity: str, pattern_features: str) -> None:
        self.is_usable = True
        with self._tolerating_faults():
            for number in itertools.count(1):
                self.path = cache_folder() / f"{identity[:32]}-{number}.sqlite"
                if self._claim(pattern_features):
                    break

    def _claim(self, pattern_features: str) -> bool:
        """Whether the file is for a backbone that computes these features. A new file is made so."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._opened() as database:
            database.executescript(TABLES)
            if not database.execute("SELECT 1 FROM pattern").fetchall():
                with database:
                    database.execute("INSERT OR IGNORE INTO pattern VALUES (0, ?)", (pattern_features,))
            (stored,) = database.execute("SELECT CAST(features AS BLOB) FROM pattern").fetchone()
        with suppress(ValueError, AttributeError):  # It is damaged.
            return pattern.agree(stored.decode(), pattern_features)
        return False

    def get(self, keys: Iterable[bytes]) -> Iterator[tuple[bytes, Entry]]:
        """Those of the keys that it has, with their entries. A damaged row counts as missing."""
        if not self.is_usable:
            return
        wanted = list(keys)
        damaged = 0
        with self._tolerating_faults(), self._opened() as database:
            for start in range(0, len(wanted), KEYS_A_QUERY):
                batch = wanted[start : start + KEYS_A_QUERY]
                query = f"SELECT * FROM images WHERE key IN ({', '.join('?' * len(batch))})"
                for *row, checksum in database.execute(query, batch).fetchall():
                    if _checksum(row) != checksum:
                        damaged += 1
                        continue
                    key, features, fingerprint, sketch, thumbnail = row
                    yield key, Entry(_floats(features), fingerprint, np.frombuffer(sketch, np.uint8), thumbnail)
        if damaged:
            notice(f"{damaged:,} of the rows in {self.path} are damaged, so their features are computed again.")

    def put(self, entries: Mapping[bytes, Entry]) -> None:
        if not self.is_usable:
            return
        rows = []
        for key, entry in entries.items():
            features = entry.features.astype("<f4").tobytes()
            row = (key, features, entry.fingerprint, entry.sketch.tobytes(), entry.thumbnail)
            rows.append((*row, _checksum(row)))
        with self._tolerating_faults(), self._opened() as database, database:
            database.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _opened(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=WAIT_SECONDS))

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


def _floats(content: bytes) -> np.ndarray:
    return np.frombuffer(content, "<f4")


def _checksum(row: Sequence[object]) -> int:
    """Of a row's key and values. Damage can also change a value's type, and then no stored checksum fits."""
    checksum = 0
    for value in row:
        if not isinstance(value, bytes):
            return -1
        checksum = zlib.crc32(value, checksum)
    return checksum
