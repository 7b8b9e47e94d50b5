"""Which experiment and registered model are a sweep's: those whose tags name it. No other is ever changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from relvae.errors import RunError, check_format
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.record.roots import root_id
from sweeps.tracking import FORMAT, FORMAT_TAG, NAME_TAG, ROOT_TAG, SWEEP_TAG, migration
from sweeps.tracking.store import artifact_location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

TAKEN = "RESOURCE_ALREADY_EXISTS"


@dataclass(frozen=True)
class Place:
    """A sweep's experiment. `names` are those that its model may have, and `owner` the tags that say whose it is."""

    experiment_id: str
    names: list[str]
    owner: dict[str, str]


def _names(manifest: Manifest, name: str) -> list[str]:
    """A sweep's own name, and the one that it takes where that is another's."""
    return [name, f"{name}-{manifest.id}"]


# A private server refuses to get what does not exist, or is not ours to read. A search just leaves it out.
def _experiment(client: "MlflowClient", name: str) -> "Experiment | None":
    from mlflow.entities import ViewType

    return next(iter(client.search_experiments(ViewType.ALL, filter_string=f"name = '{name}'")), None)


def _model(client: "MlflowClient", name: str) -> Any:
    return next(iter(client.search_registered_models(f"name = '{name}'")), None)


def own_experiment(client: "MlflowClient", manifest: Manifest, name: str) -> "Experiment | None":
    """The sweep's experiment in today's format, deleted or not."""
    for experiment in filter(None, (_experiment(client, each) for each in reversed(_names(manifest, name)))):
        experiment = migration.upgraded(client, experiment, _model(client, experiment.name), manifest.id)
        if experiment.tags.get(SWEEP_TAG) == manifest.id:
            check_format(f"The MLflow experiment {experiment.name}", int(experiment.tags[FORMAT_TAG]), FORMAT)
            return experiment
    return None


def own_model(client: "MlflowClient", manifest: Manifest, name: str) -> Any:
    models = filter(None, (_model(client, each) for each in _names(manifest, name)))
    return next((model for model in models if model.tags.get(SWEEP_TAG) == manifest.id), None)


def find_or_create(client: "MlflowClient", uri: str, record: Record) -> Place:
    """The sweep's experiment, which is restored if it was deleted."""
    root = record.folder.parent
    names = _names(record.manifest, record.folder.name)
    owner = {SWEEP_TAG: record.manifest.id, ROOT_TAG: root_id(root), NAME_TAG: names[0]}
    experiment = own_experiment(client, record.manifest, names[0])
    if experiment:
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        for key, value in owner.items() - experiment.tags.items():
            client.set_experiment_tag(experiment.experiment_id, key, value)
    else:
        tags = owner | {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
        is_free = _free_up(client, names[0], owner, record.manifest.copy_of)
        experiment_id = create_under_first_free(
            names if is_free else names[1:],
            lambda name: client.create_experiment(name, artifact_location(uri, root, name), tags),
        )
        experiment = client.get_experiment(experiment_id)
    return Place(experiment.experiment_id, names[names.index(experiment.name) :], owner)


def create_under_first_free(names: list[str], create: Callable[[str], Any]) -> Any:
    from mlflow.exceptions import MlflowException

    for name in names:
        try:
            return create(name)
        except MlflowException as error:
            if error.error_code != TAKEN:
                raise
    raise RunError(f"the name {names[-1]} is taken in this MLflow store. Rename what has it, and resume the sweep.")


def _free_up(client: "MlflowClient", name: str, owner: dict[str, str], original: str | None) -> bool:
    """Whether the name is now free. An earlier sweep of the same root gives it up, and nothing else does.

    `original` is the sweep that this one is a copy of. It has this root's id, but lives on in another folder.
    """
    experiment = _experiment(client, name)
    model = _model(client, name)
    holders = [holder.tags for holder in (experiment, model) if holder]
    for tags in holders:
        is_of_another_root = tags.get(ROOT_TAG) != owner[ROOT_TAG]
        if is_of_another_root or tags[SWEEP_TAG] == original:
            return False
    if model and model.tags[SWEEP_TAG] != owner[SWEEP_TAG]:
        client.rename_registered_model(name, f"{name}-{model.tags[SWEEP_TAG]}")
    if experiment:
        is_deleted = experiment.lifecycle_stage == "deleted"
        if is_deleted:  # It holds its name, and cannot be renamed.
            client.restore_experiment(experiment.experiment_id)
        client.rename_experiment(experiment.experiment_id, f"{name}-{experiment.tags[SWEEP_TAG]}")
        if is_deleted:
            client.delete_experiment(experiment.experiment_id)
    return True
