"""Winners as registered models, which `mlflow.pyfunc.load_model` turns into image encoders."""

import importlib.metadata
import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import relvae
import search_spaces
import sweeps
from relvae import extensions
from relvae.errors import RunError
from relvae.runs import folders
from sweeps import pyfunc
from sweeps.record.journal import Record
from sweeps.results import wording
from sweeps.results.standings import Standing, Standings
from sweeps.results.stored import are_sound
from sweeps.tracking import descriptions, relvae_model
from sweeps.tracking.experiments import Place
from sweeps.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"
ABOUT = (
    "The winners of a relvae sweep. @champion is the best cell's, and each cell's has an alias too. "
    "Open a version for its scores and the lines that load it."
)
SHAPE_TAG = "input"
# What loading imports. relvae is not among them: it travels in the model, since an index may give its name to another.
REQUIREMENTS = ("torch", "numpy", "pillow", "pydantic", "pyyaml", "safetensors", "threadpoolctl")


class Entry(NamedTuple):
    """A cell's winner, its run, and a way to read its run folder."""

    record: Record
    table: Standings
    result: Standing
    run: Run
    files: Callable[[], dict[str, bytes]]


def register(client: "MlflowClient", uri: str, place: Place, alias: str, entry: Entry) -> None:
    """Point `alias` at the run's model version, which is made if new, and say there how it scores."""
    found = [v for v in client.search_model_versions(f"run_id = '{entry.run.id}'") if v.name == place.name]
    version = found[0] if found else _create(client, place, entry)
    client.set_registered_model_alias(place.name, alias, version.version)
    _describe(client, uri, version, entry)


def _create(client: "MlflowClient", place: Place, entry: Entry) -> Any:
    from mlflow.exceptions import MlflowException

    files, run, cell = entry.files(), entry.run, entry.result.cell.name
    if not are_sound(files):
        raise RunError(
            f"the weights of {cell}'s winner are missing or damaged in the sweep's storage, so it is not "
            f"registered. `relvae rerun {run.id} --out DIR` trains them again."
        )
    try:
        client.create_registered_model(place.name, place.owner, ABOUT)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    with tempfile.TemporaryDirectory() as scratch:
        _save(Path(scratch), files, entry.record.manifest.include)
        client.log_artifacts(run.id, f"{scratch}/model", "model")
    tags = {"cell": cell, SHAPE_TAG: json.dumps(json.loads(files[folders.INFO])["shape"])}
    return client.create_model_version(place.name, f"{run.artifact_uri}/model", run.id, tags)


def _describe(client: "MlflowClient", uri: str, version: Any, entry: Entry) -> None:
    record, table, result = entry.record, entry.table, entry.result
    objective = record.manifest.spec.objective
    tags = {name: str(found) for name in (objective.val, objective.test) if (found := result.confirmed(name))}
    tags |= {"confirmed_on": wording.seeds(result)} if result.seeds_tried else {}
    for key, value in tags.items() - version.tags.items():
        client.set_model_version_tag(version.name, version.version, key, value)
    has_code = SHAPE_TAG in version.tags
    shape = json.loads(version.tags[SHAPE_TAG]) if has_code else json.loads(entry.files()[folders.INFO])["shape"]
    text = descriptions.of_version(record, table, result, uri, f"models:/{version.name}/{version.version}", shape)
    if not has_code:
        text += "\n\nThis version needs relvae installed."
    # A description of the user's own stays.
    if (version.description or descriptions.VERSION_START).startswith(descriptions.VERSION_START):
        client.update_model_version(version.name, version.version, text)


def _pack_code(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        science = Path(relvae.__file__).parent
        loaders = [Path(str(module.__file__)) for module in (sweeps, pyfunc, search_spaces)]
        for file in (*sorted(science.rglob("*.py")), *loaders):
            archive.write(file, file.relative_to(science.parent))


def _save(scratch: Path, files: dict[str, bytes], included: list[str]) -> None:
    import mlflow.pyfunc
    import numpy as np
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    folders.write(scratch / "run", {name: files[name] for name in (folders.CONFIG, folders.WEIGHTS, folders.INFO)})
    _pack_code(scratch / "run" / "code.zip")
    info, config = json.loads(files[folders.INFO]), folders.read_config(scratch / "run")
    has_own_networks = any(map(extensions.is_import_path, (config.architecture, config.decoder)))
    own_code = [path for path in included if has_own_networks and Path(path).exists()]
    mlflow.pyfunc.save_model(
        scratch / "model",
        loader_module=Path(relvae_model.__file__).stem,
        data_path=str(scratch / "run"),
        code_paths=[relvae_model.__file__, *own_code],
        signature=ModelSignature(
            Schema([TensorSpec(np.dtype("float32"), (-1, *info["shape"]))]),
            Schema([TensorSpec(np.dtype("float32"), (-1, config.latent_size))]),
        ),
        pip_requirements=[f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in REQUIREMENTS],
        metadata={"relvae": relvae.__version__},
    )
