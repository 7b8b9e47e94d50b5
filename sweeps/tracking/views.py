"""Saved views for MLflow's UI, whose own first view is one folded row without a metric."""

import json
from typing import Any

from sweeps.record.manifest import Manifest
from sweeps.spec.spec import Spec
from sweeps.tracking.summaries import FIELD, LOG_FIELD, SEARCH_SCORE, is_number

TAG = "mlflow.sharedViewState."
FIRST = "cells"


def link(address: str, experiment_id: str) -> str:
    return f"{address}/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={FIRST}"


def outdated(manifest: Manifest, has_test_scores: bool, present: dict[str, str]) -> dict[str, str]:
    """The experiment tags to set. A view that the user has saved over is theirs."""
    return {
        key: value
        for key, value in _view_tags(manifest, has_test_scores).items()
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


def _is_numeric(spec: Spec, field: str) -> bool:
    return all(map(is_number, spec.search[field].ends()))


def _parallel_coordinates(spec: Spec, section: str, fields: list[str]) -> dict[str, Any]:
    numeric = [field for field in fields if _is_numeric(spec, field)]
    params = [field for field in fields if field not in numeric]
    if "context" in spec.cells:
        params.insert(0, "context")
    axes = [(LOG_FIELD if spec.search[field].log else FIELD) + field for field in numeric]
    return {
        "type": "PARALLEL",
        "uuid": f"parallel-{section}",
        "metricSectionId": section,
        "selectedParams": params,
        "selectedMetrics": [*axes, SEARCH_SCORE + spec.objective.val],
    }


def _charts(manifest: Manifest) -> dict[str, Any]:
    """The searched fields against the score.

    MLflow leaves out a run that lacks one axis. So a field that only some cells search goes in a second chart.
    """
    spec = manifest.spec
    shared = [field for field in spec.search if all(field in cell.search for cell in manifest.cells)]
    partly = [field for field in spec.search if field not in shared]
    titles = {}
    charts = []
    if shared or "context" in spec.cells:
        titles["search"] = "Finished and pruned trials of all cells"
        charts.append(_parallel_coordinates(spec, "search", shared))
    if partly:
        titles["some-cells"] = f"Only the cells that search {' and '.join(partly)}"
        charts.append(_parallel_coordinates(spec, "some-cells", list(spec.search)))
    return {
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # Or the sections are sorted by name.
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": section, "name": title, "display": True, "columns": 1, "cardHeight": 500}
            for section, title in titles.items()
        ],
    }


def _view_tags(manifest: Manifest, has_test_scores: bool) -> dict[str, str]:
    """All our views as experiment tags, in the form that the UI itself saves."""
    spec = manifest.spec
    objective = spec.objective
    fields = _scores(*(FIELD + field for field in spec.search if _is_numeric(spec, field)))
    fields |= {f"params.`{field}`": 140 for field in spec.search if not _is_numeric(spec, field)}
    ranking = {_tag("standing"): 215, _tag("score"): 80, _tag("winner_values"): 230}
    if spec.confirm_seeds:
        ranking[_tag("retrained_val")] = 130
        if has_test_scores:
            ranking[_tag("retrained_test")] = 135
        ranking[_tag("confirmed_on")] = 130
    ranking |= {_metric("rank"): 80, _tag("warning"): 600}
    charts = _charts(manifest)
    scored = _scores(objective.val)
    trials = "tags.kind = 'trial'"
    outcome = {_tag("state"): 100, _metric("step_reached"): 130, _tag("reason"): 400}
    warning = {_tag("warning"): 600}
    progress = {_tag("state"): 100, _tag("progress"): 140}
    by_rank = (_metric("rank"), True)
    by_score = (_metric(objective.val), not objective.maximise)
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
