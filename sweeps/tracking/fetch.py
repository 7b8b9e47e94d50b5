"""A logged run's files, by run id or registry reference."""

import re
from dataclasses import dataclass
from pathlib import Path

from relvae.errors import InputError, RunError, check_format
from relvae.runs import folders
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.tracking import FORMAT
from sweeps.tracking.store import FORMAT_TAG, open_store


@dataclass(frozen=True)
class Logged:
    run_id: str
    name: str
    state: str
    sweep: str
    data_hash: str | None
    metrics: dict[str, float]


def fetch(reference: str, uri: str, folder: Path) -> Logged:
    """Download the run's config, and its weights and run.json if it has them. Never any code."""
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    model = re.fullmatch(r"models:/([^/]+)(?:@([\w-]+)|/(\d+))", reference)
    if not model and not re.fullmatch(r"(runs:/)?[0-9a-f]{32}", reference):
        raise InputError(f"'{reference}' is not a run id or models:/NAME@ALIAS. `relvae best NAME` lists the ids.")
    try:
        client, run_id = open_store(uri), reference.removeprefix("runs:/")
        if model:
            name, alias, number = model.groups()
            version = (
                client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
            )
            run_id = str(version.run_id)
        run = client.get_run(run_id)
        if "winner_run_id" in run.data.tags:
            run = client.get_run(run.data.tags["winner_run_id"])
        tags = run.data.tags
        if FORMAT_TAG not in tags or tags.get("kind") not in list(Role):
            raise InputError(f"the run {run_id} is not a relvae trial, and has no winner. Choose a trial's run.")
        check_format(f"The run {run_id}", int(tags[FORMAT_TAG]), FORMAT)
        sweep = client.get_experiment(run.info.experiment_id).name
        repository = get_artifact_repository(run.info.artifact_uri, uri)
        for info in repository.list_artifacts():
            if info.path in (folders.CONFIG, folders.INFO, folders.WEIGHTS):
                repository.download_artifacts(info.path, str(folder))
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise InputError(
                f"{reference} is not in {without_password(uri)}: {error.message}. Check it, --root and --tracking-uri."
            ) from error
        raise RunError(f"MLflow at {without_password(uri)} failed: {error.message}") from error
    if not (folder / folders.CONFIG).exists():
        raise RunError(f"the run's {folders.CONFIG} is not at {run.info.artifact_uri}. Copy the whole root.")
    return Logged(
        run.info.run_id,
        run.info.run_name,
        tags.get("state", "running"),
        sweep,
        tags.get("env.data_hash"),
        run.data.metrics,
    )
