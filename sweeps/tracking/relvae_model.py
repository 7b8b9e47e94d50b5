"""The loader that a registered model carries. It uses the relvae that is installed, or else the copy in the model."""

import sys
from pathlib import Path
from typing import Any


def _load_pyfunc(folder: str) -> Any:
    sys.path.append(str(Path(folder, "code.zip")))
    from mlflow import MlflowException

    from relvae.errors import InputError
    from sweeps.pyfunc import Encoder

    class RefusedInput(MlflowException, InputError):
        """MLflow's server passes on the message of its own kind of error alone."""

    class ServedEncoder(Encoder):
        def predict(self, model_input: Any, params: Any = None) -> Any:
            try:
                return super().predict(model_input, params)
            except InputError as error:
                raise RefusedInput.invalid_parameter_value(str(error)) from error

    return ServedEncoder(folder)
