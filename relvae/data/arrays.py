"""Arrays that a caller passes in, as the .npz that becomes their run's or their sweep's dataset."""

import io
from typing import Any

import numpy as np

from relvae.errors import InputError


def pack(images: Any, labels: Any) -> bytes | None:
    """The file's content, or None if no array was given."""
    if images is None and labels is None:
        return None
    if images is None or labels is None:
        raise InputError("give images= and labels= together.")
    buffer = io.BytesIO()
    np.savez(buffer, images=_array("images", images), labels=_array("labels", labels), allow_pickle=False)
    return buffer.getvalue()


def _array(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}= must make one array, with items of one shape: {error}") from error
    return array.astype(str) if array.dtype == object else array
