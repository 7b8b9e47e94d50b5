"""How a trained model turns new images into its inputs, in the way that its training images were."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from relvae.backbones.backbone import BackboneInfo
from relvae.backbones.pretrained import FOLDER
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs, Pixels, Shape, kind_of
from relvae.engine.hardware import has_bf16
from relvae.errors import InputError, notice
from relvae.images.base import BrokenImages, Images
from relvae.images.pixels import Scale, resize, with_channels
from relvae.progress import SILENT, Progress

if TYPE_CHECKING:
    from relvae.backbones.backbone import Backbone

FILES_AT_ONCE = 250

Result = TypeVar("Result")


@dataclass(frozen=True)
class NewImages:
    """Images that a model is to answer for.

    Attributes:
        names: Each image's name.
        inputs: Those of the images that can be read, in order. They come some at a time, and only once.
        broken: Why each of the others cannot, by its row.
    """

    names: list[str]
    inputs: Iterable[Inputs]
    broken: Mapping[int, str]

    def readable(self, rows: range) -> list[int]:
        return [row for row in rows if row not in self.broken]


@dataclass(frozen=True)
class Intake:
    """What a run stores of its inputs. The code that reads files is imported only when it is used.

    Attributes:
        shape: That of one input: (C, H, W) for pixels, and (D,) for features.
        scale: How an image's values become bytes.
        backbone_info: The backbone's preprocessing, and the hash of its weights, if there is a backbone.
    """

    config: RunConfig
    shape: Shape
    scale: Scale
    backbone_info: BackboneInfo | None = None

    @classmethod
    def of(cls, config: RunConfig, dataset: Dataset) -> "Intake":
        return cls(config, dataset.shape, dataset.scale, dataset.backbone)

    @classmethod
    def parse(cls, config: RunConfig, stored: dict[str, Any]) -> "Intake":
        backbone = stored["backbone"] and BackboneInfo.parse(stored["backbone"])
        return cls(config, tuple(stored["shape"]), Scale(**stored["scale"]), backbone)

    def plain(self) -> dict[str, Any]:
        backbone = self.backbone_info and asdict(self.backbone_info)
        return {"shape": self.shape, "scale": asdict(self.scale), "backbone": backbone}

    @property
    def takes_photographs(self) -> bool:
        """Whether the model, once exported or registered, takes photographs of any size."""
        return self.config.takes_photographs if kind_of(self.shape) is Pixels else self.backbone_info is not None

    @property
    def hands_over_codes_alone(self) -> bool:
        return kind_of(self.shape) is Pixels and not self.takes_photographs

    def resizing(self) -> tuple[tuple[int, int], str]:
        """The height and width to which an image is resized, and Pillow's filter for that."""
        if self.backbone_info:
            return self.backbone_info.size, self.backbone_info.interpolation
        _, height, width = self.shape
        return (height, width), "bilinear"

    def of_photographs(self, images: np.ndarray, device: torch.device) -> Inputs:
        """The inputs for RGB bytes (N, 3, H, W)."""
        if self.backbone_info:
            resized = [self.backbone_info.resize(image) for image in images]
            return Features(self.backbone.features(resized, device))
        small = np.stack([resize(image, self.shape[1:]) for image in images])
        return Pixels(with_channels(small, self.shape[0]))

    @cached_property
    def backbone(self) -> "Backbone":
        """The network itself, whose weights are checked against the stored hash."""
        from relvae.backbones.backbone import load_stored_backbone

        assert self.config.backbone
        assert self.backbone_info
        try:
            return load_stored_backbone(self.config.backbone, self.backbone_info)
        except InputError as error:
            if not self.config.backbone.startswith(FOLDER):
                raise
            raise InputError(
                f"{error} If the weights have moved, name their new place: --backbone {FOLDER}FOLDER, "
                "or backbone= in relvae.load."
            ) from error

    def hold(self, backbone: "Backbone") -> None:
        """Use this network, and not the one that the config names."""
        vars(self)["backbone"] = backbone

    def answer(
        self, compute: Callable[[NewImages], Result], given: Any, device: torch.device, progress: Progress
    ) -> Result:
        """Call `compute` on whatever `TrainedModel.encode` is given.

        If some files cannot be read, it is called once more without them, and a warning names them.
        """
        from relvae.images.files import FileImages
        from relvae.ingest.given import open_images, without_frame

        given = without_frame(given, self.config)
        takes_pixels = kind_of(self.shape) is Pixels
        if not takes_pixels and (self.backbone_info is None or _are_features(given)):
            return compute(self._given_features(given))
        images, names = open_images(given, self.config, progress, self.shape if takes_pixels else ())
        try:
            return compute(NewImages(names, self._inputs(images, device, progress), {}))
        except BrokenImages as error:
            if not isinstance(images, FileImages) or len(error.causes) == len(images):
                raise
            others = images.without(error.causes)
            result = compute(NewImages(names, self._inputs(others, device, progress), error.causes))
            notice(f"{error}\nThe other images have their answers. The row of a broken one is left empty.")
            return result

    def _inputs(self, images: Images, device: torch.device, progress: Progress) -> Iterable[Inputs]:
        from relvae.ingest.given import read_for_model

        if kind_of(self.shape) is Pixels:
            return map(Pixels, read_for_model(images, self.shape, self.scale, progress, self.config.jpeg_draft))
        return self._features(images, device, progress)

    def backbone_on(self, device: torch.device) -> "Backbone":
        """The backbone in the precision that it had in training, unless that would be slow on this device."""
        return self.backbone.in_precision(self.config.backbone_precision if has_bf16(device) else "float32")

    def _features(self, images: Images, device: torch.device, progress: Progress) -> Iterator[Features]:
        from relvae.backbones.extraction import OnThisMachine, extract
        from relvae.images.files import FileImages

        backbone = self.backbone_on(device)
        compute = OnThisMachine(device)
        scale = images.checked_scale(self.scale, progress)
        everyone = np.arange(len(images))
        if not isinstance(images, FileImages):  # An array may be compressed, and would be read again for each part.
            yield Features(extract(backbone, images, everyone, scale, progress, compute).features)
            return
        digests = images.digests(everyone, progress)
        with progress.counting("computing features", len(images)) as done:
            for start in range(0, len(images), FILES_AT_ONCE):
                part = slice(start, start + FILES_AT_ONCE)
                extracted = extract(backbone, images, everyone[part], scale, SILENT, compute, digests[part])
                yield Features(extracted.features)
                done(min(part.stop, len(images)))

    def _given_features(self, given: Any) -> NewImages:
        from relvae.ingest.features import in_pieces, open_features

        features = open_features(given)
        if features.shape[1:] != self.shape:
            raise InputError(f"these have shape {features.shape}, and this model takes features {('N', *self.shape)}.")
        names = [str(row) for row in range(features.shape[0])]
        return NewImages(names, map(Features, in_pieces(features)), {})


def is_pandas(given: Any) -> bool:
    """Whether it is a Series or a DataFrame. A model of pixels does not need pandas, so that is not imported."""
    return hasattr(given, "iloc") and hasattr(given, "index")


def _are_features(given: Any) -> bool:
    """Whether this is a table of numbers, with a row an image. An array of images has three or four axes."""
    if isinstance(given, str | Path) and Path(given).suffix.lower() == ".npy" and Path(given).is_file():
        given = np.load(given, mmap_mode="r")
    return isinstance(given, np.ndarray | torch.Tensor) and given.ndim == 2
