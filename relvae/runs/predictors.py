"""A run folder's file of predictors. Its checksum covers the predictors and the weights that they were fitted on."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from relvae.errors import InputError
from relvae.prediction.predictor import Predictor


def pack(predictors: Sequence[Predictor], weights_sha256: str) -> bytes:
    """The file's content, for each replica's predictor."""
    tensors = {
        f"{replica}.{name}": tensor.cpu().contiguous()
        for replica, predictor in enumerate(predictors)
        for name, tensor in predictor.state_dict().items()
    }
    form = json.dumps(predictors[0].description())
    about = {"form": form, "sha256": _checksum(tensors, form, weights_sha256)}
    return safetensors.torch.save(tensors, {"relvae": json.dumps(about)})


def read(path: Path, replica: int, weights_sha256: str) -> Predictor:
    damaged = InputError(f"{path} is damaged, or is of another run. Remove it: `relvae evaluate` fits it again.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["relvae"])
        tensors = safetensors.torch.load(path.read_bytes())
    except Exception as error:
        raise damaged from error
    if about.get("sha256") != _checksum(tensors, about.get("form", ""), weights_sha256):
        raise damaged
    predictor = Predictor.from_description(json.loads(about["form"]))
    predictor.load_state_dict({name: tensors[f"{replica}.{name}"] for name in predictor.state_dict()})
    return predictor


def _checksum(tensors: Mapping[str, Tensor], form: str, weights_sha256: str) -> str:
    digest = hashlib.sha256((form + weights_sha256).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
