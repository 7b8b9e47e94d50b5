"""The report's plots, as PNG bytes. A plot with nothing to show is None."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from relvae.metrics import Floor
from relvae.metrics import floor as metric_floor
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Role
from sweeps.results.intervals import Estimate
from sweeps.results.standings import Standing, Standings
from sweeps.spec.ranges import shown

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
TRANSFER = ("zero_shot_f1", "rpm_accuracy")
MAX_PANELS = 32


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def _panels(count: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(min(9, 5.5 * columns), rows * height + 0.4), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.set_visible(False)
    return figure, panels[:count]


def _colour(index: int) -> Any:
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _floor(axes: Any, floor: Floor | None, vertical: bool = False) -> None:
    if floor:
        draw = axes.axvline if vertical else axes.axhline
        draw(floor.score, color="grey", linestyle=":", linewidth=1, label=floor.name)


def _legend(figure: Figure, panels: Sequence[Any]) -> None:
    entries = {
        label: handle for axes in panels for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if 0 < len(entries) <= 21:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(5, len(entries)), frameon=False)


def score(table: Standings, result: Standing, metric: str) -> Estimate | None:
    """The test figure over fresh seeds if the sweep is confirmed, and else the winner's own."""
    if table.confirmed:
        return result.confirmed(f"test/{metric}")
    value = result.winner.metrics.get(f"val/{metric}") if result.winner else None
    return None if value is None else Estimate(value, None)


def _split(table: Standings) -> str:
    return "test" if table.confirmed else "val"


def headline_metrics(record: Record) -> list[str]:
    objective = record.manifest.spec.objective
    return list(dict.fromkeys([objective.metric, *objective.parts, *TRANSFER, "rpm_wren_accuracy"]))


def comparison(record: Record, table: Standings) -> bytes | None:
    """Decoders side by side, over the cells' other choices."""
    metrics = [name for name in headline_metrics(record) if any(score(table, result, name) for result in table.results)]
    results = sorted(table.results, key=lambda result: record.manifest.cells.index(result.cell))
    if not metrics:
        return None

    def group(result: Standing) -> str:
        choices = result.cell.choices.items()
        return (
            ", ".join(shown(v) if k == "context" else f"{k}={shown(v)}" for k, v in choices if k != "decoder") or "all"
        )

    groups = list(dict.fromkeys(map(group, results)))[: 2 * MAX_PANELS]
    decoders = list(dict.fromkeys(result.cell.choices.get("decoder", "") for result in results))
    figure, panels = _panels(len(metrics), 4, 1 + 0.17 * len(groups) * (1 + len(decoders)), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        for result in results:
            if group(result) in groups and (found := score(table, result, metric)):
                index = decoders.index(decoder := result.cell.choices.get("decoder", ""))
                place = groups.index(group(result)) + 0.6 * ((index + 0.5) / len(decoders) - 0.5)
                axes.errorbar(
                    found.mean,
                    place,
                    xerr=found.margin,
                    fmt="o",
                    capsize=3,
                    color=_colour(index),
                    label=decoder,
                )
        _floor(axes, metric_floor(metric), vertical=True)
        axes.set_yticks(range(len(groups)), groups)
        axes.set(xlabel=f"{_split(table)}/{metric}", ylim=(len(groups) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.2)
    _legend(figure, panels)
    return _png(figure)


def parameters(record: Record) -> bytes | None:
    spec, cells = record.manifest.spec, record.manifest.cells
    fields = [field for field in spec.search if any(field in cell.search and record.of(cell) for cell in cells)]
    if not fields:
        return None
    figure, panels = _panels(len(fields), 3, 3.2, sharey=True)
    for axes, field in zip(panels, fields, strict=True):
        # A range may have narrowed since some trials ran.
        bounds, ran = spec.search[field], [t.config[field] for c in cells if field in c.search for t in record.of(c)]
        choices = bounds.choices and list({repr(value): value for value in (*bounds.choices, *ran)}.values())
        for index, cell in enumerate(cells):
            for state in (State.PRUNED, State.FINISHED):
                trials = [trial for trial in record.of(cell) if trial.state is state and field in cell.search]
                values = [choices.index(t.config[field]) if choices else t.config[field] for t in trials]
                style = {"label": cell.name} if state is State.FINISHED else {"markerfacecolor": "none", "alpha": 0.6}
                axes.plot(
                    values,
                    [t.latest(spec.objective.val) for t in trials],
                    "o",
                    ms=5,
                    color=_colour(index),
                    **style,
                )
        if choices:
            axes.set_xticks(range(len(choices)), list(map(shown, choices)))
        elif bounds.log and min(ran) > 0:
            axes.set(xscale="log", xlim=(min(bounds.low, *ran) / 1.15, max(bounds.high, *ran) * 1.15))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if bounds.high < 100 * bounds.low else (1,)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        _floor(axes, spec.objective.floor)
        axes.set_xlabel(field)
    panels[0].set_ylabel(spec.objective.val)
    _legend(figure, panels)
    return _png(figure)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points that no other matches on both scores and beats on one, from left to right."""
    front: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return front[::-1]


def trade_off(record: Record) -> bytes | None:
    """Every finished search trial. If the search ran only one evaluation, the confirmation runs."""
    objective = record.manifest.spec.objective
    metrics, sign = (objective.parts, objective.merit(1)) if len(objective.parts) > 1 else (TRANSFER, 1)
    x, y = (f"val/{metric}" for metric in metrics)
    for role in Role:
        points = {
            cell.name: [
                (trial.metrics[x], trial.metrics[y])
                for trial in record.of(cell, role)
                if trial.finished and x in trial.metrics and y in trial.metrics
            ]
            for cell in record.manifest.cells
        }
        if any(points.values()):
            break
    else:
        return None
    figure, (axes,) = _panels(1, 1, 4.4)
    figure.set_figwidth(8)
    for index, (name, own) in enumerate(points.items()):
        if own:
            axes.plot(*zip(*own, strict=True), "o", ms=5, color=_colour(index), label=name)
    merits = pareto_front([(sign * a, sign * b) for own in points.values() for a, b in own])
    front = [(sign * a, sign * b) for a, b in merits]
    axes.plot(*zip(*front, strict=True), "o-", color="black", mfc="none", ms=11, linewidth=1, label="Pareto front")
    _floor(axes, metric_floor(metrics[0]), vertical=True)
    _floor(axes, metric_floor(metrics[1]))
    axes.set(xlabel=x, ylabel=y)
    _legend(figure, [axes])
    return _png(figure)


def curves(record: Record, table: Standings) -> bytes | None:
    objective = record.manifest.spec.objective
    results = [result for result in table.results if any(t.curve(objective.val) for t in result.trials)][:MAX_PANELS]
    if not results:
        return None
    figure, panels = _panels(len(results), 4, 2.3, sharex=True, sharey=True)
    for axes, result in zip(panels, results, strict=True):
        for trial in result.trials:
            kind = "winner" if trial is result.winner else trial.state.value
            colour = {"winner": "#d55e00", "finished": "#0072b2"}.get(kind, "darkgrey")
            if curve := trial.curve(objective.val):
                marker = "x" if kind == "pruned" else "o"
                style = {"zorder": 3 + (kind == "winner"), "ms": 4, "markevery": [-1], "linewidth": 1}
                axes.plot(list(curve), list(curve.values()), marker=marker, color=colour, label=kind, **style)
        _floor(axes, objective.floor)
        axes.set_title(result.cell.name, fontsize=9)
        axes.set_xlabel("step")
    panels[0].set_ylabel(objective.val)
    _legend(figure, panels)
    return _png(figure)
