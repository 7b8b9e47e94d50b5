"""What the settings that make features quicker do to the scores.

python -m benchmarks.quicker_features [SET...]
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
import pandas
import torch
from torch.nn import Parameter
from torch.nn.functional import linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

import relvae
from benchmarks.label_budgets import BACKBONE, DRAWS, print_row
from benchmarks.photo_sets import METRICS, photographs, saved, score, with_labels
from relvae.backbones.backbone import Backbone
from relvae.backbones.extraction import extract
from relvae.config import RunConfig
from relvae.engine.hardware import cpu_has_bf16
from relvae.engine.randomness import CPU
from relvae.images.base import Reader
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.ingest.contents import backbone_of

IMAGES = 300
LABELS = 100
SETTINGS: dict[str, Any] = {"backbone_precision": "bf16", "image_size": 168}


def rounded(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.bfloat16().float()


rounded_weights = cache(rounded)


class Bf16InFloat32(TorchFunctionMode):
    """Rounds as bf16 instructions do, on a CPU without them: bf16 operands, float32 sums, and a bf16 result."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func not in (linear, scaled_dot_product_attention):
            return func(*args, **kwargs or {})
        operands = [rounded_weights(tensor) if isinstance(tensor, Parameter) else rounded(tensor) for tensor in args]
        with torch.autocast("cpu", enabled=False):
            return func(*operands, **kwargs or {}).bfloat16()


def one_by_one(backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
    emulates = backbone.precision == "bf16" and not cpu_has_bf16()
    for read in readers:
        with Bf16InFloat32() if emulates else nullcontext():
            features = backbone.features([read()], CPU)[0]
        yield features


def features(table: pandas.DataFrame, changes: dict[str, Any]) -> np.ndarray:
    """They stay in the cache, where training finds them."""
    backbone = backbone_of(RunConfig.parse({"dataset": "digits", "backbone": BACKBONE} | changes))
    images = FileImages(list(table.file))
    return extract(backbone, images, np.arange(len(table)), Scale(), compute=one_by_one).features


def scores(name: str, changes: dict[str, Any]) -> np.ndarray:
    """Each draw's score on the test images."""
    test, others = photographs(name)
    others = others.sample(IMAGES, random_state=0)
    features(others, changes)
    of_test = features(test, changes)
    by_draw = []
    for draw in range(DRAWS):
        with saved(with_labels(others, LABELS, draw)) as table:
            model = relvae.train(table, set=changes, progress=False)
        by_draw.append(score(name, model.predict(of_test).label.to_numpy(), test.label.to_numpy()))
    return np.array(by_draw)


def gain(by_draw: np.ndarray) -> str:
    standard_error = by_draw.std(ddof=1) / np.sqrt(len(by_draw))
    return f"{by_draw.mean():+.3f} ± {standard_error:.3f}"


if __name__ == "__main__":
    print_row("set", "the defaults", *(f"`{field}: {value}`" for field, value in SETTINGS.items()))
    for name in [name for name in METRICS if name in sys.argv] or METRICS:
        default = scores(name, {})
        gains = [gain(scores(name, {field: value}) - default) for field, value in SETTINGS.items()]
        print_row(name, default.mean(), *gains)
