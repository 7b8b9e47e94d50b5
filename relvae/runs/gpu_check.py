"""A short trial of a GPU, as a table for a bug report. It needs no Ray, MLflow or download."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from relvae.backbones import pattern
from relvae.backbones.backbone import Backbone, BackboneInfo
from relvae.backbones.extraction import OnThisMachine
from relvae.backbones.pretrained import Pretrained
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine import hardware
from relvae.engine.randomness import CPU, seeded
from relvae.engine.tracing import first_line
from relvae.errors import Notice, RunError
from relvae.ingest.loading import load_dataset
from relvae.models.vae import ARCHITECTURES
from relvae.runs.run import CURVE_BATCHES, Run
from relvae.training import measure_losses

FIELDS = {"dataset": "digits", "image_size": 28, "steps": 20, "compile": "never"}
LOSS_TOLERANCE = 0.05  # As a share of what training changes, which can be little of the loss itself.
REPLICAS = (1, 8, 32)
TIMED_SECONDS = 1.0
# Each is checked against the CPU, and repeated.
VARIANTS: dict[str, dict[str, Any]] = {
    "compiled": {"compile": "always"},
    "tf32": {"precision": "tf32", "architecture": "conv"},
    "bf16": {"precision": "bf16", "architecture": "conv"},
    "views and shifts": {"view_weight": 1, "shift": 1},
}
EVALUATED = {"baseline_steps": 20, "rows_steps": 20, "wren_steps": 20, "reasoners": ["rows", "wren"], "context": ["Gr"]}
SCORE_TOLERANCE = 0.05
FEATURE_TOLERANCES = {"float32": 0.001, "bf16": 0.1}  # Of the distance between two images' features.

Verdict = tuple[bool, str]  # Whether a check passed, and what it measured.


def check_gpu(device: torch.device) -> None:
    """Print the machine, and a row for each check as it ends. Raises a `RunError` afterwards if one has failed."""
    config = RunConfig.parse(FIELDS)
    dataset = load_dataset(config)
    checks: dict[str, Callable[[], Verdict]] = {}
    for architecture in ARCHITECTURES:
        for name, check in (("against the CPU", _against_cpu), ("repeated", _repeated), ("resumed", _resumed)):
            of_architecture = config.replace({"architecture": architecture})
            checks[f"{architecture}, {name}"] = partial(check, of_architecture, dataset, device)
    for variant, fields in VARIANTS.items():
        if "precision" in fields and not hardware.has_bf16(device):
            continue  # The cards that have TF32 are those that have bf16.
        for name, check in (("against the CPU", _against_cpu), ("repeated", _repeated)):
            checks[f"{variant}, {name}"] = partial(check, config.replace(fields), dataset, device)
    checks["evaluations and figures"] = partial(_evaluations, config.replace(EVALUATED), dataset, device)
    for precision in FEATURE_TOLERANCES:
        if precision == "float32" or hardware.has_bf16(device):
            checks[f"a backbone in {precision}"] = partial(_backbone, precision, device)
    for replicas in REPLICAS:
        endless = config.replace({"replicas": replicas, "steps": 1_000_000})
        checks[f"speed with replicas: {replicas}"] = partial(_speed, endless, dataset, device)
    print(", ".join(f"{name} {value}" for name, value in hardware.describe(device).items()))
    print(f"CUDA {torch.version.cuda}\n\n| check | result | measured |\n|---|---|---|")
    failures = 0
    for name, prepared in checks.items():
        passed, measured = _verdict(prepared)
        failures += not passed
        print(f"| {name} | {'ok' if passed else 'FAILED'} | {measured.replace('|', '/')} |", flush=True)
    if failures:
        raise RunError(f"{failures} of {len(checks)} checks failed. Please report this table, and use --device cpu.")


def _verdict(check: Callable[[], Verdict]) -> Verdict:
    """A check's verdict. It fails at any error, and at a fallback to slower training, which no built-in model needs."""
    try:
        with warnings.catch_warnings(action="error", category=Notice):
            return check()
    except Exception as error:
        return False, first_line(error)


def _trained(config: RunConfig, dataset: Dataset, device: torch.device, until: int | None = None) -> Run:
    run = Run(config, dataset, device)
    run.train(until or config.steps)
    return run


def _against_cpu(config: RunConfig, dataset: Dataset, device: torch.device) -> Verdict:
    gpu = _trained(config, dataset, device).history[config.steps]["train/loss"]
    plain = config.replace({"compile": "never", "precision": "float32"})
    cpu = _trained(plain, dataset, CPU).history[config.steps]["train/loss"]
    untrained = Run(plain, dataset, CPU)
    first = measure_losses(untrained.joints, untrained.batches, CURVE_BATCHES)[0]["loss"]
    agrees = abs(gpu - cpu) <= LOSS_TOLERANCE * abs(first - cpu)
    return agrees, f"loss {gpu:.3f} against {cpu:.3f}, from {first:.3f}"


def _repeated(config: RunConfig, dataset: Dataset, device: torch.device) -> Verdict:
    return _same_weights(_trained(config, dataset, device), _trained(config, dataset, device))


def _resumed(config: RunConfig, dataset: Dataset, device: torch.device) -> Verdict:
    whole = _trained(config, dataset, device, until=config.steps // 2)
    resumed = Run(config, dataset, device)
    resumed.restore(whole.checkpoint())
    for run in (whole, resumed):
        run.train(config.steps)
    return _same_weights(whole, resumed)


def _same_weights(first: Run, second: Run) -> Verdict:
    pairs = zip(first.joints[0].parameters(), second.joints[0].parameters(), strict=True)
    gap = torch.stack([(a - b).abs().max() for a, b in pairs]).max().item()
    if gap == 0:
        return True, "the same weights, bit for bit"
    return False, f"weights differ by up to {gap:.1e}"


def _evaluations(config: RunConfig, dataset: Dataset, device: torch.device) -> Verdict:
    """Every evaluation and figure runs on the GPU, and the accuracies and F1 scores are near the CPU's."""
    gpu = _trained(config, dataset, device)
    files = gpu.finish(test=False, draw=True)
    expected = _trained(config, dataset, CPU).evaluate()
    shares = [name for name in expected if name.endswith(("_accuracy", "_f1"))]
    gap = max(abs(gpu.history[config.steps][name] - expected[name]) for name in shares)
    figures = sum(name.endswith(".png") for name in files)
    return gap <= SCORE_TOLERANCE, f"{len(shares)} scores within {gap:.3f} of the CPU's, and {figures} figures"


def _backbone(precision: str, device: torch.device) -> Verdict:
    """A tiny transformer with random weights, which needs no download."""
    import timm

    with seeded("backbone"):
        network = Pretrained(timm.create_model("test_vit", num_classes=0))
    backbone = Backbone(network, BackboneInfo("", network.default_size(), network.interpolation), code="")
    images = [backbone.info.resize(image) for image in (pattern.image(), 255 - pattern.image())]
    cpu = backbone.features(images, CPU)
    readers = (image.copy for image in images)
    gpu = np.stack(list(OnThisMachine(device)(backbone.in_precision(precision), readers)))
    error = np.linalg.norm(gpu - cpu, axis=1).max() / np.linalg.norm(cpu[0] - cpu[1])
    return error <= FEATURE_TOLERANCES[precision], f"off by {error:.1e} of the distance between two images"


def _speed(config: RunConfig, dataset: Dataset, device: torch.device) -> Verdict:
    warm_up = 2
    learner = _trained(config, dataset, device, until=warm_up).learner
    with hardware.arithmetic(config.threads, config.precision, device):
        torch.cuda.synchronize(device)
        began = time.perf_counter()
        while time.perf_counter() - began < TIMED_SECONDS:
            learner.train(learner.step + 1)
        torch.cuda.synchronize(device)
    rate = config.replicas * (learner.step - warm_up) / (time.perf_counter() - began)
    return True, f"{rate:,.0f} model-steps a second"
