"""Takes a sweep out of MLflow. Runs and models of others that share its experiment stay."""

from contextlib import suppress

from sweeps.record.manifest import Manifest
from sweeps.record.roots import sqlite_path
from sweeps.tracking.experiments import SWEEP_TAG
from sweeps.tracking.store import open_store


def remove(manifest: Manifest, uri: str) -> None:
    """Its files and its model go for good. MLflow only hides runs and experiments, until `mlflow gc`."""
    from mlflow.entities import ViewType
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if (database := sqlite_path(uri)) and not database.exists():
        return
    client, name = open_store(uri), manifest.spec.name
    for experiment in filter(None, map(client.get_experiment_by_name, (name, f"{name}-{manifest.id}"))):
        runs, token = set(), None
        while True:
            query = f"tags.`{SWEEP_TAG}` = '{manifest.id}'"
            page = client.search_runs([experiment.experiment_id], query, ViewType.ALL, 500, page_token=token)
            runs |= {(run.info.run_id, run.info.artifact_uri, run.info.lifecycle_stage) for run in page}
            if not (token := page.token):
                break
        if not runs:
            continue
        ids = {run_id for run_id, _, _ in runs}
        versions = client.search_model_versions(f"name = '{experiment.name}'")
        for version in (own := [version for version in versions if version.run_id in ids]):
            client.delete_model_version(version.name, version.version)
        if own and len(own) == len(versions):
            client.delete_registered_model(experiment.name)
        for run_id, artifact_uri, stage in runs:
            with suppress(FileNotFoundError):
                get_artifact_repository(artifact_uri, uri).delete_artifacts()
            if stage == "active":
                client.delete_run(run_id)
        if experiment.lifecycle_stage == "active" and not client.search_runs([experiment.experiment_id], max_results=1):
            client.delete_experiment(experiment.experiment_id)
