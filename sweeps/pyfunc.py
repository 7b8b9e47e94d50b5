"""The loader of registered models. Stored models name this module, so it cannot move."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

import relvae
from relvae.data.inputs import Features, Pixels, kind_of
from relvae.models.trained import TrainedModel, posterior_means
from relvae.prediction.predictor import as_table

BACKBONE = "backbone.pickle"


class Encoder:
    """A registered model. One of pixels gives an array of codes, and any other a table of predictions and codes."""

    def __init__(self, folder: str) -> None:
        self.model = relvae.load(folder)
        if self.model.intake.backbone_info:
            vars(self.model.intake)["backbone"] = pickle.loads(Path(folder, BACKBONE).read_bytes())

    def predict(self, model_input: Any, params: Any = None) -> Any:
        if kind_of(self.model.shape) is Pixels:
            return self.model.encode_unit(model_input).numpy()
        if self.model.intake.backbone_info is None:
            return answers(self.model, model_input)
        backbone = self.model.intake.backbone
        resized = [backbone.info.resize(image.transpose(2, 0, 1)) for image in model_input]
        return answers(self.model, backbone.features(resized, self.model.device))

    def get_raw_model(self) -> Any:
        return self.model


def answers(model: TrainedModel, features: np.ndarray) -> Any:
    """A DataFrame with the columns of `relvae predict`, and then `code_0`, `code_1` and so on."""
    codes = posterior_means(model.joint, Features(features))
    predictor = model.predictor
    table = as_table(predictor.predict([model.predictor_rows(torch.tensor(features), codes)]) if predictor else {})
    return table.assign(**{f"code_{unit}": values for unit, values in enumerate(codes.numpy().T)})


def _load_pyfunc(folder: str) -> Encoder:
    return Encoder(folder)
