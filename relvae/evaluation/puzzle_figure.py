"""The figure of a Raven matrix. It shows the choice of a reasoner, which is not kept, so every run draws it."""

import io

import numpy as np
from PIL import Image, ImageDraw

from relvae.evaluation.drawing import HELD_OUT, PIXELS, RIGHT

SIDE = PIXELS // 6
GAP = 4


def draw_puzzle(tiles: np.ndarray, answer: int, choice: int) -> bytes:
    """`tiles` are RGB pictures (14, 3, H, W): the panel's eight, and then the six candidates."""
    page = Image.new("RGB", (PIXELS, round(5.4 * SIDE)), "white")
    panel_corners = [(1.5 + index % 3, 0.5 + index // 3) for index in range(8)]
    candidate_corners = [(index, 3.8) for index in range(6)]
    inner = SIDE - 2 * GAP
    for tile, (x, y) in zip(tiles, panel_corners + candidate_corners, strict=True):
        picture = Image.fromarray(tile.transpose(1, 2, 0)).resize((inner, inner), Image.Resampling.NEAREST)
        page.paste(picture, (round(x * SIDE) + GAP, round(y * SIDE) + GAP))

    def write(x: float, y: float, text: str, colour: str = "black", size: int = 20) -> None:
        ImageDraw.Draw(page).text((x * SIDE, y * SIDE), text, colour, anchor="mm", font_size=size)

    write(3, 0.25, "Each row adds, or each row subtracts")
    write(4, 3, "?", size=48)
    write(answer + 0.5, 4.95, "answer", RIGHT)
    write(choice + 0.5, 5.2, "chosen", RIGHT if choice == answer else HELD_OUT)
    buffer = io.BytesIO()
    page.save(buffer, "png", compress_level=1)
    return buffer.getvalue()
