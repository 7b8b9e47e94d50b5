"""Brings a sweep that an earlier release stored up to today's format, in memory, as it is opened.

The next launch writes `sweep.json` anew. The journal is only ever added to, so its old lines are brought up to date
each time.
"""

import csv
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import search_spaces
from relvae import migration
from relvae.data.file_names import SPLIT_LIST, SWEEP_DATA
from relvae.errors import InputError, check_format
from relvae.metrics import LOSSES, family
from relvae.runs.folders import read_json

FORMAT = 4
SPEC_ADDED_IN_FORMAT_2 = {"finalists": 1}  # With the value that does what was done before it came.
SPEC_REMOVED_IN_FORMAT_4 = ("seed_per_trial",)  # The journal has each trial's seed. New trials get their own.
RUN_ID = "run_id/"  # In format 1, this and a trial's number name the study's attribute that holds its MLflow run.


def upgrade_manifest(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of `sweep.json`."""
    check_format(folder, data.get("format"), FORMAT)
    version = data["format"]
    if version == FORMAT:
        return data
    cells = [cell | {"config": migration.with_later_fields(cell["config"], version)} for cell in data["cells"]]
    data = data | {"cells": cells}
    if version < 3:
        spec = SPEC_ADDED_IN_FORMAT_2 | data["spec"]
        data |= {
            "spec": spec,
            "storage_folder": f"{spec['name']}-{data['id']}",
            "preset": spec if spec["name"] in search_spaces.presets() else None,
        }
    reason = _why_training_differs(data, version, folder) or _why_scores_differ(data["spec"], cells, version)
    return data | {
        "format": FORMAT,
        "spec": _upgraded_spec(data["spec"]),
        "preset": data["preset"] and _upgraded_spec(data["preset"]),
        "cells": [_without_removed_fields(cell, ("config", "choices", "search")) for cell in cells],
        "closed": data.get("closed") or reason,
    }


def _without_removed_fields(holder: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """A spec or a cell, whose `keys` each hold run config fields, or a list of such."""
    cleaned = dict(holder)
    for key in keys:
        if isinstance(holder.get(key), dict):
            cleaned[key] = migration.without_removed_fields(holder[key])
        elif isinstance(holder.get(key), list):
            cleaned[key] = list(filter(None, map(migration.without_removed_fields, holder[key])))
    return cleaned


def _upgraded_spec(spec: dict[str, Any]) -> dict[str, Any]:
    spec = _without_removed_fields(spec, ("base", "cells", "exclude", "search", "start_from", "confirm"))
    return {key: value for key, value in spec.items() if key not in SPEC_REMOVED_IN_FORMAT_4}


def _why_training_differs(data: dict[str, Any], version: int, folder: Path) -> str | None:
    """Why today's trials would not be trained as an old sweep's were, if that is so."""
    spec = data["spec"]
    for field in migration.REMOVED:
        if field in spec["cells"] or field in spec["search"]:
            return f"it varies {field}, which is no longer a field. {migration.use_release(version)}"
    for cell in data["cells"]:
        lists = [folder / SWEEP_DATA / data_hash / SPLIT_LIST for data_hash in data["data_hashes"][cell["name"]]]
        config = dict(cell["config"])
        for field in ("shift", "guess_labels"):
            if field in cell["search"]:
                config[field] = True  # Some trials may have it.
        has_unlabelled = config["guess_labels"] and any(map(_lists_unlabelled_images, lists))
        if reason := migration.why_training_differs(config, version, has_unlabelled):
            return reason
    return None


def _lists_unlabelled_images(split_list: Path) -> bool:
    """Whether some training images have a label, and others have none."""
    if not split_list.exists():
        return False
    with split_list.open(newline="", encoding="utf-8") as file:
        labels = [row["label"] for row in csv.DictReader(file) if row["split"] == "train"]
    return any(labels) and not all(labels)


def _why_scores_differ(spec: dict[str, Any], cells: list[dict[str, Any]], version: int) -> str | None:
    """Why today's scores could not be ranked with an old sweep's, if its objective is measured differently now."""
    names = spec["objective"] if isinstance(spec["objective"], list) else [spec["objective"]]
    configs = [cell["config"] for cell in cells]
    has_pairs = any(config["pairs"] for config in configs)
    has_other_batches = "batch_size" in spec["search"] or any(config["batch_size"] != 64 for config in configs)
    has_plain_probe = any(config["probe"] == "plain" for config in configs)
    for name in names:
        metric = family(name.removeprefix("val/"))
        if metric.startswith("probe_") and has_plain_probe:
            difference = "came from a probe that was not calibrated, and today's is"
        elif version < 3 and metric in ("relation_accuracy", "relation_loss", "loss") and has_pairs:
            difference = "was scored on judged pairs that may hold a training image, and today's is not"
        elif version < 3 and metric in LOSSES and has_other_batches:
            difference = "depended on batch_size, and today's does not"
        else:
            continue
        return f"its {name} {difference}. {migration.use_release(version)}"
    return None


def upgrade_trial(start: dict[str, Any], updates: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A trial's start and its updates. Before format 3, a worker sent the config back with `compile` settled."""
    config = next((update["config"] for update in reversed(updates) if "config" in update), start["config"])
    updates = [{key: value for key, value in update.items() if key != "config"} for update in updates]
    return start | {"config": migration.upgrade_config(config)}, updates


def run_ids_in(study_attributes: Mapping[str, Any]) -> dict[int, str]:
    """The MLflow runs that a study names, by trial number."""
    return {int(key.removeprefix(RUN_ID)): run for key, run in study_attributes.items() if key.startswith(RUN_ID)}


def was_split_by_position(manifest_file: Path) -> bool:
    return migration.was_split_by_position(read_json(manifest_file)["format"])


@contextmanager
def explaining_other_data(manifest_file: Path) -> Iterator[None]:
    """Add to an error about an old sweep's data that the data may be the same, and only be read differently."""
    try:
        yield
    except InputError as error:
        keys = getattr(error.__cause__ or error, "keys", ())
        is_about_data = not {"dataset", "classes", "held_out"}.isdisjoint(keys)
        if is_about_data and manifest_file.is_file():
            explanation = migration.why_data_may_differ(read_json(manifest_file)["format"]).strip()
            error.args = (f"{error}\n{explanation}".strip(),)
        raise
