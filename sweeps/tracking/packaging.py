"""A run folder as an MLflow model, which `mlflow.pyfunc.load_model` turns into an image encoder."""

import importlib.metadata
import json
import zipfile
from pathlib import Path

import relvae
import search_spaces
import sweeps
from relvae import extensions
from relvae.runs import folders
from sweeps import pyfunc
from sweeps.tracking import relvae_model

# What loading imports. relvae is not among them: it travels in the model, since an index may give its name to another.
REQUIREMENTS = ("torch", "numpy", "pillow", "platformdirs", "pydantic", "pyyaml", "safetensors", "threadpoolctl")


def _pack_code(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        science = Path(relvae.__file__).parent
        loaders = [Path(str(module.__file__)) for module in (sweeps, pyfunc, search_spaces)]
        for file in (*sorted(science.rglob("*.py")), *loaders):
            archive.write(file, file.relative_to(science.parent))


def save(scratch: Path, files: dict[str, bytes], included: list[str]) -> None:
    """Write the model to `scratch/model`."""
    import mlflow.pyfunc
    import numpy as np
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    needed = (folders.CONFIG, folders.WEIGHTS, folders.PREDICTOR, folders.INFO)
    folders.write(scratch / "run", {name: files[name] for name in needed if name in files})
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
