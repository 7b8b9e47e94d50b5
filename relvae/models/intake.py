"""How a trained model turns new images into its inputs, in the way that its training images were."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from relvae.backbones.backbone import BackboneInfo
from relvae.config import DataConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs, Pixels, Shape, kind_of
from relvae.errors import InputError
from relvae.progress import Progress
from relvae.reading.pixels import Scale

if TYPE_CHECKING:
    from relvae.backbones.backbone import Backbone


class Taken(NamedTuple):
    """New images: each one's name, and their inputs, some at a time."""

    names: list[str]
    parts: Iterable[Inputs]


@dataclass(frozen=True)
class Intake:
    """What a run stores of its inputs. The code that reads files is imported only when it is used.

    Attributes:
        shape: That of one input: (C, H, W) for pixels, and (D,) for features.
        scale: How an image's values become bytes.
        backbone_info: The backbone's preprocessing, and the hash of its weights, if there is a backbone.
    """

    config: DataConfig
    shape: Shape
    scale: Scale
    backbone_info: BackboneInfo | None = None

    @classmethod
    def of(cls, config: DataConfig, dataset: Dataset) -> "Intake":
        return cls(config, dataset.shape, dataset.scale, dataset.backbone)

    @classmethod
    def parse(cls, config: DataConfig, stored: dict[str, Any]) -> "Intake":
        backbone = stored["backbone"] and BackboneInfo.parse(stored["backbone"])
        return cls(config, tuple(stored["shape"]), Scale(**stored["scale"]), backbone)

    def plain(self) -> dict[str, Any]:
        backbone = self.backbone_info and asdict(self.backbone_info)
        return {"shape": self.shape, "scale": asdict(self.scale), "backbone": backbone}

    @cached_property
    def backbone(self) -> "Backbone":
        """The network itself, whose weights are checked against the stored hash."""
        from relvae.backbones.backbone import load_stored_backbone

        assert self.config.backbone and self.backbone_info
        return load_stored_backbone(self.config.backbone, self.backbone_info)

    def take(self, given: Any, device: torch.device, progress: Progress) -> Taken:
        """The inputs of whatever `TrainedModel.encode` is given."""
        from relvae.reading.given import open_images, read_for_model

        if kind_of(self.shape) is Pixels:
            images, names = open_images(given, self.config, progress, self.shape)
            return Taken(names, map(Pixels, read_for_model(images, self.shape, self.scale, progress)))
        if self.backbone_info is None or _are_features(given):
            return self._given_features(given)
        from relvae.backbones.extraction import OnThisMachine, extract

        images, names = open_images(given, self.config, progress)
        scale, rows = images.checked_scale(self.scale, progress), np.arange(len(images))
        extracted = extract(self.backbone, images, rows, scale, progress, OnThisMachine(device))
        return Taken(names, [Features(extracted.features)])

    def _given_features(self, given: Any) -> Taken:
        from relvae.reading.features import open_features

        features = open_features(given)
        if features.shape[1:] != self.shape:
            raise InputError(f"these have shape {features.shape}, and this model takes features {('N', *self.shape)}.")
        return Taken([str(row) for row in range(len(features))], [Features(features)])


def _are_features(given: Any) -> bool:
    """Whether this is a table of numbers, with a row an image. An array of images has three or four axes."""
    if isinstance(given, str | Path) and Path(given).suffix.lower() == ".npy" and Path(given).is_file():
        given = np.load(given, mmap_mode="r")
    return isinstance(given, np.ndarray | torch.Tensor) and given.ndim == 2
