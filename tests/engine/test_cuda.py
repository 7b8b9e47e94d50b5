"""The CUDA path. Without a GPU, `test_pretend_gpu.py` runs these on a pretend one."""

import numpy as np
import pytest
import torch

import relvae
from relvae.config import RunConfig
from relvae.data.loading import load_dataset
from relvae.engine.trees import flatten
from relvae.evaluation import inductive
from relvae.reading.sources.npz import given_arrays
from relvae.runs.run import Run
from relvae.sampling.batches import Batches
from sweeps.cluster import checks
from tests import harness

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore:the (relations stayed|latents collapsed)"),
]
CPU, CUDA = torch.device("cpu"), torch.device("cuda")
SHORT = {"steps": 8, "baseline_steps": 4, "rows_steps": 4, "wren_steps": 4}
CONFIG = RunConfig.parse(SHORT | {"replicas": 2, "compile": "never"})


@pytest.fixture(scope="module")
def kinds(digits, tmp_path_factory):
    """For each kind of data, its fields and its arrays."""
    x, y = digits.splits["val"].images, digits.splits["val"].labels
    few, pairs = np.where(np.arange(len(y)) % 3, None, y), tmp_path_factory.mktemp("pairs") / "pairs.csv"
    pairs.write_text("a,b\n" + "\n".join(f"{a},{a + 1}" for a in np.flatnonzero(y[:-1] > y[1:])))
    table = {"ink": x.mean(axis=(1, 2, 3)), "site": np.where(y % 2, "north", "south")}
    factors = {"factors": ["ink", "site"], "context": ["Eq", "Gr.ink", "Eq.site"], "held_out": []}
    return {
        "labels": ({"shift": 1, "reasoners": ["rows", "wren"]}, {"images": x, "labels": y}),
        "few labels and factors": (
            factors | {"view_weight": 1, "steepness": 1},
            {"images": x, "labels": few, "table": table},
        ),
        "pairs": ({"pairs": str(pairs), "context": ["Gr"], "held_out": []}, {"images": x}),
        "colour without labels": (
            {"context": [], "architecture": "conv", "standardise": True, "shift": 1, "shift_fill": "edge"},
            {"images": x.repeat(3, axis=1)},
        ),
    }


@pytest.fixture(params=["labels", "few labels and factors", "pairs", "colour without labels"])
def kind(request, kinds):
    return kinds[request.param]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: torch.ones(2, device=CUDA) + torch.ones(2),
        lambda: torch.ones(2)[torch.zeros(1, dtype=torch.long, device=CUDA)],
        lambda: torch.randn(2, generator=torch.Generator(), device=CUDA),
        lambda: np.asarray(torch.ones(2, device=CUDA)),
    ],
)
def test_a_tensor_or_a_generator_on_the_wrong_device_is_an_error(mistake):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        mistake()


def config_and_data(fields, arrays):
    config = CONFIG.replace(fields)
    return config, load_dataset(config, given_arrays(arrays["images"], arrays.get("labels"), arrays.get("table")))


def test_a_seed_gives_the_same_batches_on_every_device(kind):
    config, dataset = config_and_data(*kind)
    here, there = (Batches(config, dataset, "train", device).draw(3, 7) for device in (CPU, CUDA))
    for expected, found in zip(flatten(here), flatten(there), strict=True):
        assert found.is_cuda
        torch.testing.assert_close(found.cpu(), expected, atol=0, rtol=1e-6)


def test_training_never_waits_for_the_gpu(kind):
    config, dataset = config_and_data(*kind)
    learner = Run(config.replace({"replicas": 1, "steps": 200}), dataset, CUDA).learner
    learner.train(1)
    learner.step = 99  # The next steps draw a new block of batches.
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.train(102)
        with pytest.raises(RuntimeError, match="synchroniz"):
            learner.weights[0].sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_run_on_the_gpu_is_the_run_on_the_cpu_up_to_rounding(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(inductive, "PUZZLES", {"val": 200, "test": 200})
    fields, arrays = kind
    there = relvae.train(SHORT | fields, **arrays, out=tmp_path, device="cuda")
    here = relvae.train(SHORT | fields, **arrays, device="cpu")
    assert there.config.compile == "never"
    assert there.metrics == pytest.approx(here.metrics, rel=0.02, abs=0.05)
    for model in (there, relvae.load(tmp_path, device="cpu")):
        torch.testing.assert_close(model.encode(arrays["images"]), here.encode(arrays["images"]), atol=0.01, rtol=0.01)
    if there.relations:
        assert there.relate(there.relations[0], arrays["images"][:3], arrays["images"][3:6]).shape == (3,)


def test_a_replayed_graph_trains_as_plain_launches_do(digits):
    replayed, plain = (Run(CONFIG, digits, CUDA).learner for _ in range(2))
    plain._capture = lambda update: update
    for learner in (replayed, plain):
        learner.train(8)
    for found, expected in zip(replayed.weights, plain.weights, strict=True):
        assert (found - expected).abs().mean() < 1e-5


@pytest.mark.parametrize("mode", ["never", "eager"])
@pytest.mark.parametrize(("source", "target"), [(CPU, CUDA), (CUDA, CPU)], ids=str)
def test_a_checkpoint_crosses_devices(digits, source, target, mode):
    first, second = (Run(CONFIG.replace({"compile": mode}), digits, device) for device in (source, target))
    first.train(4)
    second.restore(first.checkpoint())
    for run in (first, second):
        run.train(8)
    assert second.history[8] == pytest.approx(first.history[8], rel=1e-3)


@pytest.mark.parametrize("fields", [{"precision": "tf32", "decoder": "ntn"}, {"precision": "bf16"}], ids=str)
def test_a_lower_precision_stays_near_float32(digits, fields):
    lower, exact = (Run(CONFIG.replace(fields | other), digits, CUDA) for other in ({}, {"precision": "float32"}))
    for run in (lower, exact):
        run.train(8)
    assert lower.history[8]["train/loss"] == pytest.approx(exact.history[8]["train/loss"], rel=0.05)


def test_a_long_run_compiles_or_says_why_not(digits, recwarn):
    run = Run(RunConfig(steps=40_000, compile="auto"), digits, CUDA)
    run.train(3)
    assert (run.config.compile == "never") == any("uncompiled" in str(warning.message) for warning in recwarn)
    assert run.config.compile != "eager" and all(weight.isfinite().all() for weight in run.learner.weights)


def score(model, train, split):
    return {"spread": model.encode(split.images).std().item()}


def test_modules_and_an_evaluation_of_ones_own(tmp_path):
    own = {"architecture": "tests.models.ordinary:Normalised", "evaluations": [f"{__name__}:score"]}
    model = relvae.train(SHORT | own, out=tmp_path, device="cuda")
    assert model.config.compile == "eager" and model.metrics["val/spread"] > 0
    assert "spread" in harness.relvae("evaluate", tmp_path, "--device", "cuda").out


def test_the_gpu_passes_a_nodes_check():
    assert checks.gpu() is None
