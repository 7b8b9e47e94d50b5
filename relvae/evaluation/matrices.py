"""The figures that are shaded tables: the confusion matrix, the relations by class, and the factors by unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from relvae.data.datasets import Dataset, Factor
from relvae.evaluation.disentanglement import FactorCodes, information
from relvae.evaluation.drawing import HELD_OUT, MAX_CLASSES_SHOWN, WIDTH, png, relation_title, short
from relvae.models.trained import TrainedModel

MAX_UNITS = 12
MAX_FACTORS = 8
PAIRS_A_SQUARE = 24
# A unit carries a factor alone if it has LEAST_SHARE of the factor's entropy, and CLEAR_LEAD times the next unit's.
LEAST_SHARE = 0.2
CLEAR_LEAD = 2


def _shade(
    axes: Any, shares: np.ndarray, rows: Sequence[str], columns: Sequence[str], marked: Sequence[bool] = ()
) -> None:
    """Shares from 0 to 1 as blue squares. Names are plain text: matplotlib's ticks cost more than all the rest."""
    axes.imshow(shares, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    axes.set_axis_off()
    colours = [HELD_OUT if is_marked else "black" for is_marked in marked] or ["black"] * max(shares.shape)
    turn = 90 if max(map(len, columns)) * len(columns) > 36 else 0
    for row, name in enumerate(rows):
        axes.text(-0.55, row, f"{name} ", color=colours[row], size=8, ha="right", va="center")
    for column, name in enumerate(columns):
        axes.text(column, len(rows) - 0.4, name, color=colours[column], size=8, ha="center", va="top", rotation=turn)


def _write(axes: Any, shares: np.ndarray, texts: np.ndarray) -> None:
    size = 8 if len(shares) <= 12 else 5
    for (row, column), text in np.ndenumerate(texts):
        if text:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, text, color=colour, size=size, ha="center", va="center")


def confusion(dataset: Dataset, predicted: np.ndarray) -> bytes:
    """The confusion matrix, with each class's recall. Of many classes, it shows those recalled worst."""
    labels = dataset.splits["val"].labels
    count = len(dataset.classes)
    is_labelled = labels >= 0
    labels = labels[is_labelled]
    predicted = predicted[is_labelled]
    sizes = np.bincount(labels, minlength=count)
    hits = np.bincount(labels[labels == predicted], minlength=count)
    recalls = np.where(sizes, hits / sizes.clip(1), np.inf)
    shown = np.sort(np.argsort(recalls, kind="stable")[:MAX_CLASSES_SHOWN])
    counts = np.array([np.bincount(predicted[labels == label], minlength=count)[shown] for label in shown])
    shares = counts / sizes[shown, None].clip(1)
    names = [short(dataset.classes[label], 11) for label in shown]
    figure = Figure(figsize=(WIDTH, 3.8))
    left = 0.06 + 0.016 * max(map(len, names))
    bottom = 0.09 + 0.016 * max(map(len, names))
    axes = figure.add_axes((left, bottom, 0.86 - left, 0.9 - bottom))
    _shade(axes, shares, names, names)
    _write(axes, shares, np.where(counts, counts.astype(str), ""))
    for row, label in enumerate(shown):
        recall = f" {recalls[label]:.2f}" if sizes[label] else " none"
        axes.text(len(shown) - 0.45, row, recall, size=9, va="center")
    which = "" if len(shown) == count else f": the {len(shown)} worst of {count}"
    figure.text(0.02, 0.93, f"true class{which}", size=9, weight="bold")
    figure.text(0.86, 0.93, "recall", size=9, weight="bold")
    figure.text(0.54, 0.015, "predicted class", size=9, weight="bold", ha="center")
    worst = recalls.argmin()
    return png(figure, f"The lowest recall is {recalls[worst]:.2f}, for the class {dataset.classes[worst]}.")


def relations(
    model: TrainedModel, codes: Tensor, members: Sequence[np.ndarray], names: list[str], held: list[bool]
) -> bytes:
    """Each relation's mean score for each pair of classes. `members` has each class's images."""
    left = torch.stack([codes[np.resize(member, PAIRS_A_SQUARE)] for member in members])
    right = torch.stack([codes[np.resize(np.roll(member, -1), PAIRS_A_SQUARE)] for member in members])
    a, b = (side.flatten(0, 2) for side in torch.broadcast_tensors(left[:, None], right[None]))
    panel = 2.9 + 0.06 * max(map(len, names))
    height = panel * len(model.relations) + 0.25
    figure = Figure(figsize=(WIDTH, height))
    for place, relation in enumerate(model.relations):
        top = 1 - place * panel / height
        axes = figure.add_axes((0.24, top - 2.7 / height, 0.6, 2.4 / height))
        probabilities = model.relation_logits(relation, a, b).sigmoid()
        scores = probabilities.view(len(members), len(members), -1).mean(dim=2)
        _shade(axes, scores.cpu().numpy(), names, names, held)
        figure.text(0.54, top - 0.22 / height, f"{relation_title(relation)}, row to column", size=10, ha="center")
    key = "white: never; blue: always" + ("; orange: held out from Eq" if any(held) else "")
    figure.text(0.5, 0.06 / height, key, ha="center", size=9)
    return png(figure)


def factors(dataset: Dataset, codes: np.ndarray) -> bytes | None:
    """How much each latent unit says of each factor and of the label, and whether the factors are separated."""
    columns: dict[Factor | None, np.ndarray] = {}
    for factor in (*dataset.factors[:MAX_FACTORS], None):
        values = dataset.splits["val"].values(factor)
        known = ~np.isnan(values)
        if len(np.unique(values[known])) > 1:
            is_continuous = factor is not None and factor.kind.is_continuous
            columns[factor] = _shares(FactorCodes(codes[known], values[known], is_continuous))
    if not any(columns):
        return None
    names = [short(factor.name, 12) if factor else "class" for factor in columns]
    shares = np.stack(list(columns.values()), axis=1)
    units = np.sort(np.argsort(-shares.max(axis=1), kind="stable")[:MAX_UNITS])
    figure = Figure(figsize=(WIDTH, 3.8))
    axes = figure.add_axes((0.16, 0.2, 0.8, 0.7))
    _shade(axes, shares[units], [f"unit {unit}" for unit in units], names)
    _write(axes, shares[units], np.char.mod("%.2f", shares[units]))
    finding = separation({factor.name: by_unit for factor, by_unit in columns.items() if factor})
    figure.text(0.5, 0.94, finding.partition(":")[0], size=10, weight="bold", ha="center")
    return png(figure, finding)


def _shares(sample: FactorCodes) -> np.ndarray:
    """Each unit's share of the factor's entropy, beyond what it gets by chance on so few images."""
    shuffled = sample._replace(values=np.random.default_rng(0).permutation(sample.values))
    chance = information(shuffled)
    attainable = np.maximum(sample.factor_entropy() - chance, 1e-9)
    return ((information(sample) - chance) / attainable).clip(0, 1)


def separation(shares: dict[str, np.ndarray]) -> str:
    """A sentence on whether each factor has a unit of its own, given each one's shares by unit."""
    best = {name: int(by_unit.argmax()) for name, by_unit in shares.items()}
    faults = []
    for name, by_unit in shares.items():
        first, second = [*sorted(by_unit, reverse=True), 0.0][:2]
        rivals = [shares[other][best[name]] for other in shares if other != name]  # Other factors on its unit.
        if first < LEAST_SHARE:
            faults.append(f"no single unit carries {name}")
        elif first < CLEAR_LEAD * second:
            faults.append(f"{name} is spread over several units")
        elif first < CLEAR_LEAD * max(rivals, default=0):
            faults.append(f"{name} shares unit {best[name]}")
    if faults:
        return f"The factors are not separated: {', and '.join(faults)}."
    carriers = [f"unit {unit} carries {name}" for name, unit in best.items()]
    return f"The factors are separated: {', '.join(carriers)}."
