"""The names of the places that data comes from."""

import re
from pathlib import Path
from typing import Any

DATASETS = ("digits", "mnist", "fashion-mnist", "kmnist")
SAVED_ARRAYS = "dataset.npz"  # The file in a run's or a sweep's folder for arrays that were passed in.
# Where the data is. It may move, since its hash stands for it.
PLACE_FIELDS = ("dataset", "image_folder", "pairs", "features", "backbone", "more_labels", "transfer_data")


def dataset_name(value: Any) -> str:
    """A built-in dataset's name as it is spelled here, or else the value as text."""
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError(f"needs one of {', '.join(DATASETS)}, a path, or module:callable")
    known = {name.replace("-", ""): name for name in DATASETS}
    return known.get(re.sub(r"[-_ ]", "", str(value).lower()), str(value))
