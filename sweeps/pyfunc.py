"""The loader of registered models. Stored models name this module, so it cannot move."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

import relvae
from relvae.backbones.preparation import Preparation
from relvae.data.inputs import Features, Inputs
from relvae.errors import InputError
from relvae.images.pixels import Extremes, Scale
from relvae.models.trained import TrainedModel
from relvae.prediction.kinds import as_table

BACKBONE = "backbone.pickle"


class Encoder:
    """A registered model. It gives a table of predictions and codes, or else an array of codes alone."""

    def __init__(self, folder: str) -> None:
        self.model = relvae.load(folder)
        if self.model.intake.backbone_info:
            backbone = pickle.loads(Path(folder, BACKBONE).read_bytes())
            backbone.check_unchanged()
            self.model.intake.hold(backbone)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        intake = self.model.intake
        if intake.hands_over_codes_alone:
            return self.model.encode_unit(model_input).numpy()
        if not intake.takes_photographs:
            return answers(self.model, Features(model_input))
        _check_values(np.asarray(model_input), intake.scale)
        images = Preparation(intake.scale).to_bytes(torch.from_numpy(np.array(model_input))).numpy()
        return answers(self.model, intake.of_photographs(images.transpose(0, 3, 1, 2), self.model.device))

    def get_raw_model(self) -> Any:
        return self.model


def _check_values(images: np.ndarray, scale: Scale) -> None:
    """Refuse photographs that are plainly on another scale.

    MLflow's server casts a request to the model's type unasked, so floats in 0 to 1 arrive as zeros and ones.
    """
    if images.dtype.kind != "f" and not scale.binary and 0 <= images.min() <= images.max() <= 1:
        raise InputError(
            "these images have no value above 1, so they are black or were sent as floats in 0 to 1. "
            f"This model takes {Preparation(scale).describe()}."
        )
    if images.dtype != np.uint8:
        colours = images[..., :3]
        scale.check(Extremes(colours.min(axis=(1, 2, 3)), colours.max(axis=(1, 2, 3)), images.dtype))


def answers(model: TrainedModel, inputs: Inputs) -> Any:
    """A DataFrame with the columns of `relvae predict`, and then `code_0`, `code_1` and so on."""
    codes = model.embed(inputs)
    table = as_table(model.predictions([inputs]) if model.predictor else {})
    return table.assign(**{f"code_{unit}": values for unit, values in enumerate(codes.numpy().T)})


def _load_pyfunc(folder: str) -> Encoder:
    return Encoder(folder)
