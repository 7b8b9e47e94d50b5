"""Saved views for MLflow's UI, whose own first view is one folded row without a metric."""

import json
from typing import Any

from sweeps.spec.spec import Spec
from sweeps.tracking.summaries import FIELD, is_number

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
    """`widths` has its columns, and `names` is the width of the runs' names."""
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
    """In the form that the UI itself saves."""
    objective = spec.objective
    numeric = [field for field, bounds in spec.search.items() if all(map(is_number, bounds.ends()))]
    fields = _scores(*(FIELD + field for field in numeric))
    fields |= {f"params.`{field}`": 140 for field in spec.search if field not in numeric}
    ranking = {_metric("rank"): 80, _tag("standing"): 160, _tag("score"): 160}
    if spec.confirm_seeds:
        ranking[_tag("confirmed_on")] = 120
        ranking |= _scores(f"confirmed/{objective.test}", f"confirmed/{objective}", f"confirmed/{objective}_ci95")
    else:
        ranking |= _scores(objective.val)
    parallel = {
        "type": "PARALLEL",
        "uuid": "parallel",
        "metricSectionId": "search",
        "selectedParams": list(spec.search),
        "selectedMetrics": [objective.val],
    }
    charts = {
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [parallel],
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1, "cardHeight": 500}],
    }
    finished, scored = "tags.kind = 'trial' and tags.state = 'finished'", _scores(objective.val)
    outcome = {_tag("state"): 100, _metric("step_reached"): 130, _tag("reason"): 400}
    progress = {_tag("state"): 100, _tag("progress"): 140, **scored, _tag("confirmed_on"): 120}
    views = {
        FIRST: _view("tags.kind = 'cell'", _metric("rank"), True, ranking | fields),
        "winners": _view("tags.winner = 'true'", _metric("rank"), True, ranking | fields),
        "trials": _view(finished, _metric(objective.val), not objective.maximise, scored | fields, 300) | charts,
        "all-trials": _view("tags.kind = 'trial'", _metric("step_reached"), True, outcome | scored | fields),
        "progress": _view("tags.kind = 'cell'", _metric("rank"), True, progress | fields),
    }
    return {
        TAG + key: json.dumps({"name": key.replace("-", " ").capitalize(), "createdAt": 0, "state": json.dumps(state)})
        for key, state in views.items()
    }
