"""The encoder as a file that runs without relvae: ONNX, or torch's own exported program."""

import importlib.util
import io
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from relvae import atomic
from relvae.errors import InputError, RunError, last_line
from relvae.models.trained import TrainedModel
from relvae.process import log_level

SUFFIXES = (".onnx", ".pt2")


class _Encoder(nn.Module):
    """Scales and rounds pixels as the training images were, and gives the posterior means."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.joint = model.joint
        self.black, self.white = pixel_range(model)

    def forward(self, images: Tensor) -> Tensor:
        levels = ((images - self.black) * (255 / (self.white - self.black))).round().clamp(0, 255)
        return self.joint.posterior(levels * (1 / 255))[0]


def pixel_range(model: TrainedModel) -> tuple[float, float]:
    """The values of black and white in the training images, as they were given."""
    if model.scale is None:
        return 0, 255
    return (0, 1) if model.scale.binary else (model.scale.black, model.scale.white)


def check_out(out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {out}: end it in .onnx or .pt2.")
    if out.suffix.lower() == ".onnx" and not importlib.util.find_spec("onnxscript"):
        raise InputError("writing ONNX needs relvae's `onnx` extra: pip install '.[onnx]'. Or write a .pt2 file.")


def export(model: TrainedModel, out: Path) -> None:
    """It takes any number of float32 images (N, C, H, W), with values in `pixel_range`."""
    encoder, example = _Encoder(model).eval().requires_grad_(False), torch.zeros(3, *model.shape)
    bf16, model.joint.bf16 = model.joint.bf16, False  # Few runtimes have it on a CPU.
    try:
        with warnings.catch_warnings(action="ignore"), log_level("torch.onnx", logging.ERROR):
            program = torch.export.export(encoder, (example,), dynamic_shapes=({0: torch.export.Dim("N")},))
            content = _onnx(program) if out.suffix.lower() == ".onnx" else _pt2(program)
    except Exception as error:
        raise RunError(f"torch cannot export this encoder: {last_line(str(error))}") from error
    finally:
        model.joint.bf16 = bf16
    atomic.write(out, content)


def _onnx(program: torch.export.ExportedProgram) -> bytes:
    converted = torch.onnx.export(program, input_names=["images"], output_names=["codes"], verbose=False)
    assert converted
    return bytes(converted.model_proto.SerializeToString())


def _pt2(program: torch.export.ExportedProgram) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()
