"""The report's plots, as PNG bytes. Each has one panel, narrow enough to be read on a phone.

A colour means one thing in all of them: see `STYLES`. The page has the legend.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from relvae.metrics import Floor, built_in, floor
from sweeps.record.journal import Record
from sweeps.record.trial import Role, Trial
from sweeps.results.intervals import Estimate
from sweeps.results.rounds import Rounds
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import trivial_objective, trivial_score
from sweeps.results.wording import better, cell_title
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import shown

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9.5}
WIDTH, DPI = 3.6, 160
BEST, PLAIN, STOPPED, TROUBLED, REFERENCE = "#b0209c", "#33475b", "#a3adb8", "#c00000", "#0072b2"
STYLES: dict[str, dict[str, Any]] = {
    "pruned": {"marker": "o", "color": STOPPED, "mfc": "none", "ms": 4},
    "finished": {"marker": "o", "color": PLAIN, "ms": 4},
    "winner": {"marker": "D", "color": BEST, "ms": 6},
}
TRANSFER = ("zero_shot_f1", "rpm_accuracy")
MAX_ROWS = 60


def _panel(height: float = 2.5) -> Any:
    return Figure(figsize=(WIDTH, height), layout="constrained").subplots()


def _png(axes: Any) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png", dpi=DPI)
    return buffer.getvalue()


def _floor(axes: Any, level: Floor | None, vertical: bool = False) -> None:
    if level:
        (axes.axvline if vertical else axes.axhline)(level.score, color="black", linestyle=":", linewidth=1)


def _label(objective: Objective, metric: str, split: str = "val") -> str:
    """An axis's label, which says which way is better."""
    known = None if metric in objective.parts else built_in(metric)
    return f"{split}/{metric}\n({better(known.maximise if known else objective.maximise)})"


def _score_axis(axes: Any, objective: Objective, result: Standing) -> None:
    """Label the axis, and mark the trivial score unless it lies so far off that it would flatten the trials' own."""
    level, (low, high) = trivial_objective(objective, result.winner.metrics if result.winner else {}), axes.get_ylim()
    if level and 2 * low - high <= level.score <= 2 * high - low:
        _floor(axes, level)
    axes.set_ylabel(_label(objective, objective.metric))


def _by_kind(result: Standing) -> dict[str, list[Trial]]:
    kinds = {kind: [t for t in result.trials if t.state == kind and t is not result.winner] for kind in STYLES}
    return kinds | {"winner": result.ranked[:1]}


def score(table: Standings, result: Standing, metric: str) -> Estimate | None:
    """The test figure over fresh seeds if the sweep is confirmed, and else the winner's own."""
    if table.confirmed:
        return result.confirmed(f"test/{metric}")
    value = result.winner.metrics.get(f"val/{metric}") if result.winner else None
    return None if value is None else Estimate(value, None)


def headline_metrics(record: Record) -> list[str]:
    objective = record.manifest.spec.objective
    return list(dict.fromkeys([objective.metric, *objective.parts, *TRANSFER, "rpm_wren_accuracy"]))


def comparison(record: Record, table: Standings, metric: str) -> bytes | None:
    """A plot of the cells in their order. Each name stands above its mark, so that a long one takes no width."""
    rows = [(result, mean) for result in table.results[:MAX_ROWS] if (mean := score(table, result, metric))]
    if not rows:
        return None
    axes = _panel(0.9 + 0.36 * len(rows))
    for row, (result, estimate) in enumerate(rows):
        style = STYLES["winner" if any(result is leader for leader in table.leaders) else "finished"]
        axes.errorbar(estimate.mean, row, xerr=estimate.margin, capsize=3, **style)
        name = cell_title(result.cell)
        name = name if len(name) < 46 else f"{name[:21]}…{name[-22:]}"
        axes.text(0, row - 0.25, name, transform=axes.get_yaxis_transform(), size=9, in_layout=False)
    split, first = "test" if table.confirmed else "val", rows[0][0]
    metrics = (first.confirmations if table.confirmed else first.ranked)[0].metrics
    _floor(axes, trivial_score(metric, metrics, split), vertical=True)
    if (reference := metrics.get(f"{split}/reference/{metric}")) is not None:
        axes.axvline(reference, color=REFERENCE, linestyle="--", linewidth=1.2)
    axes.set(xlabel=_label(record.manifest.spec.objective, metric, split), yticks=[], ylim=(len(rows) - 0.6, -0.8))
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="x", alpha=0.2)
    return _png(axes)


def parameter(record: Record, result: Standing, field: str) -> bytes:
    """A searched field against the score. A trial that has none is a cross beyond the worst end."""
    objective, bounds, axes = record.manifest.spec.objective, result.cell.search[field], _panel()
    ran = [trial.config[field] for trial in result.trials]  # The range may have narrowed since.
    choices = bounds.choices and list({repr(value): value for value in (*bounds.choices, *ran)}.values())

    def places(trials: list[Trial]) -> list[float]:
        return [choices.index(trial.config[field]) if choices else trial.config[field] for trial in trials]

    for kind, of_kind in _by_kind(result).items():
        trials = [trial for trial in of_kind if field in result.cell.point(trial.config)]
        axes.plot(places(trials), [trial.latest(objective.val) for trial in trials], linestyle="", **STYLES[kind])
    if troubled := places([trial for trial in result.trials if trial.state.troubled]):
        axes.margins(y=0.15)
        heights = [0.04 if objective.maximise else 0.96] * len(troubled)
        axes.plot(troubled, heights, "x", color=TROUBLED, transform=axes.get_xaxis_transform())
    if choices:
        labels = [textwrap.fill(shown(choice), max(6, 36 // len(choices))) for choice in choices]
        axes.set_xticks(range(len(choices)), labels, rotation=90 if len(choices) > 6 else 0)
    elif bounds.log and (low := min(bounds.low, *ran)) > 0:
        axes.set(xscale="log", xlim=(low / 1.15, max(bounds.high, *ran) * 1.15))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if bounds.high < 100 * low else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    _score_axis(axes, objective, result)
    axes.set_xlabel(field)
    return _png(axes)


def curves(record: Record, result: Standing) -> bytes:
    objective, axes = record.manifest.spec.objective, _panel()
    for kind, trials in _by_kind(result).items():
        # One line for all trials of a kind, with gaps between them.
        points = [point for trial in trials for point in (*trial.curve(objective.val).items(), (math.nan, math.nan))]
        ends = [index - 1 for index, (step, _) in enumerate(points) if math.isnan(step)]
        if points:
            faint = len(trials) > 30
            axes.plot(
                *zip(*points, strict=True), markevery=ends, linewidth=1, alpha=0.3 if faint else 1, **STYLES[kind]
            )
    _score_axis(axes, objective, result)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel("step")
    return _png(axes)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points that no other matches on both scores and beats on one, from left to right."""
    front: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return front[::-1]


def traded(record: Record) -> tuple[tuple[str, ...], float]:
    """The two objectives, or else the two transfer tasks, and -1 if less of them is better."""
    objective = record.manifest.spec.objective
    return (objective.parts, objective.merit(1)) if len(objective.parts) > 1 else (TRANSFER, 1)


def front(record: Record) -> tuple[dict[tuple[float, float], Trial], list[tuple[float, float]]]:
    """Each finished trial by its two scores, and the front. If the search measured only one, the confirmation runs."""
    metrics, sign = traded(record)
    x, y = (f"val/{metric}" for metric in metrics)
    for role in (Role.SEARCH, Role.CONFIRMATION):
        runs = [t for t in record.trials.values() if t.role is role and t.finished and {x, y} <= t.metrics.keys()]
        if points := {(trial.metrics[x], trial.metrics[y]): trial for trial in runs}:
            return points, [(sign * a, sign * b) for a, b in pareto_front([(sign * a, sign * b) for a, b in points])]
    return {}, []


def trade_off(record: Record, table: Standings) -> bytes | None:
    (points, best), (metrics, _) = front(record), traded(record)
    if not points:
        return None
    axes, winners = _panel(3.2), {result.winner.key for result in table.results if result.winner}
    axes.plot(*zip(*points, strict=True), linestyle="", **STYLES["finished"])
    if won := [point for point, trial in points.items() if trial.key in winners]:
        axes.plot(*zip(*won, strict=True), linestyle="", **STYLES["winner"])
    axes.plot(*zip(*best, strict=True), "o-", color="black", mfc="none", ms=12, linewidth=1)
    _floor(axes, floor(metrics[0]), vertical=True)
    _floor(axes, floor(metrics[1]))
    objective = record.manifest.spec.objective
    axes.set(xlabel=_label(objective, metrics[0]), ylabel=_label(objective, metrics[1]))
    return _png(axes)


def learning_curve(record: Record, curve: Rounds) -> bytes:
    """The score of each round's champion against its number of labels, beside the plain probe's."""
    axes, labels = _panel(), [one.labels for one in curve.rounds]
    axes.plot(labels, [one.score for one in curve.rounds], label="relvae", linewidth=1, **STYLES["winner"])
    if probed := [(one.labels, one.reference) for one in curve.rounds if one.reference is not None]:
        axes.plot(*zip(*probed, strict=True), "o--", color=REFERENCE, ms=4, linewidth=1, label="plain probe")
    objective = record.manifest.spec.objective
    axes.set(xlabel="training labels and judged pairs", ylabel=_label(objective, objective.metric, curve.split))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(frameon=False)
    return _png(axes)
