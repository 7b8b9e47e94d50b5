"""A trained model as a file that runs without relvae: ONNX, or torch's own exported program."""

import importlib.util
import io
import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from relvae import owned
from relvae.backbones.preparation import Preparation
from relvae.backbones.resizing import resize, to_grey
from relvae.config.classes import ClassName
from relvae.data.inputs import Pixels, kind_of
from relvae.errors import InputError, RunError, last_line
from relvae.images.pixels import BLACK, GREY, WHITE, Scale
from relvae.models.intake import Intake
from relvae.models.trained import TrainedModel
from relvae.prediction.kinds import Output, OutputKind, exported_name
from relvae.process import log_level

SUFFIXES = (".onnx", ".pt2")
PT2_METADATA = "metadata.json"
MAX_ONNX_BYTES = 2_100_000_000  # One file holds 2 GiB, of which the graph takes a little.


class _Encoder(nn.Module):
    """Scales and rounds pixels as the training images were, and gives the posterior means."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.joint = model.joint
        self.black, self.white = pixel_range(model.scale)

    def forward(self, images: Tensor) -> Tensor:
        levels = ((images - self.black) * (255 / (self.white - self.black))).round().clamp(0, 255)
        return self.joint.posterior(levels * (1 / 255))[0]


class _Answers(nn.Module):
    """From photographs, or else from the user's features, to the codes and the predictions by name."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model
        self.backbone = model.intake.backbone if model.intake.backbone_info else None

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        if self.model.intake.takes_photographs:
            inputs = self._of_photographs(inputs)
        codes = self.model.codes(inputs)
        predictor = self.model.predictor
        predictions = predictor(self.model.predictor_rows(inputs, codes)) if predictor else []
        return dict(zip(_output_names(self.model), [codes, *predictions], strict=True))

    def _of_photographs(self, photographs: Tensor) -> Tensor:
        intake = self.model.intake
        images = resize(Preparation(intake.scale).to_bytes(photographs), *intake.resizing())
        if self.backbone is not None:
            return self.backbone(images)
        if intake.shape[0] == 1:
            images = to_grey(images)
        return Pixels.as_floats(images.permute(0, 3, 1, 2))


def _outputs(model: TrainedModel) -> dict[str, Output]:
    """The predictions that are handed over, by name."""
    if model.intake.hands_over_codes_alone or model.predictor is None:
        return {}
    return {exported_name(output): output for output in model.predictor.outputs}


def _output_names(model: TrainedModel) -> list[str]:
    return ["codes", *_outputs(model)]


def describe(intake: Intake, classes: Sequence[ClassName], outputs: Mapping[str, Output]) -> dict[str, Any]:
    """What a user of the exported file must know, as its own metadata holds it."""
    if intake.takes_photographs:
        (height, width), interpolation = intake.resizing()
        about: dict[str, Any] = {
            "input": Preparation(intake.scale).describe(),
            "resizing": f"The model resizes each whole image to a width of {width} and then a height of {height}, as "
            f"Pillow's {interpolation} filter does.",
        }
    elif kind_of(intake.shape) is Pixels:
        black, white = pixel_range(intake.scale)
        about = {
            "input": f"float32 images (N, {', '.join(map(str, intake.shape))}) with values from {black:g} (black) to "
            f"{white:g} (white), as in training{transparency_step(intake.scale)}",
            "resizing": f"Resize each whole image to a height of {intake.shape[1]} and a width of {intake.shape[2]} "
            "first, with Pillow's bilinear filter.",
        }
    else:
        about = {"input": f"float32 features (N, {intake.shape[0]}), as in training"}
    if intake.backbone_info:
        about["backbone_sha256"] = intake.backbone_info.weights
    about["classes"] = list(classes)
    for name, output in outputs.items():
        if output.kind is not OutputKind.LABEL and output.levels:
            about[f"{name}_levels"] = list(output.levels)
    return about


def transparency_step(scale: Scale) -> str:
    """What the user of a model of pixels must do with transparent images, if it was trained on such."""
    if scale.ground is None or not (scale.transparent or scale.ground != BLACK):
        return ""
    colour = {BLACK: "black", GREY: "the grey halfway to white", WHITE: "white"}[scale.ground]
    return f" (lay a transparent image over {colour})"


def pixel_range(scale: Scale) -> tuple[float, float]:
    """The values of black and white in the training images, as they were given."""
    return (0, 1) if scale.binary else (scale.black, scale.white)


def check_out(out: Path) -> None:
    owned.check_out(out, SUFFIXES)
    if out.suffix.lower() == ".onnx" and not importlib.util.find_spec("onnxscript"):
        raise InputError("writing ONNX needs two more packages: pip install onnx onnxscript. Or write a .pt2 file.")


def export(model: TrainedModel, out: Path) -> str:
    """Write the file, and say what it takes and gives."""
    about = describe(model.intake, model.classes, _outputs(model))
    name, example, axes = _example(model)
    module = _Encoder(model) if model.intake.hands_over_codes_alone else _Answers(model)
    is_onnx = out.suffix.lower() == ".onnx"
    size = sum(tensor.nbytes for tensor in module.state_dict().values())
    if is_onnx and size > MAX_ONNX_BYTES:
        raise InputError(f"this model has {size / 1e9:.1f} GB of weights, too much for an ONNX file. Write a .pt2.")
    bf16 = model.joint.bf16
    model.joint.bf16 = False  # Few runtimes have it on a CPU.
    try:
        with warnings.catch_warnings(action="ignore"), log_level("torch.onnx", logging.ERROR):
            program = torch.export.export(module.eval().requires_grad_(False), (example,), dynamic_shapes=(axes,))
            content = _onnx(program, name, _output_names(model), about) if is_onnx else _pt2(program, about)
    except Exception as error:
        raise RunError(f"torch cannot export this model: {last_line(str(error))}") from error
    finally:
        model.joint.bf16 = bf16
    owned.write(out, content)
    gives = ", ".join([f"codes (N, {model.code_size})", *_outputs(model)])
    return f"It takes {about['input']}, and gives {gives}. {about.get('resizing', '')}".strip()


def _example(model: TrainedModel) -> tuple[str, Tensor, dict[int, Any]]:
    """The input's name, an example of it, and its axes that may have any length."""
    any_count = {0: torch.export.Dim("N")}
    if model.intake.takes_photographs:
        sides = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
        preparation = Preparation(model.scale)
        example = torch.zeros(2, 37, 41, preparation.channels, dtype=getattr(torch, preparation.dtype))
        return "images", example, any_count | sides
    name = "images" if kind_of(model.shape) is Pixels else "features"
    return name, torch.zeros(3, *model.shape), any_count


def _onnx(program: torch.export.ExportedProgram, name: str, outputs: list[str], about: dict[str, Any]) -> bytes:
    converted = torch.onnx.export(program, input_names=[name], output_names=outputs, verbose=False)
    assert converted
    for node in converted.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    for key, value in about.items():
        converted.model.metadata_props[key] = value if isinstance(value, str) else json.dumps(value)
    return bytes(converted.model_proto.SerializeToString())


def _pt2(program: torch.export.ExportedProgram, about: dict[str, Any]) -> bytes:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={PT2_METADATA: json.dumps(about)})
    return buffer.getvalue()
