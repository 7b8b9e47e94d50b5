"""A β-VAE trained with relation decoders, and the tasks that judge how its embeddings transfer."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from relvae.errors import InputError

if TYPE_CHECKING:
    from relvae.trained import TrainedModel

__version__ = "0.1.0"
__all__ = ["InputError", "load"]


def load(
    folder: str | Path, *, replica: int = 0, device: str = "cpu", include: Sequence[str | Path] = ()
) -> "TrainedModel":
    """Open a run folder as a model with `encode`, `decode` and `relate`.

    `include` names the files or modules of a decoder or architecture of your own.
    """
    # Imported here so that `relvae --help` does not wait for torch.
    from relvae import extensions, folders, hardware

    extensions.include(include)
    return folders.read_model(Path(folder).expanduser(), replica, hardware.choose_device(device))
