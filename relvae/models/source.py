"""A part of a trained model, from which another run starts."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from relvae.config.transfer import ENCODER, RELATIONS, SOURCE_FIELDS
from relvae.errors import InputError
from relvae.models.joint import JointModel
from relvae.models.vae import VAE

MODULES = {ENCODER: ("vae", "centring"), RELATIONS: ("relations",)}  # The joint model's attributes, by part.


@dataclass(frozen=True)
class SourceModel:
    """The encoder or the relations of a trained model, with all that a run needs to know of them.

    Attributes:
        part: `encoder`, which comes with its decoder and its centring, or `relations`.
        name: The run folder or the REF, as the config has it.
        sha256: The checksum of that run's file of weights.
        run_id: That run's id in MLflow, if it is known.
        inherited: The run config fields that a run must share with it.
        shape: That of its inputs.
        backbone: The hash of its backbone's weights, if it has one.
        seen: For an encoder, the content ids of the images that it learned from.
        weights: By their names in the joint model.
    """

    part: str
    name: str
    sha256: str
    run_id: str | None
    inherited: dict[str, Any]
    shape: list[int]
    backbone: str | None
    seen: list[str]
    weights: dict[str, Tensor]

    @property
    def field(self) -> str:
        """The run config field that names it."""
        return SOURCE_FIELDS[self.part]

    def environment(self) -> dict[str, str]:
        """What a run records of it."""
        run_id = {f"{self.field}.run_id": self.run_id} if self.run_id else {}
        return {f"{self.field}.sha256": self.sha256, **run_id}

    def load_into(self, joint: JointModel) -> None:
        """Raises a `RuntimeError` if the weights do not fit."""
        _modules(joint, self.part).load_state_dict(self.weights)

    def pack(self) -> bytes:
        """The content of the file in which a run or a sweep keeps it."""
        about = json.dumps({field.name: getattr(self, field.name) for field in fields(self) if field.name != "weights"})
        header = {"about": about, "checksum": _checksum(about, self.weights)}
        return safetensors.torch.save(self.weights, {"relvae": json.dumps(header)})

    @classmethod
    def read(cls, path: Path) -> "SourceModel":
        damaged = InputError(f"{path} is damaged. Restore it from a copy, or remove it to read the source itself.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["relvae"])
            weights = safetensors.torch.load(path.read_bytes())
            is_whole = header["checksum"] == _checksum(header["about"], weights)
        except Exception as error:
            raise damaged from error
        if not is_whole:
            raise damaged
        return cls(**json.loads(header["about"]), weights=weights)


def weights_of(joint: JointModel, part: str) -> dict[str, Tensor]:
    return {name: tensor.clone().contiguous() for name, tensor in _modules(joint, part).state_dict().items()}


def frozen_module(joint: JointModel, part: str) -> nn.Module:
    """What freezing a part fixes. A built-in VAE's decoder goes on learning, and the user's own is fixed whole."""
    if part == RELATIONS:
        return _modules(joint, part)
    module: nn.Module = joint.vae.encoder if isinstance(joint.vae, VAE) else joint.vae
    return module


def _modules(joint: JointModel, part: str) -> nn.Module:
    modules = {name: getattr(joint, name) for name in MODULES[part]}
    return nn.ModuleDict({name: module for name, module in modules.items() if module is not None})


def _checksum(about: str, weights: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(about.encode() + safetensors.torch.save(dict(weights))).hexdigest()
