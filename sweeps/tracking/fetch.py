"""A logged run's files, by run id or registry reference."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from relvae.errors import InputError, RunError, check_format
from relvae.process import environment
from relvae.runs import folders
from sweeps.record.messages import State
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.tracking import FORMAT, FORMAT_TAG, NAME_TAG, RETRAINS_TAG, SWEEP_TAG, artifacts, migration
from sweeps.tracking.runs import of_sweep
from sweeps.tracking.store import open_store, readable

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

MODEL = re.compile(r"models:/([^/]+)(?:@([\w-]+)|/(\d+))")
RUN_ID = re.compile(r"(runs:/)?[0-9a-f]{32}")
FILES = (*folders.RESULTS, folders.SOURCES, folders.INFO)
RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"


@dataclass(frozen=True)
class Logged:
    """What is known of a logged run.

    Attributes:
        confirmed: The `objective` of each confirmation seed, if the run is a winner or one of those seeds.
        warning: A sentence on what is wrong with its model, if anything is.
    """

    run_id: str
    name: str
    state: str
    sweep: str
    data_hash: str | None
    device: str | None
    metrics: dict[str, float]
    objective: str | None
    confirmed: list[float]
    warning: str | None = None


def fetch(reference: str, uri: str, folder: Path) -> Logged:
    """Download what there is of the run's folder. Never any code."""
    retries = max(3, int(os.environ.get(RETRIES, 0)))  # For a 429 or a 503. Unlike the mirror, this has no later try.
    with readable(uri) as source, environment({RETRIES: str(retries)}):
        return _fetch(reference, source, without_password(uri), folder)


def _fetch(reference: str, uri: str, store: str, folder: Path) -> Logged:
    from mlflow.exceptions import MlflowException

    model = MODEL.fullmatch(reference)
    if not model and not RUN_ID.fullmatch(reference):
        raise InputError(f"'{reference}' is not a run id or models:/NAME@ALIAS. `relvae best NAME` lists the ids.")
    try:
        client = open_store(uri)
        run_id = reference.removeprefix("runs:/")
        if model:
            name, alias, number = model.groups()
            if alias:
                version = client.get_model_version_by_alias(name, alias)
            else:
                version = client.get_model_version(name, number)
            run_id = str(version.run_id)
        run = client.get_run(run_id)
        if "winner_run_id" in run.data.tags:
            run = client.get_run(run.data.tags["winner_run_id"])
        tags = run.data.tags
        if FORMAT_TAG not in tags or tags.get("kind") not in list(Role):
            raise InputError(f"the run {run_id} is not a relvae trial, and has no winner. Choose a trial's run.")
        check_format(f"The run {run_id}", int(tags[FORMAT_TAG]), FORMAT)
        experiment = client.get_experiment(run.info.experiment_id)
        objective, confirmed = _confirmation(client, run)
        with artifacts.repository(run.info.artifact_uri, uri) as repository:
            for info in repository.list_artifacts():
                if info.path in FILES:
                    repository.download_artifacts(info.path, str(folder))
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise InputError(
                f"{reference} is not in {store}: {error.message}. Check it, --root and --tracking-uri."
            ) from error
        raise RunError(f"MLflow at {store} failed: {error.message}") from error
    if not (folder / folders.CONFIG).exists():
        raise RunError(f"the run's {folders.CONFIG} is not at {run.info.artifact_uri}. Copy the whole root.")
    return Logged(
        run.info.run_id,
        run.info.run_name,
        tags.get("state", "running"),
        experiment.tags.get(NAME_TAG, experiment.name),
        tags.get("env.data_hash"),
        tags.get("env.device"),
        run.data.metrics,
        objective,
        confirmed,
        tags.get("warning") or None,
    )


def _confirmation(client: "MlflowClient", run: "Run") -> tuple[str | None, list[float]]:
    """The objective, and its value in each finished confirmation of the trial that this run is or trains again."""
    tags = migration.tags_of(run)

    def relatives(kind: str) -> Iterator["Run"]:
        return of_sweep(client, run.info.experiment_id, tags[SWEEP_TAG], kind)

    objective = next((sweep.data.tags.get("objective") for sweep in relatives("sweep")), None)
    trial = tags["trial"] if tags["kind"] == Role.SEARCH else tags.get(RETRAINS_TAG)
    if objective is None or trial is None:
        return objective, []
    wanted = {"cell": tags["cell"], RETRAINS_TAG: trial, "state": State.FINISHED.value}
    seeds = [seed for seed in relatives(Role.CONFIRMATION) if wanted.items() <= migration.tags_of(seed).items()]
    return objective, [seed.data.metrics[objective] for seed in seeds if objective in seed.data.metrics]
