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
from sweeps.record.messages import State
from sweeps.record.trial import Role, Trial
from sweeps.results.intervals import Estimate
from sweeps.results.rounds import LearningCurve
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import trivial_objective, trivial_score
from sweeps.results.wording import better, cell_title
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import shown

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9.5}
WIDTH = 3.6
DPI = 160
BEST = "#b0209c"
PLAIN = "#33475b"
STOPPED = "#a3adb8"
TROUBLED = "#c00000"
REFERENCE = "#0072b2"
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
        draw = axes.axvline if vertical else axes.axhline
        draw(level.score, color="black", linestyle=":", linewidth=1)


def _label(objective: Objective, metric: str, split: str = "val") -> str:
    """An axis's label, which says which way is better."""
    known = None if metric in objective.parts else built_in(metric)
    return f"{split}/{metric}\n({better(known.maximise if known else objective.maximise)})"


def _score_axis(axes: Any, objective: Objective, result: Standing) -> None:
    """Label the axis, and mark the trivial score unless it lies so far off that it would flatten the trials' own."""
    level = trivial_objective(objective, result.winner.metrics if result.winner else {})
    low, high = axes.get_ylim()
    if level and 2 * low - high <= level.score <= 2 * high - low:
        _floor(axes, level)
    axes.set_ylabel(_label(objective, objective.metric))


def _by_kind(result: Standing) -> dict[str, list[Trial]]:
    """The trials that have a score, by their key in `STYLES`."""
    others = [trial for trial in result.trials if trial is not result.winner]
    return {
        "pruned": [trial for trial in others if trial.state is State.PRUNED],
        "finished": [trial for trial in others if trial.finished],
        "winner": result.ranked[:1],
    }


def shown_split(record: Record, ranking: Standings) -> str:
    """The split whose scores the cells are plotted by: test, once all winners have a score on it."""
    name = record.manifest.spec.objective.test
    return "test" if ranking.confirmed and any(result.values(name) for result in ranking.results) else "val"


def _score(ranking: Standings, result: Standing, name: str) -> Estimate | None:
    """The mean over fresh seeds if the sweep is confirmed, and else the winner's own score."""
    if ranking.confirmed:
        return result.confirmed(name)
    value = result.winner.metrics.get(name) if result.winner else None
    return None if value is None else Estimate(value, None)


def headline_metrics(record: Record) -> list[str]:
    objective = record.manifest.spec.objective
    return list(dict.fromkeys([objective.metric, *objective.parts, *TRANSFER, "rpm_wren_accuracy"]))


def comparison(record: Record, ranking: Standings, metric: str) -> bytes | None:
    """A plot of the cells in their order. Each name stands above its mark, so that a long one takes no width."""
    split = shown_split(record, ranking)
    scores = [(result, _score(ranking, result, f"{split}/{metric}")) for result in ranking.results[:MAX_ROWS]]
    rows = [(result, score) for result, score in scores if score]
    if not rows:
        return None
    axes = _panel(0.9 + 0.4 * len(rows))
    for row, (result, score) in enumerate(rows):
        style = STYLES["winner" if any(result is leader for leader in ranking.leaders) else "finished"]
        axes.errorbar(score.mean, row, xerr=score.margin, capsize=3, **style)
        name = cell_title(result.cell)
        name = name if len(name) < 46 else f"{name[:21]}…{name[-22:]}"
        axes.text(0, row - 0.33, name, transform=axes.get_yaxis_transform(), size=9, in_layout=False)
        # Each cell has its own references. Their strokes stay clear of the names.
        metrics = (result.confirmations if ranking.confirmed else result.ranked)[0].metrics
        stroke = [row - 0.2, row + 0.2]
        trivial = trivial_score(metric, metrics, split)
        if trivial:
            axes.plot([trivial.score] * 2, stroke, color="black", linestyle=":", linewidth=1.2)
        reference = metrics.get(f"{split}/reference/{metric}")
        if reference is not None:
            axes.plot([reference] * 2, stroke, color=REFERENCE, linewidth=2)
        axes.axhline(row, color=STOPPED, linewidth=0.4, zorder=0)
    axes.set(xlabel=_label(record.manifest.spec.objective, metric, split), yticks=[], ylim=(len(rows) - 0.6, -0.8))
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return _png(axes)


def parameter(record: Record, result: Standing, field: str) -> bytes:
    """A searched field against the score. A trial that has none is a cross beyond the worst end."""
    objective = record.manifest.spec.objective
    bounds = result.cell.search[field]
    axes = _panel()
    ran = [trial.config[field] for trial in result.trials]  # The range may have narrowed since.
    choices = bounds.choices and list({repr(value): value for value in (*bounds.choices, *ran)}.values())

    def places(trials: list[Trial]) -> list[float]:
        return [choices.index(trial.config[field]) if choices else trial.config[field] for trial in trials]

    for kind, of_kind in _by_kind(result).items():
        trials = [trial for trial in of_kind if field in result.cell.point(trial.config)]
        axes.plot(places(trials), [trial.latest(objective.val) for trial in trials], linestyle="", **STYLES[kind])
    troubled = places([trial for trial in result.trials if trial.state.troubled])
    if troubled:
        axes.margins(y=0.15)
        heights = [0.04 if objective.maximise else 0.96] * len(troubled)
        axes.plot(troubled, heights, "x", color=TROUBLED, transform=axes.get_xaxis_transform())
    if choices:
        labels = [textwrap.fill(shown(choice), max(6, 36 // len(choices))) for choice in choices]
        axes.set_xticks(range(len(choices)), labels, rotation=90 if len(choices) > 6 else 0)
    elif bounds.log and min(bounds.low, *ran) > 0:
        low = min(bounds.low, *ran)
        axes.set(xscale="log", xlim=(low / 1.15, max(bounds.high, *ran) * 1.15))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if bounds.high < 100 * low else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.plot(bounds.ends(), [0, 0], alpha=0, transform=axes.get_xaxis_transform())  # It shows the whole range.
    if any(_by_kind(result).values()):
        _score_axis(axes, objective, result)
    else:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.text(0.5, 0.5, "No trial has a score.", transform=axes.transAxes, ha="center")
    axes.set_xlabel(field)
    return _png(axes)


def curves(record: Record, result: Standing) -> bytes | None:
    """Each trial's score by its training step. None if no trial has a score."""
    objective = record.manifest.spec.objective
    kinds = {kind: trials for kind, trials in _by_kind(result).items() if trials}
    if not kinds:
        return None
    axes = _panel()
    for kind, trials in kinds.items():
        # One line for all trials of a kind, with a gap after each.
        points: list[tuple[float, float]] = []
        ends = []
        for trial in trials:
            points += trial.curve(objective.val).items()
            ends.append(len(points) - 1)
            points.append((math.nan, math.nan))
        alpha = 0.3 if len(trials) > 30 else 1
        axes.plot(*zip(*points, strict=True), markevery=ends, linewidth=1, alpha=alpha, **STYLES[kind])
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
    finished = [trial for trial in record.trials.values() if trial.finished and {x, y} <= trial.metrics.keys()]
    for role in (Role.SEARCH, Role.CONFIRMATION):
        points = {(trial.metrics[x], trial.metrics[y]): trial for trial in finished if trial.role is role}
        if points:
            merits = [(sign * a, sign * b) for a, b in points]
            return points, [(sign * a, sign * b) for a, b in pareto_front(merits)]
    return {}, []


def trade_off(record: Record, ranking: Standings) -> bytes | None:
    """One of the two `traded` scores against the other, with the Pareto front."""
    points, best = front(record)
    metrics, _ = traded(record)
    if not points:
        return None
    axes = _panel(3.2)
    winners = {result.winner.key for result in ranking.results if result.winner}
    axes.plot(*zip(*points, strict=True), linestyle="", **STYLES["finished"])
    won = [point for point, trial in points.items() if trial.key in winners]
    if won:
        axes.plot(*zip(*won, strict=True), linestyle="", **STYLES["winner"])
    axes.plot(*zip(*best, strict=True), "o-", color="black", mfc="none", ms=12, linewidth=1)
    _floor(axes, floor(metrics[0]), vertical=True)
    _floor(axes, floor(metrics[1]))
    objective = record.manifest.spec.objective
    axes.set(xlabel=_label(objective, metrics[0]), ylabel=_label(objective, metrics[1]))
    return _png(axes)


def learning_curve(record: Record, curve: LearningCurve) -> bytes:
    """The score of each round's champion against its number of labels, beside the plain probe's."""
    axes = _panel()
    labels = [one.labels for one in curve.rounds]
    axes.plot(labels, [one.score for one in curve.rounds], label="relvae", linewidth=1, **STYLES["winner"])
    probed = [(one.labels, one.reference) for one in curve.rounds if one.reference is not None]
    if probed:
        axes.plot(*zip(*probed, strict=True), "o--", color=REFERENCE, ms=4, linewidth=1, label="plain probe")
    objective = record.manifest.spec.objective
    axes.set(xlabel="training labels and judged pairs", ylabel=_label(objective, objective.metric, curve.split))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(frameon=False)
    return _png(axes)
