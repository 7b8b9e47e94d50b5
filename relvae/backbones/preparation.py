"""The photographs that an exported or a registered model takes, and how it turns them into RGB bytes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relvae.images.pixels import BLACK, Scale


@dataclass(frozen=True)
class Preparation:
    """What `Scale` does for `predict`, in tensor operations that can be exported.

    The usual model takes RGB bytes. One that was trained on deeper values or on transparent images takes those as
    they are, in another type or with a fourth channel. So it refuses an image that `convert("RGB")` has spoilt.
    """

    scale: Scale

    @property
    def is_deep(self) -> bool:
        return (self.scale.black, self.scale.white) not in ((0, 1), (0, 255))

    @property
    def dtype(self) -> str:
        if not self.is_deep:
            return "uint8"
        return "float32" if self.scale.trained_on == "floats" else "int32"

    @property
    def channels(self) -> int:
        # A run that does not store `transparent` may still show it by its ground.
        return 4 if self.scale.transparent or self.scale.ground != BLACK else 3

    def describe(self) -> str:
        kind = "RGBA" if self.channels == 4 else "RGB"
        words = f"{self.dtype} {kind} images (N, H, W, {self.channels}) of any size, upright, with values from "
        if self.is_deep:
            words += f"{self.scale.black:g} (black) to {self.scale.white:g} (white) as in training, not cut to 8 bits"
        else:
            words += "0 to 255"
        if self.channels == 4:
            return words + " (opacity is from 0 to 255)"
        return words + " (lay a transparent image over black)"

    def to_bytes(self, images: Tensor) -> Tensor:
        """Images (N, H, W, 3 or 4) as uint8 (N, H, W, 3)."""
        colours = images[..., :3]
        if images.dtype != torch.uint8:
            levels = (colours.float() - self.scale.black) * (255 / (self.scale.white - self.scale.black))
            colours = levels.round().clamp(0, 255)
        elif self.scale.binary:
            levels = colours.float()
            colours = torch.where(levels.amax(dim=(1, 2, 3), keepdim=True) <= 1, levels * 255, levels)
        if images.shape[3] == 4:
            opacity = images[..., 3:].float() / 255
            colours = (colours.float() * opacity + (self.scale.ground or BLACK) * (1 - opacity)).round()
        return colours.to(torch.uint8)
