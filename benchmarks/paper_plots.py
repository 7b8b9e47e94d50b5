"""Redraws the paper's plots in docs/images from the study's tables in docs/study."""

import csv
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from sweeps.report.plots import STYLE

DOCS = Path(__file__).parents[1] / "docs"
CONTEXTS = {"none": "∅", "Eq": "Eq", "Eq+Gr": "Eq, Gr", "Eq+Gr+Su": "Eq, Gr, Su"}
SETS = {"2+5+7": "a", "4+5+6": "b", "7+8+9": "c"}
COLOURS = {"dc": "#0072b2", "ntn": "#d55e00", "dc-shared": "#009e73", "": "black"}

Rows = list[dict[str, str]]


def read(name: str) -> Rows:
    with (DOCS / "study" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def points(axes: Any, places: list[float], rows: Rows, metric: str, **style: Any) -> None:
    """Test means with their intervals. As in the paper, RPM accuracy is drawn as an error rate."""
    means = [float(row[f"test/{metric}"]) for row in rows]
    values = [1 - mean for mean in means] if metric == "rpm_accuracy" else means
    margins = [float(row[f"test/{metric}_ci95"]) for row in rows]
    axes.errorbar(places, values, margins, capsize=3, ms=5, **style)
    axes.grid(axis="y", alpha=0.2)


def by_context(axes: Any, rows: Rows, metric: str) -> None:
    for decoder, colour in COLOURS.items():
        chosen = [row for row in rows if row["decoder"] == decoder]
        if chosen:
            offset = {"dc": -0.15, "dc-shared": 0.15}.get(decoder, 0)
            places = [list(CONTEXTS).index(row["context"]) + offset for row in chosen]
            points(axes, places, chosen, metric, fmt="o", color=colour, label=decoder)
    axes.set_xticks(range(len(CONTEXTS)), CONTEXTS.values())
    axes.set(xlabel="context", xlim=(-0.5, len(CONTEXTS) - 0.5))


def transductive(figure: Figure) -> None:
    panels = figure.subplots(1, len(SETS), sharey=True)
    for axes, (digits, name) in zip(panels, SETS.items(), strict=True):
        rows = [row for row in read("transductive") if row["held_out"] == digits]
        by_context(axes, rows, "zero_shot_f1")
        axes.axhline(2 / 3, color="grey", linestyle=":", linewidth=1, label='always "equal"')
        axes.set_title(name + " = {" + digits.replace("+", ", ") + "}")
    panels[0].set_ylabel("zero-shot F1")


def inductive(figure: Figure) -> None:
    rows = read("inductive")
    error, curve, information = figure.subplots(1, 3)
    by_context(error, rows, "rpm_accuracy")
    by_context(information, rows, "mi_joint")
    by_beta = sorted(read("beta"), key=lambda row: float(row["beta"]))
    betas = [float(row["beta"]) for row in by_beta]
    points(curve, betas, by_beta, "rpm_accuracy", fmt="o-", color="black", linewidth=1)
    error.set(ylabel="RPM error", ylim=(0, None))
    curve.set(xlabel="β, without supervision", ylabel="RPM error", xticks=betas, ylim=(0, None))
    information.set_ylabel("digit information (mi_joint, nats)")


if __name__ == "__main__":
    for draw in (transductive, inductive):
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(12, 3.4), layout="constrained")
            draw(figure)
            figure.legend(
                *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
            )
            figure.savefig(DOCS / "images" / f"{draw.__name__}.png", dpi=110)
