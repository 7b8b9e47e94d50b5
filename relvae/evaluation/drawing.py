"""What all of a run's figures share: their size, and the way that names and images are put in them."""

import io
from typing import TYPE_CHECKING

import numpy as np

from relvae.images.pixels import viewable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 4  # In inches. At this width, the text can be read on a phone.
PIXELS = 600
MAX_CLASSES_SHOWN = 20
HELD_OUT = "#d55e00"
SEEN = "#0072b2"
RIGHT = "#009e73"
MEANINGS = {"Eq": "same", "Gr": "greater", "Ls": "less", "Su": "next", "Pr": "previous"}


def png(figure: "Figure", finding: str | None = None) -> bytes:
    """The figure as a file. `finding` is a sentence on what it shows, which the report adds to its caption."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=PIXELS / figure.get_figwidth(), metadata={"Description": finding})
    return buffer.getvalue()


def short(name: object, most: int) -> str:
    """A user's name for a label. A long one loses its middle, since names often differ only at one end."""
    text = f"{name:.4g}" if isinstance(name, float) else str(name)
    if len(text) > most:
        text = f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
    return text.replace("$", r"\$")


def relation_title(relation: str) -> str:
    """A relation's name, with its meaning if it is a built-in one on the label."""
    return f"{relation} ({MEANINGS[relation]})" if relation in MEANINGS else short(relation, 20)


def tiled(images: np.ndarray, columns: int) -> np.ndarray:
    """Whole rows of uint8 images as one RGB picture. Importing torchvision for this would take every process 2 s."""
    tiles = np.pad(viewable(images), ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=127)
    _, channels, height, width = tiles.shape
    rows = tiles.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    return rows.reshape(-1, columns * width, channels)
