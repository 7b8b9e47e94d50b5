"""The figures that need no classes: a map of the codes, each relation's mistakes, and images in the learned order."""

from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from relvae.data.datasets import Dataset, Pairs
from relvae.evaluation.figures import MAX_CLASSES_SHOWN, WIDTH, png, tiled
from relvae.evaluation.relations import balanced_accuracy, pairs_to_score
from relvae.models.trained import TrainedModel
from relvae.relations import is_order

MAX_POINTS, MAX_PAIRS, MAX_PANELS = 1500, 8000, 4
IN_A_ROW, REFERENCES = 8, 24


class _Strip(NamedTuple):
    """Two rows of validation images, by their indices."""

    title: str
    images: list[int]


@torch.no_grad()
def draw_all(model: TrainedModel, dataset: Dataset, codes: Tensor) -> dict[str, bytes]:
    """`codes` are those of the validation images."""
    relations = model.relations[:MAX_PANELS]
    strips = {
        "errors": [strip for name in relations if (strip := _mistakes(model, dataset, codes, name))],
        "order": [_in_order(model, codes, name) for name in relations if is_order(name) or _is_judged(name, dataset)],
    }
    drawn = {name: _strips(dataset.splits["val"].images, own) for name, own in strips.items() if own}
    return drawn | {"latents": _map(dataset, codes[:MAX_POINTS].cpu().numpy())}


def _is_judged(relation: str, dataset: Dataset) -> bool:
    """A relation of one's own that comes from judged pairs ranks the images by how often it holds of them."""
    return relation != "Eq" and dataset.judged(relation) is not None


def _mistakes(model: TrainedModel, dataset: Dataset, codes: Tensor, relation: str) -> _Strip | None:
    pairs, first = pairs_to_score(relation, dataset, "val"), dataset.first_index("val")
    pairs = pairs.where((pairs.a >= first) & (pairs.b >= first))
    pairs = Pairs(*(column[:MAX_PAIRS] for column in pairs))
    if pairs.true.all() or not pairs.true.any():
        return None
    a, b = pairs.a - first, pairs.b - first
    logits = model.relation_logits(relation, codes[a], codes[b]).cpu().numpy()
    wrong = np.flatnonzero((logits > 0) != pairs.true)
    worst: list[tuple[int, int]] = []
    for index in wrong[np.argsort(-np.abs(logits[wrong]), kind="stable")]:
        if len(worst) < IN_A_ROW and not any({a[index], b[index]} & set(pair) for pair in worst):
            worst.append((a[index], b[index]))
    error = 1 - balanced_accuracy(logits > 0, pairs.true)
    return _Strip(f"{relation}(upper, lower): {error:.1%} wrong", [pair[side] for side in (0, 1) for pair in worst])


def _in_order(model: TrainedModel, codes: Tensor, relation: str) -> _Strip:
    a, b = torch.broadcast_tensors(codes[:MAX_POINTS, None], codes[None, :REFERENCES])
    logits = model.relation_logits(relation, a.flatten(0, 1), b.flatten(0, 1)).view(len(a), -1)
    ranked = logits.sigmoid().mean(dim=1).cpu().argsort(stable=True)
    places = torch.linspace(0, len(ranked) - 1, 2 * IN_A_ROW).long()
    return _Strip(f"by how often {relation}(image, another) holds", ranked[places].tolist())


def _strips(images: np.ndarray, strips: list[_Strip]) -> bytes:
    figure = Figure(figsize=(WIDTH, 1.35 * len(strips)))
    for row, strip in enumerate(reversed(strips)):
        axes = figure.add_axes((0.01, (row + 0.02) / len(strips), 0.98, 0.75 / len(strips)), anchor="W")
        axes.set_axis_off()
        figure.text(0.01, (row + 0.83) / len(strips), strip.title, parse_math=False, size=10)
        if strip.images:
            axes.imshow(tiled(images[strip.images], len(strip.images) // 2), interpolation="nearest")
    return png(figure)


def _map(dataset: Dataset, codes: np.ndarray) -> bytes:
    """The two directions in which the codes vary most, once for the label and once for each factor."""
    centred = np.pad(codes - codes.mean(axis=0), ((0, 0), (0, 1)))  # One latent unit has no second direction.
    x, y = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]).T
    val = dataset.splits["val"]
    colourings: list[tuple[str, np.ndarray, Any]] = [(f.name, val.values(f), f.levels) for f in dataset.factors]
    if dataset.classes or not colourings:
        colourings.insert(0, ("class", val.values(None), dataset.classes))
    colourings = colourings[:MAX_PANELS]
    figure = Figure(figsize=(WIDTH, 3.2 * len(colourings)))
    for row, (name, values, levels) in enumerate(reversed(colourings)):
        axes = figure.add_axes((0.02, (row + 0.02) / len(colourings), 0.96, 0.88 / len(colourings)))
        axes.set_axis_off()
        known = ~np.isnan(values := values[: len(x)])
        axes.scatter(x[~known], y[~known], s=7, linewidths=0, color="lightgrey" if known.any() else "grey")
        axes.scatter(x[known], y[known], s=9, linewidths=0, c=values[known], cmap="viridis")
        title = f"by {name}" if known.any() else "no labels to colour by"
        if known.any() and not 0 < len(levels) <= MAX_CLASSES_SHOWN:
            title += ", from dark (low) to yellow (high)"
        for position, level in enumerate(levels if len(levels) <= MAX_CLASSES_SHOWN else ()):
            if (own := values == position).any():
                style: dict[str, Any] = {
                    "weight": "bold",
                    "ha": "center",
                    "bbox": {"fc": "white", "ec": "none", "pad": 1},
                }
                axes.annotate(str(level)[:12], (np.median(x[own]), np.median(y[own])), parse_math=False, **style)
        figure.text(0.02, (row + 0.93) / len(colourings), title, parse_math=False, size=10)
    return png(figure)
