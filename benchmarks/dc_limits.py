"""Redraws docs/images/dc_limits.png: the two ways in which plain DC fails on neighbours. It trains two runs."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn.functional import softplus

import relvae
from relvae.evaluation.drawing import HELD_OUT, SEEN
from relvae.ingest.loading import load_dataset
from relvae.models.decoders import DynamicComparator
from sweeps.report.plots import STYLE

DIGITS = [4, 5, 6]
BEST_READING = {"lambda": 1200, "relation_learning_rate": 8e-3, "squared_distance": True, "held_out": DIGITS}
SEEDS = 3001, 3002
PAIRS = 900
POINTS = 3000

# The validation images' codes, and the decoder, whose first relation is Eq.
Model = tuple[np.ndarray, DynamicComparator]


def distances(axes: Any, model: Model, labels: np.ndarray) -> None:
    codes, decoder = model
    mask = decoder.masks()[0].numpy()
    bias = decoder.distance_bias[0].numpy()
    members = {digit: codes[labels == digit][:PAIRS] for digit in DIGITS}
    for gap, name, colour in ((0, "the same digit", SEEN), (1, "neighbours", HELD_OUT), (2, "two apart", "grey")):
        pairs = [members[a] - np.roll(members[a + gap], 1, axis=0) for a in DIGITS if a + gap in DIGITS]
        lengths = np.linalg.norm(mask * (np.concatenate(pairs) + bias), axis=1)
        axes.hist(lengths, np.linspace(0, 5, 41), density=True, histtype="step", color=colour, label=name)
    axes.axvline(float(softplus(decoder.width[0]).sqrt()), color="black", linestyle=":", label="Eq's threshold")
    axes.set(xlabel="distance between two held-out images", yticks=[], title="Eq on the number line")
    axes.legend(frameon=False)


def two_units(axes: Any, model: Model, labels: np.ndarray) -> None:
    codes, decoder = model
    line = int(decoder.masks()[1].argmax())
    other = next(int(unit) for unit in decoder.masks()[0].argsort(descending=True) if unit != line)
    colours = np.where(np.isin(labels[:POINTS], DIGITS), HELD_OUT, SEEN)
    axes.scatter(*codes[:POINTS, [line, other]].T, s=3, linewidths=0, c=colours, alpha=0.5)
    for digit in range(10):
        middle = np.median(codes[labels == digit][:, [line, other]], axis=0)
        axes.text(*middle, str(digit), ha="center", va="center", weight="bold", size=12)
    axes.set(xlabel="the number line (orange: held out)", ylabel="Eq's other unit", title="Eq on two units")


@torch.no_grad()
def draw(on_the_line: Model, off_it: Model, labels: np.ndarray) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        left, right = figure.subplots(1, 2)
        distances(left, on_the_line, labels)
        two_units(right, off_it, labels)
        figure.savefig(Path(__file__).parents[1] / "docs/images/dc_limits.png", dpi=100)


if __name__ == "__main__":
    trained = [relvae.train("paper-dc", set=BEST_READING | {"seed": seed}, device="cpu") for seed in SEEDS]
    val = load_dataset(trained[0].config).splits["val"]
    on_the_line, off_it = [(model.encode(val.images).numpy(), model.joint.relations) for model in trained]
    draw(on_the_line, off_it, val.labels)
