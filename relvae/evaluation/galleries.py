"""The figures of captioned validation images: the predictor's mistakes, each relation's, and the learned order."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor, broadcast_tensors

from relvae.data.datasets import Dataset, Pairs
from relvae.evaluation.drawing import WIDTH, png, relation_title, short
from relvae.evaluation.relations import balanced_accuracy, pairs_to_score
from relvae.models.trained import TrainedModel
from relvae.relations import Relation

MAX_IMAGES = 1500
MAX_PAIRS = 8000
MAX_PANELS = 3
IN_A_ROW = 4
ROWS = 3
REFERENCES = 24
TITLE_INCHES = 0.3
ROW_INCHES = 1.45
NAME_LENGTH = 14


class _Panel(NamedTuple):
    """Rows of validation images, each as its index and its caption."""

    title: str
    rows: list[list[tuple[int, str]]]


def draw_all(model: TrainedModel, dataset: Dataset, codes: Tensor, predicted: np.ndarray | None) -> dict[str, bytes]:
    """`codes` are those of the validation images, and `predicted` their classes' probabilities, if there are any."""
    inputs = dataset.splits["val"].inputs
    candidates = range(min(len(inputs), MAX_IMAGES))
    pictured = np.array([index for index in candidates if inputs.pictures([index]) is not None], int)
    if not len(pictured):
        return {}
    relations = model.relations[:MAX_PANELS]
    errors = []
    if not dataset.is_cross_validated:  # With folds, this model has trained on these images, and would hardly err.
        errors = [_wrong_pairs(model, dataset, codes, name, pictured) for name in relations]
    panels = {
        "mistakes": [] if predicted is None else [_wrong_labels(dataset, predicted, pictured)],
        "errors": [panel for panel in errors if panel],
        "order": [_in_order(model, dataset, codes, name, pictured) for name in relations if _ranks(name, dataset)],
    }
    return {name: _draw(dataset, parts) for name, parts in panels.items() if parts}


def _ranks(relation: str, dataset: Dataset) -> bool:
    """Whether it orders the images. One that comes from judged pairs does, by how often it holds of them."""
    return Relation.parse(relation).is_order or (relation != "Eq" and dataset.judged(relation) is not None)


def _true_value(dataset: Dataset, relation: str, index: int) -> str:
    """What the relation compares, for one image, or nothing if that is unknown."""
    parsed = Relation.parse(relation)
    factor = dataset.factor(parsed.factor) if parsed.factor else None
    value = dataset.splits["val"].values(factor)[index]
    if np.isnan(value):
        return ""
    levels = factor.levels if factor else dataset.classes
    return short(levels[int(value)] if levels else float(value), 14)


def _file_name(dataset: Dataset, index: int) -> str:
    """An image's name, without its folders if those make it too long."""
    names = dataset.splits["val"].names
    path = "" if names is None else str(names[index])
    return short(path if len(path) <= NAME_LENGTH else path.rpartition("/")[2], NAME_LENGTH)


def _in_rows(tiles: list[tuple[int, str]]) -> list[list[tuple[int, str]]]:
    return [tiles[start : start + IN_A_ROW] for start in range(0, len(tiles), IN_A_ROW)]


def _wrong_labels(dataset: Dataset, probabilities: np.ndarray, pictured: np.ndarray) -> _Panel:
    labels = dataset.splits["val"].labels
    predicted = probabilities.argmax(axis=1)
    is_wrong = (labels >= 0) & (predicted != labels)
    names = [short(name, 10) for name in dataset.classes]
    wrong = pictured[is_wrong[pictured]]
    confidence = probabilities[wrong].max(axis=1)
    worst = wrong[np.argsort(-confidence, kind="stable")][: IN_A_ROW * ROWS]
    tiles = []
    for index in worst:
        lines = [_file_name(dataset, index), f"true: {names[labels[index]]}", f"said: {names[predicted[index]]}"]
        tiles.append((index, "\n".join(lines)))
    return _Panel(f"{is_wrong.sum()} of {(labels >= 0).sum()} predictions are wrong", _in_rows(tiles))


def _wrong_pairs(
    model: TrainedModel, dataset: Dataset, codes: Tensor, relation: str, pictured: np.ndarray
) -> _Panel | None:
    pairs = pairs_to_score(relation, dataset, "val")
    first = dataset.first_index("val")
    pairs = pairs.where((pairs.a >= first) & (pairs.b >= first))
    pairs = Pairs(*(column[:MAX_PAIRS] for column in pairs))
    if pairs.true.all() or not pairs.true.any():
        return None
    a = pairs.a - first
    b = pairs.b - first
    logits = model.relation_logits(relation, codes[a], codes[b]).cpu().numpy()
    is_pictured = np.isin(a, pictured) & np.isin(b, pictured)
    wrong = np.flatnonzero(((logits > 0) != pairs.true) & is_pictured)
    shown: set[int] = set()
    upper: list[tuple[int, str]] = []
    lower: list[tuple[int, str]] = []
    for pair in wrong[np.argsort(-np.abs(logits[wrong]), kind="stable")]:
        images = {a[pair], b[pair]}
        if len(upper) < IN_A_ROW and shown.isdisjoint(images):
            shown |= images
            answer = "said yes, is no" if logits[pair] > 0 else "said no, is yes"
            upper.append((a[pair], _true_value(dataset, relation, a[pair])))
            lower.append((b[pair], f"{_true_value(dataset, relation, b[pair])}\n{answer}".strip()))
    error = 1 - balanced_accuracy(logits > 0, pairs.true)
    return _Panel(f"{relation_title(relation)}, upper to lower: {error:.1%} wrong", [upper, lower] if upper else [])


def _in_order(model: TrainedModel, dataset: Dataset, codes: Tensor, relation: str, pictured: np.ndarray) -> _Panel:
    a, b = broadcast_tensors(codes[pictured][:, None], codes[None, :REFERENCES])
    logits = model.relation_logits(relation, a.flatten(0, 1), b.flatten(0, 1)).view(len(a), -1)
    win_rates = logits.sigmoid().mean(dim=1).cpu()
    ranked = pictured[win_rates.argsort(stable=True).numpy()]
    if Relation.parse(relation).predicate == "Ls":
        ranked = ranked[::-1]
    count = min(len(ranked), IN_A_ROW * ROWS)
    shown = ranked[np.linspace(0, len(ranked) - 1, count).astype(int)]
    ends = {shown[0]: "LOW END", shown[-1]: "HIGH END"}
    tiles = []
    for index in shown:
        value = _true_value(dataset, relation, index)
        truth = f"true: {value}" if value else ""
        tiles.append((index, f"{truth}\n{ends.get(index, '')}".strip()))
    return _Panel(f"{relation_title(relation)}: low to high, in reading order", _in_rows(tiles))


def _draw(dataset: Dataset, panels: list[_Panel]) -> bytes:
    height = sum(TITLE_INCHES + ROW_INCHES * len(panel.rows) for panel in panels)
    figure = Figure(figsize=(WIDTH, height))
    side = WIDTH / IN_A_ROW
    top = 0.0
    axes = figure.add_axes((0, 0, 1, 1))  # Its units are inches from the top left.
    axes.set_axis_off()
    for panel in panels:
        axes.text(0.03, top + 0.06, panel.title, va="top", size=10, weight="bold")
        top += TITLE_INCHES
        for row in panel.rows:
            for column, (index, caption) in enumerate(row):
                pictures = dataset.splits["val"].inputs.pictures([index])
                assert pictures is not None
                picture = pictures[0].transpose(1, 2, 0)
                middle = (column + 0.5) * side
                tall, wide = 0.94 * side * np.array(picture.shape[:2]) / max(picture.shape[:2])
                axes.imshow(picture, extent=(middle - wide / 2, middle + wide / 2, top + tall, top))
                axes.text(middle, top + tall + 0.03, caption, ha="center", va="top", size=8)
            top += ROW_INCHES
    axes.set(xlim=(0, WIDTH), ylim=(height, 0))
    return png(figure)
