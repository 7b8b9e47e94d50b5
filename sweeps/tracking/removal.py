"""Takes a sweep out of MLflow. Runs and models of others that share its experiment stay."""

from contextlib import suppress

from sweeps.record.manifest import Manifest
from sweeps.record.roots import sqlite_path
from sweeps.tracking import artifacts
from sweeps.tracking.experiments import own_experiment, own_model
from sweeps.tracking.runs import of_sweep
from sweeps.tracking.store import open_store


def remove(manifest: Manifest, uri: str) -> None:
    """Delete the sweep's files and its model for good. MLflow only hides runs and experiments, until `mlflow gc`."""
    database = sqlite_path(uri)
    if database and not database.exists():
        return
    client = open_store(uri)
    experiment = own_experiment(client, manifest, manifest.spec.name)
    if experiment is None:
        return
    runs = {run.info.run_id: run.info for run in of_sweep(client, experiment.experiment_id, manifest.id)}
    model = own_model(client, manifest, manifest.spec.name)
    if model:
        versions = client.search_model_versions(f"name = '{model.name}'")
        ours = [version for version in versions if version.run_id in runs]
        for version in ours:
            client.delete_model_version(version.name, version.version)
        if len(ours) == len(versions):
            client.delete_registered_model(model.name)
    for run in runs.values():
        with artifacts.repository(run.artifact_uri, uri) as repository, suppress(FileNotFoundError):
            repository.delete_artifacts()
        if run.lifecycle_stage == "active":
            client.delete_run(run.run_id)
    if experiment.lifecycle_stage == "active" and not client.search_runs([experiment.experiment_id], max_results=1):
        client.delete_experiment(experiment.experiment_id)
