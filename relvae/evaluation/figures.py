"""A run's figures, as PNG bytes by name. All show validation images."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from relvae.data.datasets import Dataset
from relvae.evaluation.disentanglement import Sample, information
from relvae.models.decoders import DynamicComparator
from relvae.models.trained import TrainedModel
from relvae.reading.pixels import viewable

MAX_CLASSES_SHOWN = 20
IMAGES_WITHOUT_CLASSES = 10
WIDTH = 4
HELD_OUT, SEEN, RIGHT = "#d55e00", "#0072b2", "#009e73"


@torch.no_grad()
def draw_all(model: TrainedModel, dataset: Dataset, codes: Tensor) -> dict[str, bytes]:
    images, labels = dataset.splits["val"].images, dataset.splits["val"].labels
    withheld = dataset.withheld(model.config)
    present = [label for label in dict.fromkeys([*withheld, *range(len(dataset.classes))]) if label in labels]
    shown = sorted(present[:MAX_CLASSES_SHOWN])
    members = [np.flatnonzero(labels == label) for label in shown]
    names = [str(dataset.classes[label]).replace("$", r"\$") for label in shown]
    held = [label in withheld for label in shown]
    firsts = [member[0] for member in members] or list(range(min(len(images), IMAGES_WITHOUT_CLASSES)))
    rebuilt = torch.cat([torch.tensor(images[firsts]) / 255, model.decode(codes[firsts])])
    figures = {"reconstructions": _grid(rebuilt, len(firsts)), "traversals": _traversals(model, codes)}
    if shown:
        figures["number_line"] = _number_line(model, codes.cpu().numpy(), labels, members, names, held)
    if shown and model.relations:
        figures["relations"] = _relations(model, codes, members, names, held)
    return figures


def png(figure: Figure) -> bytes:
    """600 pixels wide, whatever its inches. At `WIDTH` inches its text can be read on a phone."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=600 / figure.get_figwidth())
    return buffer.getvalue()


def tiled(images: np.ndarray, columns: int) -> np.ndarray:
    """Whole rows of uint8 images as one RGB picture. Importing torchvision for this would take every process 2 s."""
    tiles = np.pad(viewable(images), ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=127)
    _, channels, height, width = tiles.shape
    rows = tiles.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    return rows.reshape(-1, columns * width, channels)


def _grid(images: Tensor, columns: int) -> bytes:
    picture, buffer = Image.fromarray(tiled(images.mul(255).byte().numpy(), columns)), io.BytesIO()
    zoom = max(1, 560 // picture.width)
    picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST).save(buffer, "png")
    return buffer.getvalue()


def _traversals(model: TrainedModel, codes: Tensor) -> bytes:
    """One row for each of the widest dimensions, from its 1st to its 99th percentile."""
    rows = []
    for dimension in codes.std(dim=0).argsort(descending=True, stable=True)[:12].sort().values:
        row = codes[:1].repeat(11, 1)
        low, high = np.percentile(codes[:, dimension].cpu().numpy(), [1, 99])
        row[:, dimension] = torch.linspace(low, high, len(row), device=row.device)
        rows.append(row)
    return _grid(model.decode(torch.cat(rows)), len(rows[0]))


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
        dimension, reason = int(decoder.masks().sum(dim=0).argmax()), "DC's masks weigh most"
    else:
        nats = information(Sample(codes[labels >= 0], labels[labels >= 0]))
        dimension, reason = int(nats.argmax()), "says most about the class"
    figure = Figure(figsize=(WIDTH, 3.4))
    axes = figure.add_axes((0.18, 0.14, 0.79, 0.76))
    rows = np.concatenate([np.full(len(member[:150]), row) for row, member in enumerate(members)])
    points = np.concatenate([member[:150] for member in members])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    axes.scatter(codes[points, dimension], rows + jitter, s=4, linewidths=0, c=np.where(held, HELD_OUT, SEEN)[rows])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=f"dimension {dimension}, which {reason}", ylabel="class")
    axes.set_title("orange: held out from Eq" if any(held) else "", y=1, fontsize=10)
    return png(figure)


def _relations(
    model: TrainedModel, codes: Tensor, members: Sequence[np.ndarray], names: list[str], held: list[bool]
) -> bytes:
    count, samples = len(members), 24
    left = torch.stack([codes[np.resize(member, samples)] for member in members])
    right = torch.stack([codes[np.resize(np.roll(member, -1), samples)] for member in members])
    a, b = (side.flatten(0, 2) for side in torch.broadcast_tensors(left[:, None], right[None]))
    height = 3 * len(model.relations) + 0.4
    figure = Figure(figsize=(WIDTH, height))
    figure.subplots_adjust(left=0.15, right=0.95, bottom=0.75 / height, top=1 - 0.3 / height, hspace=0.35)
    for axes, relation in zip(figure.subplots(len(model.relations), squeeze=False).flat, model.relations, strict=True):
        scores = model.relation_logits(relation, a, b).sigmoid().view(count, count, samples).mean(dim=2)
        axes.imshow(scores.cpu().numpy(), vmin=0, vmax=1, cmap="Blues")
        axes.set_title(f"{relation}(row, column)", parse_math=False, y=1, fontsize=11)
        axes.set_axis_off()
        # Plain text for ticks: matplotlib's own cost more than the rest of the figures together.
        for index, (name, is_held) in enumerate(zip(names, held, strict=True)):
            style = {
                "color": HELD_OUT if is_held else "black",
                "weight": "bold" if is_held else "normal",
                "size": 8,
            }
            axes.text(-0.8, index, name[:8], style, ha="right", va="center")
            axes.text(index, count - 0.3, name[:8], style, ha="center", va="top", rotation=90 if len(name) > 2 else 0)
    figure.text(
        0.5, 0.05 / height, "white 0, blue 1" + ("; orange: held out from Eq" if any(held) else ""), ha="center", size=9
    )
    return png(figure)
