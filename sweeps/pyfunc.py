"""The loader of registered models. Stored models name this module, so it cannot move."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

import relvae
from relvae.backbones.preparation import Preparation
from relvae.data.inputs import Features, Pixels, kind_of
from relvae.errors import InputError
from relvae.images.pixels import Extremes, Scale
from relvae.models.trained import TrainedModel
from relvae.prediction.kinds import as_table

BACKBONE = "backbone.pickle"


class Encoder:
    """A registered model. One of pixels gives an array of codes, and any other a table of predictions and codes."""

    def __init__(self, folder: str) -> None:
        self.model = relvae.load(folder)
        if self.model.intake.backbone_info:
            backbone = pickle.loads(Path(folder, BACKBONE).read_bytes())
            backbone.check_unchanged()
            self.model.intake.hold(backbone)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        if kind_of(self.model.shape) is Pixels:
            return self.model.encode_unit(model_input).numpy()
        if self.model.intake.backbone_info is None:
            return answers(self.model, model_input)
        backbone = self.model.intake.backbone
        _check_values(np.asarray(model_input), self.model.scale)
        images = Preparation(self.model.scale).to_bytes(torch.from_numpy(np.array(model_input))).numpy()
        resized = [backbone.info.resize(image.transpose(2, 0, 1)) for image in images]
        return answers(self.model, backbone.features(resized, self.model.device))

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


def answers(model: TrainedModel, features: np.ndarray) -> Any:
    """A DataFrame with the columns of `relvae predict`, and then `code_0`, `code_1` and so on."""
    codes = model.embed(Features(features))
    predictions = {}
    if model.predictor:
        predictions = model.predictor.predict([model.predictor_rows(torch.tensor(features), codes)])
    table = as_table(predictions)
    return table.assign(**{f"code_{unit}": values for unit, values in enumerate(codes.numpy().T)})


def _load_pyfunc(folder: str) -> Encoder:
    return Encoder(folder)
