"""The defaults that depend on the data: those of `context`, `held_out` and `evaluations`."""

from collections.abc import Collection
from typing import Any

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.errors import InputError
from relvae.evaluation import catalogue
from relvae.evaluation.baseline import check_held_out
from relvae.runs.checks import check_context
from relvae.sampling.lessons import check_relation


def fitting(config: RunConfig, dataset: Dataset, given: Collection[str]) -> dict[str, Any]:
    """Values for those of the three fields that are not among the `given` ones."""
    found: dict[str, Any] = {}
    if "held_out" not in given and not _can_hold_out(config, dataset):
        found["held_out"] = []
    if "context" not in given:
        found["context"] = _context(config.replace(found), dataset)
    if "evaluations" not in given:
        config = config.replace(found)
        check_context(config, dataset)
        found["evaluations"] = [
            name
            for name, evaluation in catalogue.BUILT_IN.items()
            # Whoever holds classes out wants them scored, and is told if they cannot be.
            if evaluation.is_default(config, dataset)
            or (name == "transductive" and "held_out" in given and config.held_out)
        ]
    return found


def _can_hold_out(config: RunConfig, dataset: Dataset) -> bool:
    try:
        check_held_out(config.replace({"selection_held_out": []}), dataset)
    except InputError:
        return False
    return True


def _context(config: RunConfig, dataset: Dataset) -> list[str]:
    """The usual relations, as far as the labels can teach them, and those of the pairs."""

    def is_taught(relation: str) -> bool:
        try:
            check_relation(relation, config.replace({"held_out": [], "selection_held_out": []}), dataset)
        except InputError:
            return not dataset.ordered  # Then it is kept, and the check asks for the order.
        return True

    return [*filter(is_taught, config.context), *dataset.splits["train"].pairs]
