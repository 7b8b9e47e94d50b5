"""A run folder as an MLflow model, which `mlflow.pyfunc.load_model` turns into an encoder or a predictor."""

import importlib.metadata
import zipfile
from pathlib import Path
from typing import Any

import relvae
import search_spaces
import sweeps
from relvae import extensions
from relvae.config import RunConfig
from relvae.config.places import PLACE_FIELDS
from relvae.config.transfer import SOURCE_FIELDS
from relvae.runs import folders
from sweeps.tracking import relvae_model

# What loading imports. relvae is not among them: it travels in the model, since an index may give its name to another.
REQUIREMENTS = ("torch", "numpy", "pillow", "platformdirs", "pydantic", "pyyaml", "safetensors", "threadpoolctl")
FOR_A_BACKBONE = ["cloudpickle", "timm", "torchvision"]


def _pack_code(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        science = Path(relvae.__file__).parent
        loaders = [Path(sweeps.__file__), Path(sweeps.__file__).with_name("pyfunc.py"), Path(search_spaces.__file__)]
        for file in (*sorted(science.rglob("*.py")), *loaders):
            archive.write(file, file.relative_to(science.parent))


def save(scratch: Path, files: dict[str, bytes], included: list[str]) -> list[int]:
    """Write the model to `scratch/model`. Returns the shape of one input, in which -1 is any length."""
    import mlflow.pyfunc
    import numpy as np
    from mlflow.models import ModelSignature, infer_signature
    from mlflow.types import Schema, TensorSpec

    from relvae.backbones import pickling
    from relvae.backbones.preparation import Preparation
    from relvae.data.inputs import kind_of
    from relvae.engine.randomness import CPU
    from relvae.models.intake import Intake
    from relvae.runs import portable
    from sweeps import pyfunc

    run = scratch / "run"
    # A list of what goes in, so that the dataset's rows, which may name patients, never do.
    kept = (folders.CONFIG, folders.WEIGHTS, folders.PREDICTOR, folders.INFO)
    folders.write(run, {name: files[name] for name in kept if name in files})
    info = folders.read_info(run)
    config = folders.read_config(run)
    intake = Intake.parse(config, info)
    requirements = list(REQUIREMENTS)
    about = portable.describe(intake, info["classes"], {})
    shape = list(intake.shape)
    dtype = "float32"
    if intake.hands_over_codes_alone:
        about["input"] = f"float32 images (N, {', '.join(map(str, shape))}) with values from 0 (black) to 1 (white)"
        black, white = portable.pixel_range(intake.scale)
        about["input"] += f", which were {black:g} and {white:g} in training{portable.transparency_step(intake.scale)}"
        outputs = Schema([TensorSpec(np.dtype(dtype), (-1, config.latent_size))])
    else:
        blank = kind_of(intake.shape)(np.zeros((1, *shape), dtype))
        example = pyfunc.answers(folders.read_model(run, 0, CPU), blank)
        outputs = infer_signature(None, example).outputs
    if config.backbone:
        folders.write(run, {pyfunc.BACKBONE: pickling.dumps(intake.backbone)})
        requirements += FOR_A_BACKBONE
    if intake.takes_photographs:
        preparation = Preparation(intake.scale)
        shape = [-1, -1, preparation.channels]
        dtype = preparation.dtype
    folders.write(run, {folders.CONFIG: folders.config_bytes(_without_paths(config))})
    _pack_code(run / "code.zip")
    has_own_networks = any(map(extensions.is_import_path, (config.architecture, config.decoder, config.backbone)))
    own_code = [path for path in included if has_own_networks and Path(path).exists()]
    mlflow.pyfunc.save_model(
        scratch / "model",
        loader_module=Path(relvae_model.__file__).stem,
        data_path=str(run),
        code_paths=[relvae_model.__file__, *own_code],
        signature=ModelSignature(Schema([TensorSpec(np.dtype(dtype), (-1, *shape))]), outputs),
        pip_requirements=[_pinned(name) for name in requirements],
        metadata={"relvae": relvae.__version__, **about},
    )
    return shape


def _pinned(package: str) -> str:
    """The installed release, without a local part such as `+cpu`, which no index has."""
    version = importlib.metadata.version(package).partition("+")[0]
    return f"{package}=={version}"


def _without_paths(config: RunConfig) -> RunConfig:
    """The config, with only the last part of each path."""

    def shortened(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [shortened(item) for item in value]
        return value and Path(value).name

    fields = config.plain()
    return config.replace({field: shortened(fields[field]) for field in (*PLACE_FIELDS, *SOURCE_FIELDS.values())})
