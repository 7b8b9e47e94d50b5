"""The loader that a registered model carries. It uses the relvae that is installed, or else the copy in the model."""

import sys
from pathlib import Path
from typing import Any


def _load_pyfunc(folder: str) -> Any:
    sys.path.append(str(Path(folder, "code.zip")))
    from sweeps.pyfunc import Encoder

    return Encoder(folder)
