"""The CUDA path. Without a GPU, `test_pretend_gpu.py` runs these on a pretend one, but for `real_gpu`."""

import gc

import numpy as np
import pytest
import torch

import relvae
from relvae.config import RunConfig
from relvae.engine.hardware import choose_device
from relvae.engine.trees import flatten
from relvae.errors import InputError, Notice, RunError
from relvae.evaluation import inductive
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import given_arrays
from relvae.models.decoders import NeuralTensorNetwork
from relvae.runs import gpu_check
from relvae.runs.run import Run
from relvae.sampling.batches import Batches
from tests import harness
from tests.backbones import tiny

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore:the (relations stayed|model is unfit)"),
]
CPU = torch.device("cpu")
CUDA = torch.device("cuda")
SHORT = {"steps": 8, "baseline_steps": 4, "rows_steps": 4, "wren_steps": 4}
CONFIG = RunConfig.parse(SHORT | {"replicas": 2, "compile": "never"})


@pytest.fixture(scope="module")
def kinds(digits, tmp_path_factory):
    """For each kind of data, its fields and its arrays."""
    x = digits.splits["val"].images
    y = digits.splits["val"].labels
    few = np.where(np.arange(len(y)) % 3, None, y)
    pairs = tmp_path_factory.mktemp("pairs") / "pairs.csv"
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
            {"context": [], "held_out": [], "architecture": "conv", "standardise": True, "shift": 1},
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
    for expected, actual in zip(flatten(here), flatten(there), strict=True):
        assert actual.is_cuda
        torch.testing.assert_close(actual.cpu(), expected, atol=0, rtol=1e-6)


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


@pytest.mark.filterwarnings("error:training with")
def test_a_run_on_the_gpu_is_the_run_on_the_cpu_up_to_rounding(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(inductive, "PUZZLES", {"val": 200, "test": 200})
    fields, arrays = kind
    there = relvae.train(SHORT | fields, **arrays, out=tmp_path, device="cuda")
    here = relvae.train(SHORT | fields, **arrays, device="cpu")
    assert there.metrics == pytest.approx(here.metrics, rel=0.02, abs=0.05)
    for model in (there, relvae.load(tmp_path, device="cpu")):
        torch.testing.assert_close(model.encode(arrays["images"]), here.encode(arrays["images"]), atol=0.01, rtol=0.01)
    if there.relations:
        assert there.relate(there.relations[0], arrays["images"][:3], arrays["images"][3:6]).shape == (3,)


@pytest.mark.filterwarnings("error:training without")
def test_a_replayed_graph_trains_as_plain_launches_do(digits):
    replayed, plain = (Run(CONFIG, digits, CUDA).learner for _ in range(2))
    plain._capture = lambda update: update
    for learner in (replayed, plain):
        learner.train(8)
    for actual, expected in zip(replayed.weights, plain.weights, strict=True):
        assert (actual - expected).abs().mean() < 1e-5


class Uploading(NeuralTensorNetwork):
    def forward(self, a, b):
        return super().forward(a, b) * torch.ones(1).to(a.device)


def test_a_step_that_cannot_be_captured_trains_the_same_model_and_says_so(digits):
    decoders = (f"{__name__}:Uploading", "ntn")
    uncaptured, replayed = (Run(CONFIG.replace({"decoder": name}), digits, CUDA) for name in decoders)
    with pytest.warns(Notice, match="without a CUDA graph.*synchroniz"):
        uncaptured.train(8)
    replayed.train(8)
    assert uncaptured.history[8] == pytest.approx(replayed.history[8], rel=1e-4)


def test_no_garbage_is_left_to_be_collected_during_a_capture(digits, monkeypatch):
    learner = Run(CONFIG, digits, CUDA).learner
    begin = torch.cuda.graph
    collected = []

    class Cycle:
        def __del__(self):
            collected.append("the cycle")

    def watched(*arguments, **options):
        collected.append("capture")
        return begin(*arguments, **options)

    monkeypatch.setattr(torch.cuda, "graph", watched)
    cycle = Cycle()
    cycle.itself = cycle
    gc.collect()  # The cycle is now old, and only a full collection finds it.
    del cycle
    learner.train(1)
    assert collected == ["the cycle", "capture"]


@pytest.mark.parametrize("mode", ["never", "eager"])
def test_a_run_repeats_bit_for_bit(digits, mode):
    runs = [Run(CONFIG.replace({"compile": mode, "replicas": 1}), digits, CUDA) for _ in range(2)]
    for run in runs:
        run.train(8)
    assert all(map(torch.equal, *(run.joints[0].parameters() for run in runs)))
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("mode", ["never", "eager"])
@pytest.mark.parametrize(("source", "target"), [(CPU, CUDA), (CUDA, CPU)], ids=str)
def test_a_checkpoint_crosses_devices(digits, source, target, mode):
    first, second = (Run(CONFIG.replace({"compile": mode}), digits, device) for device in (source, target))
    first.train(4)
    second.restore(first.checkpoint())
    for run in (first, second):
        run.train(8)
    assert second.history[8] == pytest.approx(first.history[8], rel=1e-3)


class Watching(NeuralTensorNetwork):
    seen = set()

    def forward(self, a, b):
        self.seen.add((torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision))
        return super().forward(a, b)


@pytest.mark.parametrize(("precision", "switch"), [("float32", "ieee"), ("tf32", "tf32")])
def test_training_has_the_configs_precision(digits, precision, switch):
    Watching.seen.clear()
    fields = {"precision": precision, "decoder": f"{__name__}:Watching", "compile": "eager"}
    Run(CONFIG.replace(fields), digits, CUDA).train(1)
    assert Watching.seen == {(switch, switch)}


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_on_a_real_gpu_a_lower_precision_rounds_differently_and_stays_near_float32(digits, precision):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs a GPU with TF32 and bf16")
    runs = [Run(CONFIG.replace({"precision": name}), digits, CUDA) for name in (precision, "float32")]
    for run in runs:
        run.train(8)
    lower, exact = (run.history[8]["train/loss"] for run in runs)
    assert lower != exact
    assert lower == pytest.approx(exact, rel=0.05)


def test_on_a_real_gpu_a_compiled_run_stays_near_an_uncompiled_one(digits):
    compiled, traced = (Run(CONFIG.replace({"compile": mode}), digits, CUDA) for mode in ("always", "never"))
    for run in (compiled, traced):
        run.train(8)
    assert compiled.learner.mode == "always"
    assert compiled.history[8] == pytest.approx(traced.history[8], rel=1e-2)


def score(model, train, split):
    return {"spread": model.encode(split.images).std().item()}


def test_modules_and_an_evaluation_of_ones_own(tmp_path):
    own = {"architecture": "tests.models.ordinary:Normalised", "evaluations": [f"{__name__}:score"]}
    model = relvae.train(SHORT | own, out=tmp_path, device="cuda")
    assert model.metrics["val/spread"] > 0
    assert "spread" in harness.relvae("evaluate", tmp_path, "--device", "cuda").out


def test_a_gpu_that_fails_its_first_operation_is_not_used(monkeypatch):
    assert choose_device("auto") == choose_device("cuda") == CUDA

    def old_card(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nA page of advice")

    monkeypatch.setattr(torch, "ones", old_card)
    with pytest.warns(Notice, match=r"on the CPU.*\(CUDA error: no kernel image is available\)"):
        assert choose_device("auto") == CPU
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")


def test_photographs_give_the_same_predictions_on_the_gpu(tmp_path, monkeypatch):
    tiny.save_photographs(tmp_path / "photos", each=5)
    fields = {"backbone": tiny.save_vit(tmp_path / "vit"), "steps": 8, "folds": 2}
    tables = []
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / f"cache-{device}"))
        model = relvae.train(tmp_path / "photos", set=fields, device=device)
        tables.append(model.predict(tmp_path / "photos").filter(like="p_"))
    np.testing.assert_allclose(*tables, atol=0.02)


def test_on_a_real_gpu_the_whole_check_passes():
    assert "FAILED" not in harness.relvae("check-gpu").out


@pytest.fixture
def short_check(monkeypatch):
    monkeypatch.setattr(gpu_check, "FIELDS", gpu_check.FIELDS | {"image_size": 8, "steps": 4})
    monkeypatch.setattr(gpu_check, "ARCHITECTURES", ["linear"])
    monkeypatch.setattr(gpu_check, "REPLICAS", [2])
    monkeypatch.setattr(gpu_check, "VARIANTS", {"views": gpu_check.VARIANTS["views and shifts"]})
    monkeypatch.setattr(gpu_check, "EVALUATED", SHORT | {"context": ["Gr"], "evaluations": ["transductive"]})
    monkeypatch.setattr(gpu_check, "FEATURE_TOLERANCES", {"float32": gpu_check.FEATURE_TOLERANCES["float32"]})
    monkeypatch.setattr(gpu_check, "TIMED_SECONDS", 0.01)


def test_the_check_passes_a_sound_gpu(short_check):
    table = harness.relvae("check-gpu").out
    assert table.count("| ok |") == 8
    assert "FAILED" not in table
    assert torch.cuda.get_device_name() in table


def test_the_check_fails_a_gpu_whose_graphs_do_nothing(short_check, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    monkeypatch.setattr(gpu_check, "VARIANTS", {})
    with pytest.raises(RunError, match="checks failed"):
        gpu_check.check_gpu(CUDA)
    assert "| linear, against the CPU | FAILED |" in capsys.readouterr().out
