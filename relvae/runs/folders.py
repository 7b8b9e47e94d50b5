"""The run folder: its config, weights, predictor, metrics, description, dataset and figures."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from relvae import atomic, extensions, migration
from relvae.config import RunConfig
from relvae.config.files import CONFIG, INFO, parse_config, read_document
from relvae.config.transfer import ENCODER
from relvae.data.file_names import DATA_FILES, SPLIT_LIST
from relvae.errors import InputError

if TYPE_CHECKING:
    import torch

    from relvae.models.trained import TrainedModel
    from relvae.prediction.predictor import Predictor
    from relvae.runs.loaded import LoadedModel

WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
CHECKPOINT = "checkpoint.pt"
SPLITS = SPLIT_LIST
PREDICTOR = "predictor.safetensors"
FIGURES = "figures"
PUZZLE = "figures/puzzle.png"
OUT_OF_FOLD = "out_of_fold.npy"  # With folds, the class probabilities of the images that they scored.
DOUBTFUL = "doubtful.csv"  # The training labels that the others speak against.
SOURCES = "sources"  # The folder of the copies of the trained models that it started from.
RESULTS = (CONFIG, WEIGHTS, METRICS, *DATA_FILES, PREDICTOR, OUT_OF_FOLD, DOUBTFUL, FIGURES)
CODE = "code."  # In the environment, this and a module's name is the key of its hash.


def source_file(part: str, name: str) -> str:
    """The file in which a run's or a sweep's folder keeps a part of the model of this name."""
    return f"{SOURCES}/{part}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}.safetensors"


def config_bytes(config: RunConfig) -> bytes:
    fields = {"format": migration.FORMAT} | config.plain()
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"


def pack(
    models: Sequence["TrainedModel"],
    predictors: Sequence["Predictor"],
    metrics: Mapping[str, float],
    environment: Mapping[str, str],
    fitted: Collection[str] = (),
) -> dict[str, bytes]:
    """The folder's files by name. run.json is last, so a folder that has it is whole.

    `fitted` are the fields whose values followed the data.
    """
    import safetensors.torch

    from relvae.runs.predictors import pack as pack_predictors

    tensors = {
        f"{replica}.{name}": tensor.to("cpu", copy=True).contiguous()
        for replica, model in enumerate(models)
        for name, tensor in model.state_dict().items()
    }
    weights = safetensors.torch.save(tensors)
    checksum = hashlib.sha256(weights).hexdigest()
    info = {
        "format": migration.FORMAT,
        **models[0].intake.plain(),
        "classes": models[0].classes,
        "fitted": {field: value for field, value in models[0].config.plain().items() if field in fitted},
        "weights_sha256": checksum,
        "environment": environment,
    }
    files = {PREDICTOR: pack_predictors(predictors, checksum)} if predictors else {}
    return files | {
        CONFIG: config_bytes(models[0].config),
        WEIGHTS: weights,
        METRICS: json_bytes(metrics),
        INFO: json_bytes(info),
    }


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        atomic.write(folder / name, content)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}. Restore it from a copy.") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} is not what relvae wrote. Restore it from a copy.")
    return value


def read_info(folder: Path) -> dict[str, Any]:
    if not (folder / INFO).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {INFO}. Name the --out of a finished run.")
    return migration.upgrade_run(read_json(folder / INFO), folder)


def code_hashes(info: Mapping[str, Any]) -> dict[str, str]:
    """The hashes of the user's modules, from a run's `read_info`."""
    return {key.removeprefix(CODE): value for key, value in info["environment"].items() if key.startswith(CODE)}


def read_config(folder: Path) -> RunConfig:
    read_info(folder)
    return parse_config(read_document(folder / CONFIG))


def read_metrics(folder: Path) -> dict[str, float]:
    """A run's metrics. A registered model's folder has none."""
    return read_json(folder / METRICS) if (folder / METRICS).exists() else {}


def is_whole(info: Mapping[str, Any], weights: bytes) -> bool:
    return bool(hashlib.sha256(weights).hexdigest() == info["weights_sha256"])


def read_weights(folder: Path) -> dict[str, "torch.Tensor"]:
    import safetensors.torch

    again = f"`relvae train` on its {CONFIG} makes it again"
    try:
        content = (folder / WEIGHTS).read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{folder} has no {WEIGHTS}. {again}.") from error
    if not is_whole(read_info(folder), content):
        raise InputError(
            f"{folder / WEIGHTS} is truncated or corrupt: its checksum is wrong. Copy it again, or {again}."
        )
    return safetensors.torch.load(content)


def read_model(folder: Path, replica: int, device: "torch.device") -> "LoadedModel":
    from relvae.models.intake import Intake
    from relvae.models.source import SourceModel
    from relvae.runs import predictors
    from relvae.runs.loaded import LoadedModel

    info = read_info(folder)
    config = read_config(folder)
    if replica not in range(config.replicas):
        raise InputError(f"{folder} has replicas 0 to {config.replicas - 1}, and no replica {replica}.")
    extensions.check_trusted(config.import_paths(), folder)
    prefix = f"{replica}."
    weights = {key.removeprefix(prefix): value for key, value in read_weights(folder).items() if key.startswith(prefix)}
    model = LoadedModel.untrained(config, Intake.parse(config, info), tuple(info["classes"]))
    model.metrics = read_metrics(folder)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{folder}: the weights do not fit {CONFIG} or the model's code. {error}") from error
    if (folder / PREDICTOR).exists():
        model.predictor = predictors.read(folder / PREDICTOR, replica, info["weights_sha256"])
    if (folder / SPLITS).is_file():
        model.split_list = (folder / SPLITS).read_bytes()
    source = folder / source_file(ENCODER, config.encoder_from or "")
    if source.is_file():
        model.seen_by_source = frozenset(SourceModel.read(source).seen)
    return model.to(device)
