"""Saved views for MLflow's UI, whose own first view is one folded row without a metric."""

import json
import re
from typing import Any

from sweeps.spec.spec import Spec

TAG = "mlflow.sharedViewState."
FIRST = "cells"


def link(address: str, experiment_id: str) -> str:
    return f"{address}/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={FIRST}"


def winner_note(experiment_id: str, run_id: str, number: int) -> str:
    page = f"#/experiments/{experiment_id}/runs/{run_id}/artifacts?workflowType=machine_learning"
    return f"The winner is [trial {number}]({page}). To train it again: `relvae rerun {run_id} --out DIR`"


def sweep_note(winner: str, alarms: list[str], notes: list[str]) -> str:
    return "\n\n".join([*(f"**Warning:** {as_text(alarm)}" for alarm in alarms), winner, *map(as_text, notes)])


def as_text(text: str) -> str:
    """For Markdown, in which a cell's name must not become a link or a tag."""
    return re.sub(r"[^\w ,.;=/+-]|_", lambda found: f"&#{ord(found[0])};", text)


def outdated(spec: Spec, present: dict[str, str]) -> dict[str, str]:
    """The experiment tags to set. A view that the user has saved over is theirs."""
    return {
        key: value
        for key, value in _view_tags(spec).items()
        if present.get(key) != value and '"updatedAt"' not in present.get(key, "")
    }


def _view_tags(spec: Spec) -> dict[str, str]:
    """In the form that the UI itself saves."""
    objective, params = spec.objective.val, [f"params.`{field}`" for field in spec.search]
    confirmed = [
        f"confirmed/{objective}",
        f"confirmed/{objective}_ci95",
        f"confirmed/{spec.objective.test}",
    ]
    parallel = {
        "type": "PARALLEL",
        "uuid": "parallel",
        "metricSectionId": "search",
        "selectedParams": list(spec.search),
        "selectedMetrics": [objective],
    }
    charts = {
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [parallel],
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1, "cardHeight": 500}],
    }

    def view(query: str, metrics: list[str], others: list[str]) -> dict[str, Any]:
        columns = [*(f"metrics.`{name}`" for name in metrics), *others]
        return {
            "searchFilter": query,
            "orderByKey": columns[0],
            "orderByAsc": not spec.objective.maximise,
            "selectedColumns": columns,
            "columnOrder": ["attributes.`Run Name`", *columns],
            "columnWidths": {"attributes.`Run Name`": 240} | dict.fromkeys(columns, 220),
        }

    of_a_cell = ["tags.`confirmed_on`"] * bool(spec.confirm_seeds) + ["tags.`winner_values`"]
    views = {
        FIRST: view("tags.kind = 'cell'", confirmed if spec.confirm_seeds else [objective], of_a_cell),
        "winners": view("tags.winner = 'true'", [objective], params),
        "trials": view("tags.kind = 'trial' and tags.state = 'finished'", [objective], params) | charts,
    }
    return {
        TAG + key: json.dumps({"name": key.capitalize(), "createdAt": 0, "state": json.dumps(state)})
        for key, state in views.items()
    }
