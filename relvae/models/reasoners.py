"""Reasoners for Raven matrices. Each maps 8 panel codes (N, 8, m) and candidates (N, 6, m) to logits (N, 6)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from relvae.models.vae import mlp

WIDTH = 64


class Rows(nn.Module):
    """One MLP per tile, one per row, and a head over the two complete rows and the candidate's row.

    The head includes the rows' dot product. With an MLP alone, many seeds never learn to tell a sum from a
    difference, and rest near 0.88 on codes that support 0.98.
    """

    def __init__(self, latent_size: int) -> None:
        super().__init__()
        self.tile = mlp(latent_size, WIDTH, WIDTH // 2)
        self.row = mlp(3 * WIDTH // 2, WIDTH, WIDTH)
        self.head = mlp(WIDTH, 1)

    def forward(self, panel: Tensor, candidates: Tensor) -> Tensor:
        tiles = self.tile(torch.cat([panel, candidates], dim=1))
        start = tiles[:, 6:8].flatten(1)[:, None].expand(-1, candidates.shape[1], -1)
        rows = [tiles[:, :6].reshape(len(tiles), 2, -1), torch.cat([start, tiles[:, 8:]], dim=2)]
        hidden = self.row(torch.cat(rows, dim=1))
        rule = hidden[:, :2].sum(dim=1, keepdim=True)
        last = hidden[:, 2:]
        return (last * rule).mean(dim=2) + self.head(relu(last)).squeeze(2)


class WReN(nn.Module):
    """The Wild Relation Network: score = f(Σ g(x_i, x_j)) over all 81 ordered pairs of position-tagged codes.

    The 64 pairs within the panel serve every candidate, and g's first layer is applied to each tile
    rather than to each pair.
    """

    def __init__(self, latent_size: int) -> None:
        super().__init__()
        self.first = nn.Linear(latent_size + 9, WIDTH)
        self.second = nn.Linear(latent_size + 9, WIDTH, bias=False)
        self.pair = nn.Linear(WIDTH, WIDTH)
        self.score = nn.Sequential(nn.LayerNorm(WIDTH), *mlp(WIDTH, WIDTH, 1))

    def tag(self, panel: Tensor, candidates: Tensor) -> Tensor:
        tiles = torch.cat([panel, candidates], dim=1)
        position = torch.arange(tiles.shape[1], device=tiles.device).clamp(max=8)
        one_hot = position[:, None] == torch.arange(9, device=tiles.device)
        # A tag has the norm of a standardised code. With a smaller one, training rests at chance for longer.
        tags = one_hot * tiles.shape[2] ** 0.5
        return torch.cat([tiles, tags.expand(len(tiles), -1, -1)], dim=2)

    def forward(self, panel: Tensor, candidates: Tensor) -> Tensor:
        tiles = self.tag(panel, candidates)
        left, left_new = self.first(tiles).split([8, candidates.shape[1]], dim=1)
        right, right_new = self.second(tiles).split([8, candidates.shape[1]], dim=1)

        def g(hidden: Tensor) -> Tensor:
            return relu(self.pair(relu(hidden)))

        total = (
            g(left[:, :, None] + right[:, None]).sum(dim=(1, 2))[:, None]
            + g(left_new[:, :, None] + right[:, None]).sum(dim=2)
            + g(left[:, None] + right_new[:, :, None]).sum(dim=2)
            + g(left_new + right_new)
        )
        return self.score(total).squeeze(2)


REASONERS = {"rows": Rows, "wren": WReN}
