"""What every source gives: images yet to be read, and columns that say what is known of them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from relvae.errors import InputError
from relvae.images.base import Images
from relvae.images.files import FileImages
from relvae.ingest.columns import Columns
from relvae.ingest.image_names import WHOLE_NUMBER, ImageNames, with_slashes


@dataclass(frozen=True)
class Source:
    """A dataset before it is split and decoded.

    Attributes:
        names: Each image's path. Images in arrays have none, and go by their row numbers.
        user_rows: Each image's row as the user counts them, if that is not its position here.
        label, split: The columns that serve unless the config names others.
        has_table: Whether `columns` are the user's own, to be handed to their evaluations.
        image_column: The column of a table that names the images.
        left_out: The files that are not used, by the reason.
        has_pictures: Whether `images` are images, and not the user's features standing in for them.
        is_published: Whether it is a built-in dataset, which needs no checks.
        is_shuffled: Whether its order is random already.
    """

    images: Images
    columns: Columns
    names: Sequence[str] | None = None
    user_rows: np.ndarray | None = None
    label: str | None = None
    split: str | None = None
    has_table: bool = False
    image_column: str | None = None
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_pictures: bool = True
    is_published: bool = False
    is_shuffled: bool = False

    @cached_property
    def _by_name(self) -> ImageNames:
        return ImageNames(self.names or [])

    def find(self, name: str) -> int:
        """The position of the image that a user means by this name."""
        if self.names:
            return self._by_name.find(name)
        number = WHOLE_NUMBER.fullmatch(name)
        if not number or int(number[1]) >= len(self.images):
            raise InputError(f"'{name}' is not a row of the arrays, which count from 0 to {len(self.images) - 1}")
        return int(number[1])

    def finder(self, table: Path) -> Callable[[str], int]:
        """`find` for the names in a table, which may also be paths from that table's own folder."""
        if not (self.names and isinstance(self.images, FileImages)):
            return self.find
        real_folder = cache(os.path.realpath)

        def real_path(path: str) -> str:
            folder, name = os.path.split(path)
            return os.path.join(real_folder(folder), name)

        own_names = set(self.names)
        by_path = {real_path(file): index for index, file in enumerate(self.images.files) if isinstance(file, str)}

        def find(name: str) -> int:
            path = with_slashes(name)
            beside_table = by_path.get(real_path(os.path.join(table.parent, path)))
            return self.find(name) if path in own_names or beside_table is None else beside_table

        return find
