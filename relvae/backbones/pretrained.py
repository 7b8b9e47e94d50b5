"""A timm network: its weights from the model hub or a folder, and the features that we take from it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from relvae.errors import InputError, last_line, suggest
from relvae.process import log_level

FOLDER = "local-dir:"
HUB_SECONDS = 10
DEPTHS = 4
WITHOUT_NORM = ("Hiera", "HieraDet")  # These cannot normalise their early layers.
USUAL_SIDE = 224
LARGEST_DEFAULT_SIDE = 256


class Pretrained(nn.Module):
    """Maps images (N, 3, H, W) in 0 to 1 to a network's pooled output, beside its mean activations at four depths.

    The last layer tells what an image shows. The earlier ones keep the colours and textures that grades rest on.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        model.pretrained_cfg.pop("file", None)  # A path of this machine, which must not travel with a registered model.
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(model.pretrained_cfg[name], dtype=torch.float32)[:, None, None])

    @property
    def interpolation(self) -> str:
        return str(self.model.pretrained_cfg["interpolation"])

    def default_size(self) -> tuple[int, int]:
        """That of the weights, unless it is large: DINOv2's 518 px would take ten times as long as 224."""
        _, height, width = self.model.pretrained_cfg["input_size"]
        is_fixed = self.model.pretrained_cfg.get("fixed_input_size") and not hasattr(self.model, "set_input_size")
        return (height, width) if is_fixed or max(height, width) <= LARGEST_DEFAULT_SIDE else (USUAL_SIDE, USUAL_SIDE)

    def set_size(self, size: tuple[int, int]) -> None:
        patch = getattr(getattr(self.model, "patch_embed", None), "patch_size", None)
        if isinstance(patch, tuple) and any(side % step for side, step in zip(size, patch, strict=True)):
            nearest = [max(1, round(side / step)) * step for side, step in zip(size, patch, strict=True)]
            raise InputError(
                f"this backbone cuts images into patches of {patch[0]} px, so it cannot take {list(size)}. "
                f"Set image_size: {nearest}."
            )
        if hasattr(self.model, "set_input_size") and size != tuple(self.model.pretrained_cfg["input_size"][1:]):
            self.model.set_input_size(img_size=size)

    @torch.no_grad()
    def pooled_width(self, size: tuple[int, int]) -> int | None:
        """The width of the pooled output for images of this size. None if it is all that `forward` gives."""
        if not hasattr(self.model, "forward_intermediates"):
            return None
        last = self.model.forward_features(self.mean.new_zeros(1, 3, *size))
        return int(self.model.forward_head(last, pre_logits=True).shape[1])

    def forward(self, images: Tensor) -> Tensor:
        images = (images - self.mean) / self.std
        if not hasattr(self.model, "forward_intermediates"):
            return self.model(images)
        last, maps = self.model.forward_intermediates(images, norm=type(self.model).__name__ not in WITHOUT_NORM)
        step = max(1, len(maps) // DEPTHS)
        spaced = maps[::-step][:DEPTHS]
        means = [activations.mean(dim=(2, 3)) for activations in spaced]
        return torch.cat([self.model.forward_head(last, pre_logits=True), *means], dim=1)


def load_pretrained(name: str) -> Pretrained:
    """`name` is what `timm.create_model` takes. The hub is asked only for weights that this machine lacks."""
    _check_name(name)
    with log_level("huggingface_hub", logging.ERROR), log_level("timm", logging.ERROR):
        try:
            with _offline():
                return _create(name)
        except Exception as error:
            if name.startswith(FOLDER) or not _hub_answers():
                raise InputError(_why_not(name, error)) from error
        try:
            return _create(name)
        except Exception as error:
            raise InputError(_why_not(name, error)) from error


def _create(name: str) -> Pretrained:
    import timm

    return Pretrained(timm.create_model(name, pretrained=True, num_classes=0))


def _hub_answers() -> bool:
    """A download would retry for most of a minute before it said that there is no network."""
    from huggingface_hub import constants, get_session

    try:
        get_session().head(constants.ENDPOINT, timeout=HUB_SECONDS)
    except Exception:  # Its releases use different clients, each with errors of its own.
        return False
    return True


def _check_name(name: str) -> None:
    import timm

    if name.startswith(FOLDER) and not Path(name.removeprefix(FOLDER), "config.json").is_file():
        raise InputError(f"the backbone's folder {name.removeprefix(FOLDER)} has no config.json of timm's.")
    if ":" in name:
        return
    if Path(name).exists():
        raise InputError(f"backbone {name} is a path. Name a folder with timm's config.json as {FOLDER}FOLDER.")
    known = timm.list_pretrained()
    if name not in known and not timm.is_model_pretrained(name):
        hint = suggest(name, known)
        hint = hint if hint.endswith("?") else "timm.list_pretrained() gives the names."
        raise InputError(f"timm has no pretrained network '{name}': {hint}")


def _why_not(name: str, error: Exception) -> str:
    """The cause of a failure to load a network, and the fix."""
    import timm
    from huggingface_hub import errors

    if isinstance(error, KeyError) and error.args == ("architecture",):
        return (
            f"{name} is not in timm's format: its config.json names no architecture. Use timm's version of the "
            "network, such as vit_small_patch14_dinov2.lvd142m, or load it in a function: backbone: mine:network"
        )
    cause = f"{type(error).__name__}: {last_line(str(error)):.100}"
    if name.startswith(FOLDER):
        return f"cannot load the backbone {name} ({cause})."
    repository = name.partition(":")[2].partition("@")[0] or timm.get_pretrained_cfg_value(name, "hf_hub_id")
    if isinstance(error, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled):
        return (
            f"the weights of {name} are not on this machine, and the model hub did not give them. "
            f"Where there is internet, run `hf download {repository} --local-dir weights`. "
            f"Then copy that folder here, and set backbone: {FOLDER}weights"
        )
    if isinstance(error, errors.GatedRepoError):
        return f"{repository} is gated. Accept its licence on the model hub's page, and run `hf auth login`."
    if isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
        return f"the model hub has no {name}. Check the name or, if it is private, run `hf auth login`."
    if isinstance(error, errors.EntryNotFoundError):
        return f"{name} is not in timm's format, which needs a config.json and a model.safetensors. Choose another."
    return f"cannot load the backbone {name} ({cause})."


@contextmanager
def _offline() -> Iterator[None]:
    from huggingface_hub import constants

    before = constants.HF_HUB_OFFLINE
    _set_offline(True)
    try:
        yield
    finally:
        _set_offline(before)


def _set_offline(offline: bool) -> None:
    from huggingface_hub import constants, utils

    constants.HF_HUB_OFFLINE = offline
    if hasattr(utils, "reset_sessions"):  # Before its version 1, a session keeps the mode in which it was made.
        utils.reset_sessions()
