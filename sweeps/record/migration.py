"""Brings a sweep that an earlier release stored up to today's format, in memory, as it is opened.

No other code in `sweeps` knows an old format. The next launch writes `sweep.json` anew. The journal is only ever added
to, so its old lines are brought up to date each time.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import search_spaces
from relvae.errors import InputError, check_format
from relvae.metrics import LOSSES, family
from relvae.migration import READ_DIFFERENTLY, upgrade_config
from relvae.runs.folders import read_json

FORMAT = 3
# Each field that a spec of format 1 lacks, with the value that does what was done before it came.
SPEC_ADDED_IN_FORMAT_2 = {"seed_per_trial": False, "finalists": 1}
RUN_ID = "run_id/"  # In format 1, this and a trial's number name the study's attribute that holds its MLflow run.


def upgrade_manifest(data: dict[str, Any], where: object) -> dict[str, Any]:
    """The content of `sweep.json`."""
    check_format(where, data.get("format"), FORMAT)
    if data["format"] == FORMAT:
        return data
    spec = SPEC_ADDED_IN_FORMAT_2 | data["spec"]
    cells = [cell | {"config": upgrade_config(cell["config"])} for cell in data["cells"]]
    return data | {
        "format": FORMAT,
        "spec": spec,
        "cells": cells,
        "storage_folder": f"{spec['name']}-{data['id']}",
        "preset": spec if spec["name"] in search_spaces.presets() else None,
        "closed": _why_scores_differ(spec, cells),
    }


def _why_scores_differ(spec: dict[str, Any], cells: list[dict[str, Any]]) -> str | None:
    """Why today's scores could not be ranked with an old sweep's, if its objective is measured differently now."""
    names = spec["objective"] if isinstance(spec["objective"], list) else [spec["objective"]]
    configs = [cell["config"] for cell in cells]
    has_pairs = any(config["pairs"] for config in configs)
    has_other_batches = "batch_size" in spec["search"] or any(config["batch_size"] != 64 for config in configs)
    for name in names:
        metric = family(name.removeprefix("val/"))
        if metric in ("relation_accuracy", "relation_loss", "loss") and has_pairs:
            return f"its {name} was scored on judged pairs that may hold a training image, and today's is not."
        if metric in LOSSES and has_other_batches:
            return f"its {name} depended on batch_size, and today's does not."
    return None


def upgrade_trial(start: dict[str, Any], updates: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A trial's start and its updates. Before format 3, a worker sent the config back with `compile` settled."""
    config = next((update["config"] for update in reversed(updates) if "config" in update), start["config"])
    updates = [{key: value for key, value in update.items() if key != "config"} for update in updates]
    return start | {"config": upgrade_config(config)}, updates


def run_ids_in(study_attributes: Mapping[str, Any]) -> dict[int, str]:
    """The MLflow runs that a study names, by trial number."""
    return {int(key.removeprefix(RUN_ID)): run for key, run in study_attributes.items() if key.startswith(RUN_ID)}


@contextmanager
def explaining_other_data(manifest_file: Path) -> Iterator[None]:
    """Add to an error about an old sweep's data that the data may be the same, and only be read differently."""
    try:
        yield
    except InputError as error:
        keys = getattr(error.__cause__ or error, "keys", ())
        is_about_data = not {"dataset", "classes", "held_out"}.isdisjoint(keys)
        if is_about_data and manifest_file.is_file() and read_json(manifest_file)["format"] < FORMAT:
            error.args = (f"{error}\n{READ_DIFFERENTLY}",)
        raise
