"""Takes a sweep out of MLflow. Runs and models of others that share its experiment stay."""

from contextlib import suppress

from sweeps.record.manifest import Manifest
from sweeps.record.roots import sqlite_path
from sweeps.tracking.runs import of_sweep
from sweeps.tracking.store import open_store


def remove(manifest: Manifest, uri: str) -> None:
    """Its files and its model go for good. MLflow only hides runs and experiments, until `mlflow gc`."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if (database := sqlite_path(uri)) and not database.exists():
        return
    client, name = open_store(uri), manifest.spec.name
    for experiment in filter(None, map(client.get_experiment_by_name, (name, f"{name}-{manifest.id}"))):
        runs = [run.info for run in of_sweep(client, experiment.experiment_id, manifest.id)]
        if not runs:
            continue
        ids = {run.run_id for run in runs}
        versions = client.search_model_versions(f"name = '{experiment.name}'")
        for version in (own := [version for version in versions if version.run_id in ids]):
            client.delete_model_version(version.name, version.version)
        if own and len(own) == len(versions):
            client.delete_registered_model(experiment.name)
        for run in runs:
            with suppress(FileNotFoundError):
                get_artifact_repository(run.artifact_uri, uri).delete_artifacts()
            if run.lifecycle_stage == "active":
                client.delete_run(run.run_id)
        if experiment.lifecycle_stage == "active" and not client.search_runs([experiment.experiment_id], max_results=1):
            client.delete_experiment(experiment.experiment_id)
