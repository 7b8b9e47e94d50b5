"""A run's figures, as PNG bytes by name. All show validation images."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from relvae.data.datasets import Dataset
from relvae.data.inputs import Pixels
from relvae.engine import hardware
from relvae.engine.randomness import seeded
from relvae.evaluation import galleries, matrices
from relvae.evaluation.base import EvaluationContext
from relvae.evaluation.disentanglement import Sample, information
from relvae.evaluation.drawing import HELD_OUT, MAX_CLASSES_SHOWN, PIXELS, SEEN, WIDTH, png, short, tiled
from relvae.models.decoders import DynamicComparator
from relvae.models.trained import TrainedModel
from relvae.prediction.predictor import Role
from relvae.relations import FactorKind

IN_A_ROW, MAX_ROWS = 7, 10
MAX_POINTS, MAX_MAPS = 1500, 4


def files(model: TrainedModel, subject: EvaluationContext) -> dict[str, bytes]:
    """The figures of the subject's first replica, which is `model`, by their names in a run folder."""
    config, device = subject.config, subject.device
    with hardware.arithmetic(config.threads, config.precision, device), seeded("figures", device=device):
        answers = subject.predictions(0, "val") if subject.fitted else {}
        classes = next((values for output, values in answers.items() if output.role is Role.LABEL), None)
        drawn = draw_all(model, subject.dataset, subject.coded("val").codes[0], classes)
    return {f"figures/{name}.png": content for name, content in drawn.items()}


@torch.no_grad()
def draw_all(
    model: TrainedModel, dataset: Dataset, codes: Tensor, predicted: np.ndarray | None = None
) -> dict[str, bytes]:
    """`codes` are those of the validation images, and `predicted` their classes' probabilities, if there are any."""
    inputs, labels, points = dataset.splits["val"].inputs, dataset.splits["val"].labels, codes.cpu().numpy()
    withheld = dataset.withheld(model.config)
    present = [label for label in dict.fromkeys([*withheld, *range(len(dataset.classes))]) if label in labels]
    shown = sorted(present[:MAX_CLASSES_SHOWN])
    members = [np.flatnonzero(labels == label) for label in shown]
    names, held = [short(dataset.classes[label], 11) for label in shown], [label in withheld for label in shown]
    figures = galleries.draw_all(model, dataset, codes, predicted) | {"latents": _maps(dataset, points[:MAX_POINTS])}
    if isinstance(inputs, Pixels):
        examples = list(dict.fromkeys([*(member[0] for member in members), *range(len(inputs))]))[:IN_A_ROW]
        rebuilt = torch.cat([inputs.take(examples), model.decode(codes[examples])])
        figures |= {"reconstructions": _grid(rebuilt, len(examples)), "traversals": _traversals(model, codes)}
    if shown:
        figures["number_line"] = _number_line(model, points, labels, members, names, held)
    if shown and model.relations:
        figures["relations"] = matrices.relations(model, codes, members, names, held)
    if predicted is not None:
        figures["confusion"] = matrices.confusion(dataset, predicted.argmax(axis=1))
    if dataset.factors and (table := matrices.factors(dataset, points)):
        figures["factors"] = table
    return figures


def _grid(images: Tensor, columns: int) -> bytes:
    picture, buffer = Image.fromarray(tiled(images.mul(255).round().byte().numpy(), columns)), io.BytesIO()
    zoom = max(1, PIXELS // picture.width)
    picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST).save(buffer, "png")
    return buffer.getvalue()


def _traversals(model: TrainedModel, codes: Tensor) -> bytes:
    """One row for each of the widest units, from its 1st to its 99th percentile."""
    rows = []
    for unit in codes.std(dim=0).argsort(descending=True, stable=True)[:MAX_ROWS].sort().values:
        row = codes[:1].repeat(IN_A_ROW, 1)
        low, high = np.percentile(codes[:, unit].cpu().numpy(), [1, 99])
        row[:, unit] = torch.linspace(low, high, len(row), device=row.device)
        rows.append(row)
    return _grid(model.decode(torch.cat(rows)), IN_A_ROW)


def _number_line(
    model: TrainedModel,
    codes: np.ndarray,
    labels: np.ndarray,
    members: Sequence[np.ndarray],
    names: list[str],
    held: list[bool],
) -> bytes:
    decoder = model.joint.relations or model.baseline
    if isinstance(decoder, DynamicComparator):
        unit, reason = int(decoder.masks().sum(dim=0).argmax()), "the relations read most"
    else:
        nats = information(Sample(codes[labels >= 0], labels[labels >= 0]))
        unit, reason = int(nats.argmax()), "says most of the class"
    figure, left = Figure(figsize=(WIDTH, 3.4)), 0.11 + 0.018 * max(map(len, names))
    axes = figure.add_axes((left, 0.14, 0.97 - left, 0.76))
    rows = np.concatenate([np.full(len(member[:150]), row) for row, member in enumerate(members)])
    points = np.concatenate([member[:150] for member in members])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    axes.scatter(codes[points, unit], rows + jitter, s=4, linewidths=0, c=np.where(held, HELD_OUT, SEEN)[rows])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=f"unit {unit}, which {reason}", ylabel="class")
    axes.set_title("orange: held out from Eq" if any(held) else "", y=1, fontsize=10)
    return png(figure)


def _maps(dataset: Dataset, codes: np.ndarray) -> bytes:
    """The two directions in which the codes vary most, coloured once by the label and once by each factor."""
    centred = np.pad(codes - codes.mean(axis=0), ((0, 0), (0, 1)))  # One latent unit has no second direction.
    x, y = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]).T
    factors = [*([None] if dataset.classes or not dataset.factors else []), *dataset.factors][:MAX_MAPS]
    figure = Figure(figsize=(WIDTH, 3.2 * len(factors)))
    for row, factor in enumerate(reversed(factors)):
        axes = figure.add_axes((0.02, (row + 0.02) / len(factors), 0.6, 0.88 / len(factors)))
        axes.set_axis_off()
        values, levels = dataset.splits["val"].values(factor)[: len(x)], factor.levels if factor else dataset.classes
        is_ordered = factor.kind is not FactorKind.CATEGORIES if factor else dataset.ordered
        _colour(axes, x, y, values, levels, is_ordered)
        axes.legend(
            loc="upper left",
            bbox_to_anchor=(0.98, 1),
            frameon=False,
            fontsize=8,
            markerscale=2,
            labelspacing=0.2,
            handletextpad=0,
        )
        figure.text(0.02, (row + 0.93) / len(factors), f"by {short(factor.name, 30) if factor else 'class'}", size=10)
    return png(figure)


def _colour(
    axes: Any, x: np.ndarray, y: np.ndarray, values: np.ndarray, levels: Sequence[Any], is_ordered: bool
) -> None:
    """Scatter the points in named groups: a level each, or else the fifths of a continuous factor."""
    known = ~np.isnan(values)
    if levels:
        commonest = np.argsort(-np.bincount(values[known].astype(int), minlength=len(levels)), kind="stable")
        groups = [(short(levels[level], 16), values == level) for level in np.sort(commonest[:MAX_CLASSES_SHOWN])]
    else:
        ends = np.unique(np.quantile(values[known], np.linspace(0, 0.8, 5))) if known.any() else np.array([])
        groups = [(f"from {end:.3g}", known & (np.digitize(values, ends) == k)) for k, end in enumerate(ends, 1)]
    if (rest := ~np.any([np.zeros(len(x), bool), *(chosen for _, chosen in groups)], axis=0)).any():
        axes.scatter(
            x[rest], y[rest], s=7, linewidths=0, color="silver", label="others" if known[rest].any() else "no label"
        )
    for place, (name, chosen) in enumerate(groups):
        if is_ordered and len(groups) <= 7:
            colour = colormaps["viridis"](place / max(1, len(groups) - 1) * 0.95)
        else:
            colour = colormaps["tab10" if len(groups) <= 10 else "tab20"](place)
        axes.scatter(x[chosen], y[chosen], s=10, linewidths=0, color=colour, label=f" {name}")
