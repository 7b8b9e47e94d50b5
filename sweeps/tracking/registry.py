"""Winners as registered models, which `mlflow.pyfunc.load_model` turns into image encoders."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import relvae
from relvae.errors import RunError
from relvae.runs import folders
from sweeps.results.stored import are_sound
from sweeps.tracking.experiments import Place

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"


def register(
    client: "MlflowClient",
    place: Place,
    alias: str,
    run_id: str,
    artifact_uri: str,
    files: dict[str, bytes],
    cell: str,
) -> None:
    """Point `alias` at the run's model version, which is made from the run folder's `files` if new."""
    from mlflow.exceptions import MlflowException

    name = place.name
    versions = [version for version in client.search_model_versions(f"run_id = '{run_id}'") if version.name == name]
    if not versions:
        if not are_sound(files):
            raise RunError(
                f"the weights of {cell}'s winner are missing or damaged in the sweep's storage, so it is not "
                f"registered. `relvae rerun {run_id} --out DIR` trains them again."
            )
        try:
            client.create_registered_model(name, place.owner, f"The winners of the relvae sweep {name}.")
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        with tempfile.TemporaryDirectory() as scratch:
            _save(Path(scratch), files)
            client.log_artifacts(run_id, f"{scratch}/model", "model")
        versions = [client.create_model_version(name, f"{artifact_uri}/model", run_id, {"cell": cell})]
    client.set_registered_model_alias(name, alias, versions[0].version)


def _save(scratch: Path, files: dict[str, bytes]) -> None:
    import mlflow.pyfunc
    import numpy as np
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    folders.write(scratch / "run", {name: files[name] for name in (folders.CONFIG, folders.WEIGHTS, folders.INFO)})
    info, latent_size = json.loads(files[folders.INFO]), folders.read_config(scratch / "run").latent_size
    mlflow.pyfunc.save_model(
        scratch / "model",
        loader_module="sweeps.pyfunc",
        data_path=str(scratch / "run"),
        signature=ModelSignature(
            Schema([TensorSpec(np.dtype("float32"), (-1, *info["shape"]))]),
            Schema([TensorSpec(np.dtype("float32"), (-1, latent_size))]),
        ),
        # relvae is left out: it is installed from its repository, and an index may give its name to another.
        pip_requirements=[f"torch=={info['environment']['torch'].partition('+')[0]}"],
        metadata={"relvae": relvae.__version__},
    )
