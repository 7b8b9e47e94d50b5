"""A cell's ranges and points, as Optuna holds them."""

import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from sweeps.spec.cells import Cell
from sweeps.spec.ranges import Range


def _label(value: Any) -> Any:
    """A choice as Optuna stores it. It takes only scalars, so a list such as a context goes as its JSON."""
    return json.dumps(value) if isinstance(value, list) else value


def _distribution(bounds: Range) -> BaseDistribution:
    if bounds.choices:
        return CategoricalDistribution([_label(choice) for choice in bounds.choices])
    if bounds.whole:
        return IntDistribution(bounds.low, bounds.high, bounds.log, int(bounds.step or 1))
    return FloatDistribution(bounds.low, bounds.high, bounds.log, bounds.step)


def distributions(cell: Cell) -> dict[str, BaseDistribution]:
    return {field: _distribution(bounds) for field, bounds in cell.search.items()}


def to_params(point: Mapping[str, Any]) -> dict[str, Any]:
    return {field: _label(value) for field, value in point.items()}


def to_point(cell: Cell, params: Mapping[str, Any]) -> dict[str, Any]:
    point = {}
    for field, bounds in cell.search.items():
        if bounds.choices:
            labels = [_label(choice) for choice in bounds.choices]
            point[field] = bounds.choices[labels.index(params[field])]
        else:
            point[field] = bounds.tidy(params[field])
    return point


def within(cell: Cell, point: Mapping[str, Any]) -> bool:
    return all(cell.search[field].holds(value) for field, value in point.items())
