"""Saved views for MLflow's UI, whose own first view is one folded row without a metric."""

import json
from typing import Any

from sweeps.spec.spec import Spec
from sweeps.tracking.summaries import FIELD, LOG_FIELD, is_number

TAG = "mlflow.sharedViewState."
FIRST = "cells"


def link(address: str, experiment_id: str) -> str:
    return f"{address}/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={FIRST}"


def outdated(spec: Spec, present: dict[str, str]) -> dict[str, str]:
    """The experiment tags to set. A view that the user has saved over is theirs."""
    return {
        key: value
        for key, value in _view_tags(spec).items()
        if present.get(key) != value and '"updatedAt"' not in present.get(key, "")
    }


def _metric(name: str) -> str:
    return f"metrics.`{name}`"


def _tag(name: str) -> str:
    return f"tags.`{name}`"


def _view(query: str, order: str, ascending: bool, widths: dict[str, int], names: int = 200) -> dict[str, Any]:
    """A view's state. `widths` has its columns, and `names` is the width of the runs' names."""
    return {
        "searchFilter": query,
        "orderByKey": order,
        "orderByAsc": ascending,
        "selectedColumns": list(widths),
        "columnOrder": ["attributes.`Run Name`", *widths],
        "columnWidths": {"attributes.`Run Name`": names} | widths,
    }


def _scores(*names: str) -> dict[str, int]:
    return {_metric(name): 36 + 7 * len(name) for name in names}


def _view_tags(spec: Spec) -> dict[str, str]:
    """All our views as experiment tags, in the form that the UI itself saves."""
    objective = spec.objective
    numeric = [field for field, bounds in spec.search.items() if all(map(is_number, bounds.ends()))]
    fields = _scores(*(FIELD + field for field in numeric))
    fields |= {f"params.`{field}`": 140 for field in spec.search if field not in numeric}
    ranking = {_tag("standing"): 175, _tag("score"): 80, _tag("winner_values"): 250}
    if spec.confirm_seeds:
        ranking |= {_tag("retrained_val"): 130, _tag("retrained_test"): 135, _tag("confirmed_on"): 130}
    ranking |= {_metric("rank"): 80, _tag("warning"): 600}
    axes = [(LOG_FIELD if spec.search[field].log else FIELD) + field for field in numeric]
    parallel = {
        "type": "PARALLEL",
        "uuid": "parallel",
        "metricSectionId": "search",
        "selectedParams": [field for field in spec.search if field not in numeric],
        "selectedMetrics": [*axes, objective.val],
    }
    charts = {
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # Or the sections are sorted by name.
        "compareRunCharts": [parallel],
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1, "cardHeight": 500}],
    }
    scored, trials = _scores(objective.val), "tags.kind = 'trial'"
    outcome = {_tag("state"): 100, _metric("step_reached"): 130, _tag("reason"): 400}
    warning, progress = {_tag("warning"): 600}, {_tag("state"): 100, _tag("progress"): 140}
    by_rank, by_score = (_metric("rank"), True), (_metric(objective.val), not objective.maximise)
    views = {
        FIRST: _view("tags.kind = 'cell'", *by_rank, ranking, 150),
        "summary": _view("tags.kind = 'sweep'", *by_rank, progress | {_tag("champion_cell"): 160} | ranking, 150),
        "winners": _view("tags.winner = 'true'", *by_rank, ranking, 150),
        "trials": _view(trials, *by_score, {_tag("state"): 100} | scored | fields | warning, 300) | charts,
        "all-trials": _view(trials, _metric("step_reached"), True, outcome | scored | fields | warning),
        "progress": _view("tags.kind = 'cell'", *by_rank, progress | {_tag("score"): 80} | ranking),
    }
    return {
        TAG + key: json.dumps({"name": key.replace("-", " ").capitalize(), "createdAt": 0, "state": json.dumps(state)})
        for key, state in views.items()
    }
