"""Which experiment and registered model are a sweep's. They have its name, unless another root's sweep has that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from relvae.errors import check_format
from sweeps.record.journal import Record
from sweeps.record.roots import root_id, store_uri
from sweeps.tracking import FORMAT
from sweeps.tracking.store import FORMAT_TAG, artifact_location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

SWEEP_TAG, ROOT_TAG, NAME_TAG = "relvae.sweep", "relvae.root", "relvae.name"


@dataclass(frozen=True)
class Place:
    """`name` is that of the experiment and of the registered model, and `owner` the tags that say whose they are."""

    experiment_id: str
    name: str
    owner: dict[str, str]


def find_or_create(client: "MlflowClient", uri: str, record: Record) -> Place:
    root, name, sweep = record.folder.parent, record.folder.name, record.manifest.id
    owner = {SWEEP_TAG: sweep, ROOT_TAG: root_id(root), NAME_TAG: name}
    apart = f"{name}-{sweep}"
    if client.get_experiment_by_name(apart) or not _claim(client, name, owner, uri == store_uri(root, None)):
        name = apart
    if experiment := client.get_experiment_by_name(name):
        check_format(f"The MLflow experiment {name}", int(experiment.tags.get(FORMAT_TAG, FORMAT)), FORMAT)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        for key, value in owner.items() - experiment.tags.items():
            client.set_experiment_tag(experiment.experiment_id, key, value)
        return Place(experiment.experiment_id, name, owner)
    tags = owner | {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
    return Place(client.create_experiment(name, artifact_location(uri, root, name), tags), name, owner)


def is_deleted(client: "MlflowClient", record: Record) -> bool:
    name = record.folder.name
    experiment = client.get_experiment_by_name(f"{name}-{record.manifest.id}") or client.get_experiment_by_name(name)
    return experiment is not None and experiment.lifecycle_stage == "deleted"


def _claim(client: "MlflowClient", name: str, owner: dict[str, str], is_own_store: bool) -> bool:
    """Whether the name is this sweep's to use. An earlier sweep of the same root gives it up."""
    experiment, model = client.get_experiment_by_name(name), _registered_model(client, name)
    # A model outlives its experiment if that is deleted for good.
    holder = _holder(client, experiment, owner[SWEEP_TAG]) if experiment else dict(model.tags if model else {})
    if holder.get(SWEEP_TAG) in (None, owner[SWEEP_TAG]):
        return True
    if not is_own_store and holder.get(ROOT_TAG) != owner[ROOT_TAG]:
        return False
    former = f"{name}-{holder[SWEEP_TAG]}"
    if model:
        client.rename_registered_model(name, former)
    if experiment:
        _rename(client, experiment, former)
    return True


def _holder(client: "MlflowClient", experiment: "Experiment", sweep: str) -> dict[str, str]:
    """An experiment may lack the tags, and then its runs tell."""
    from mlflow.entities import ViewType

    if SWEEP_TAG in experiment.tags:
        return dict(experiment.tags)
    runs = client.search_runs([experiment.experiment_id], "tags.kind = 'sweep'", ViewType.ALL)
    sweeps = [run.data.tags[SWEEP_TAG] for run in runs if SWEEP_TAG in run.data.tags]
    return {} if not sweeps or sweep in sweeps else {SWEEP_TAG: sweeps[0]}


def _registered_model(client: "MlflowClient", name: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    return None


def _rename(client: "MlflowClient", experiment: "Experiment", name: str) -> None:
    """A deleted experiment still holds its name, and cannot be renamed."""
    if deleted := experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    client.rename_experiment(experiment.experiment_id, name)
    if deleted:
        client.delete_experiment(experiment.experiment_id)
