"""Arithmetic Raven matrices."""

import torch
from torch import Tensor

from relvae.sampling.by_label import ImagesByLabel

CANDIDATES = 6


def _fits_both_rules(rows: Tensor) -> Tensor:
    """Which puzzles' complete rows fit addition and subtraction alike. They do if both middle tiles are 0."""
    return (rows[:, :2, 1] == 0).all(dim=1)


def draw_puzzle_labels(count: int, classes: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Labels (count, 14) of 8 panel tiles and 6 candidates, and the right candidate's position (count,)."""
    total, middle = torch.tril_indices(classes, classes)
    sums = torch.stack([total - middle, middle, total], dim=1)

    def draw_rows(number: int) -> Tensor:
        return sums[torch.randint(len(sums), (number, 3), generator=random)]

    rows = draw_rows(count)
    ambiguous = _fits_both_rules(rows)
    while ambiguous.any():
        rows[ambiguous] = draw_rows(int(ambiguous.sum()))
        ambiguous = _fits_both_rules(rows)
    subtract = torch.rand(count, 1, 1, generator=random) < 0.5
    tiles = rows.flip(2).where(subtract, rows).flatten(1)

    priority = torch.rand(count, classes, generator=random).scatter_(1, tiles[:, 8:], 2.0)
    candidates = priority.topk(CANDIDATES, dim=1).indices  # The answer, then the others in random order.
    position = torch.randint(CANDIDATES, (count,), generator=random)
    rotation = (torch.arange(CANDIDATES) - position[:, None]) % CANDIDATES
    return torch.cat([tiles[:, :8], candidates.gather(1, rotation)], dim=1), position


def draw_puzzles(count: int, images: ImagesByLabel, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Puzzles as the indices of their 14 images, and each right candidate's position."""
    labels, answers = draw_puzzle_labels(count, len(images.counts), random)
    return images.draw(labels, random), answers
