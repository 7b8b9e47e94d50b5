"""Reads the runs of formats 1 and 2, and upgrades an experiment of format 1. No other code here knows those."""

import re
from typing import TYPE_CHECKING, Any

from sweeps.record.trial import Role
from sweeps.tracking import FORMAT, FORMAT_TAG, RETRAINS_TAG, SWEEP_TAG
from sweeps.tracking.runs import NOTE, NOTE_DIGEST, digest, of_sweep

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, Run

# The descriptions that relvae wrote without a digest, and which would now pass for the user's own.
RUN_NOTE = re.compile(r"The winner is \[trial \d+\]\(\S+\)\. To train it again: `[^`]+`")
VERSION_NOTE = re.compile(r"The winner of the cell .*\.predict\(images\)(\s+This .* installed\.)?", re.S)
MODEL_NOTE = re.compile(r"The winners of (the relvae sweep [^\n]+\.|a relvae sweep\. @champion .* that load it\.)")


def tags_of(run: "Run") -> dict[str, str]:
    """A run's tags in today's format. Before format 3, only its name said which trial it trained again."""
    tags: dict[str, str] = run.data.tags
    if int(tags[FORMAT_TAG]) >= 3:
        return tags
    name = re.match(rf"{re.escape(tags.get('cell', ''))} #(\d+) (final )?seed=", run.info.run_name)
    is_retraining = tags["kind"] in (Role.FINAL, Role.CONFIRMATION)
    return {RETRAINS_TAG: name[1]} | tags if name and is_retraining else tags


def upgraded(client: "MlflowClient", experiment: "Experiment", model: Any, sweep: str) -> "Experiment":
    """The experiment, with all of today's tags if it is the sweep's. `model` is the one of its name, if any.

    The first release tagged only runs with their sweep, so those prove whose the experiment and the model are.
    """
    key = experiment.experiment_id
    if int(experiment.tags.get(FORMAT_TAG, 1)) > 1 or experiment.tags.get(SWEEP_TAG, sweep) != sweep:
        return experiment
    runs = {run.info.run_id: run for run in of_sweep(client, key, sweep)}
    if not runs and SWEEP_TAG not in experiment.tags:
        return experiment
    is_deleted = experiment.lifecycle_stage == "deleted"
    if is_deleted:  # It takes no tags so.
        client.restore_experiment(key)
    for run_id, run in runs.items():
        note = run.data.tags.get(NOTE, "")
        if run.info.lifecycle_stage == "active" and RUN_NOTE.fullmatch(note):
            client.set_tag(run_id, NOTE_DIGEST, digest(note))
    if model:
        _upgrade_model(client, model, set(runs), sweep)
    client.set_experiment_tag(key, SWEEP_TAG, sweep)
    client.set_experiment_tag(key, FORMAT_TAG, str(FORMAT))
    if is_deleted:
        client.delete_experiment(key)
    return client.get_experiment(key)


def _upgrade_model(client: "MlflowClient", model: Any, run_ids: set[str], sweep: str) -> None:
    all_versions = client.search_model_versions(f"name = '{model.name}'")
    versions = [version for version in all_versions if version.run_id in run_ids]
    if not versions or model.tags.get(SWEEP_TAG, sweep) != sweep:
        return
    is_described_by_us = MODEL_NOTE.fullmatch(model.description or "")
    if len(versions) < len(all_versions) and not is_described_by_us:
        return
    for version in versions:
        if VERSION_NOTE.fullmatch(version.description or ""):
            client.set_model_version_tag(model.name, version.version, NOTE_DIGEST, digest(version.description))
        if "input" not in version.tags:  # It carries no code.
            client.set_model_version_tag(model.name, version.version, "requires", "relvae installed")
    if is_described_by_us:
        client.set_registered_model_tag(model.name, NOTE_DIGEST, digest(model.description))
    client.set_registered_model_tag(model.name, SWEEP_TAG, sweep)
