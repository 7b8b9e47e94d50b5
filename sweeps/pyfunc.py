"""The loader of registered models. Stored models name this module, so it cannot move."""

from typing import Any

import relvae


class Encoder:
    def __init__(self, folder: str) -> None:
        self.model = relvae.load(folder)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.model.encode_unit(model_input).numpy()

    def get_raw_model(self) -> Any:
        return self.model


def _load_pyfunc(folder: str) -> Encoder:
    return Encoder(folder)
