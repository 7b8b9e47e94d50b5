"""A run's figures, as PNG bytes by name. All show validation images."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from torch import Tensor

from relvae.data.datasets import Dataset, Factor
from relvae.data.inputs import Pixels
from relvae.engine import hardware
from relvae.engine.randomness import seeded
from relvae.evaluation import galleries, matrices
from relvae.evaluation.base import EvaluationContext
from relvae.evaluation.disentanglement import FactorCodes, information
from relvae.evaluation.drawing import HELD_OUT, MAX_CLASSES_SHOWN, PIXELS, SEEN, WIDTH, png, short, tiled
from relvae.models.decoders import DynamicComparator
from relvae.models.trained import TrainedModel
from relvae.relations import FactorKind

IN_A_ROW = 7
MAX_ROWS = 10
MAX_POINTS = 1500
MAX_MAPS = 4
ROW_NAME_PIXELS = 90


def files(model: TrainedModel, subject: EvaluationContext) -> dict[str, bytes]:
    """The figures of the subject's first replica, which is `model`, by their names in a run folder."""
    config = subject.config
    device = subject.device
    with hardware.arithmetic(config.threads, config.precision, device), seeded("figures", device=device):
        classes = subject.class_probabilities()
        drawn = draw_all(model, subject.dataset, subject.coded("val").codes[0], classes)
    return {f"figures/{name}.png": content for name, content in drawn.items()}


@torch.no_grad()
def draw_all(
    model: TrainedModel, dataset: Dataset, codes: Tensor, predicted: np.ndarray | None = None
) -> dict[str, bytes]:
    """`codes` are those of the validation images, and `predicted` their classes' probabilities, if there are any."""
    inputs = dataset.splits["val"].inputs
    labels = dataset.splits["val"].labels
    points = codes.cpu().numpy()
    withheld = dataset.withheld(model.config)
    present = [label for label in dict.fromkeys([*withheld, *range(len(dataset.classes))]) if label in labels]
    shown = sorted(present[:MAX_CLASSES_SHOWN])
    members = [np.flatnonzero(labels == label) for label in shown]
    names = [short(dataset.classes[label], 11) for label in shown]
    held = [label in withheld for label in shown]
    figures = galleries.draw_all(model, dataset, codes, predicted) | {"latents": _maps(dataset, points[:MAX_POINTS])}
    if isinstance(inputs, Pixels):
        one_of_each_class = [member[0] for member in members]
        candidates = dict.fromkeys([*one_of_each_class, *range(len(inputs))])
        examples = list(candidates)[:IN_A_ROW]
        rebuilt = torch.cat([inputs.take(examples), model.decode(codes[examples])])
        figures |= {"reconstructions": _grid(rebuilt, len(examples)), "traversals": _traversals(model, codes)}
    if shown:
        figures["number_line"] = _number_line(model, points, labels, members, names, held)
    if shown and model.relations:
        figures["relations"] = matrices.relations(model, codes, members, names, held)
    if predicted is not None:
        figures["confusion"] = matrices.confusion(dataset, predicted.argmax(axis=1))
    by_factor = matrices.factors(dataset, points) if dataset.factors else None
    if by_factor:
        figures["factors"] = by_factor
    return figures


def _grid(images: Tensor, columns: int, row_names: Sequence[str] = ()) -> bytes:
    """The images in rows, enlarged to a figure's width. Each row's name is written to its left."""
    picture = Image.fromarray(tiled(images.mul(255).round().byte().numpy(), columns))
    margin = ROW_NAME_PIXELS if row_names else 0
    zoom = max(1, (PIXELS - margin) // picture.width)
    enlarged = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
    page = Image.new("RGB", (margin + enlarged.width, enlarged.height), "white")
    page.paste(enlarged, (margin, 0))
    for row, name in enumerate(row_names):
        middle = (row + 0.5) * page.height / len(row_names)
        ImageDraw.Draw(page).text((margin / 2, middle), name, "black", anchor="mm", font_size=20)
    buffer = io.BytesIO()
    page.save(buffer, "png")
    return buffer.getvalue()


def _traversals(model: TrainedModel, codes: Tensor) -> bytes:
    """One row for each of the widest units, from its 1st to its 99th percentile."""
    rows = []
    widest = codes.std(dim=0).argsort(descending=True, stable=True)[:MAX_ROWS]
    units = sorted(widest.tolist())
    for unit in units:
        row = codes[:1].repeat(IN_A_ROW, 1)
        low, high = np.percentile(codes[:, unit].cpu().numpy(), [1, 99])
        row[:, unit] = torch.linspace(low, high, len(row), device=row.device)
        rows.append(row)
    return _grid(model.decode(torch.cat(rows)), IN_A_ROW, [f"unit {unit}" for unit in units])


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
        unit = int(decoder.masks().sum(dim=0).argmax())
        reason = "the relations read most"
    else:
        nats = information(FactorCodes(codes[labels >= 0], labels[labels >= 0]))
        unit = int(nats.argmax())
        reason = "says most of the class"
    figure = Figure(figsize=(WIDTH, 3.4))
    left = 0.11 + 0.018 * max(map(len, names))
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
    directions = np.linalg.eigh(centred.T @ centred).eigenvectors  # The one that varies most is the last.
    x, y = (centred @ directions[:, [-1, -2]]).T
    factors: list[Factor | None] = list(dataset.factors)
    if dataset.classes or not factors:
        factors.insert(0, None)  # It stands for the label.
    factors = factors[:MAX_MAPS]
    figure = Figure(figsize=(WIDTH, 3.2 * len(factors)))
    for row, factor in enumerate(reversed(factors)):
        axes = figure.add_axes((0.02, (row + 0.02) / len(factors), 0.6, 0.88 / len(factors)))
        axes.set_axis_off()
        values = dataset.splits["val"].values(factor)[: len(x)]
        levels = factor.levels if factor else dataset.classes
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
        name = short(factor.name, 30) if factor else "class"
        figure.text(0.02, (row + 0.93) / len(factors), f"by {name}", size=10)
    return png(figure)


def _groups(values: np.ndarray, levels: Sequence[Any]) -> list[tuple[str, np.ndarray]]:
    """The points of each common level, or else of each fifth of a continuous factor, as a name and a mask."""
    known = ~np.isnan(values)
    if levels:
        sizes = np.bincount(values[known].astype(int), minlength=len(levels))
        commonest = np.argsort(-sizes, kind="stable")[:MAX_CLASSES_SHOWN]
        return [(short(levels[level], 16), values == level) for level in np.sort(commonest)]
    if not known.any():
        return []
    starts = np.unique(np.quantile(values[known], np.linspace(0, 0.8, 5)))
    fifths = np.digitize(values, starts)
    return [(f"from {start:.3g}", known & (fifths == number)) for number, start in enumerate(starts, 1)]


def _colour(
    axes: Any, x: np.ndarray, y: np.ndarray, values: np.ndarray, levels: Sequence[Any], is_ordered: bool
) -> None:
    """Scatter the points in a colour for each group, over the rest in grey."""
    groups = _groups(values, levels)
    rest = np.ones(len(x), bool)
    for _, chosen in groups:
        rest &= ~chosen
    if rest.any():
        label = "no label" if np.isnan(values[rest]).all() else "others"
        axes.scatter(x[rest], y[rest], s=7, linewidths=0, color="silver", label=label)
    for place, (name, chosen) in enumerate(groups):
        if is_ordered and len(groups) <= 7:
            colour = colormaps["viridis"](place / max(1, len(groups) - 1) * 0.95)
        else:
            colour = colormaps["tab10" if len(groups) <= 10 else "tab20"](place)
        axes.scatter(x[chosen], y[chosen], s=10, linewidths=0, color=colour, label=f" {name}")
