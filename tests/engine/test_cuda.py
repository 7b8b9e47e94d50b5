import pytest
import torch

import relvae
from relvae.config import RunConfig
from relvae.runs.run import Run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")
CONFIG = RunConfig(steps=100, replicas=2, rows_steps=50, compile="never")


def test_a_replayed_graph_trains_as_plain_launches_do(digits):
    replayed, plain = (Run(CONFIG, digits, CUDA).learner for _ in range(2))
    plain._capture = lambda update: update
    for learner in (replayed, plain):
        learner.train(10)
    for found, expected in zip(replayed.weights, plain.weights, strict=True):
        assert (found - expected).abs().mean() < 1e-5


@pytest.mark.parametrize(("source", "target"), [(CPU, CUDA), (CUDA, CPU)], ids=str)
def test_a_checkpoint_crosses_devices(digits, source, target):
    first, second = Run(CONFIG, digits, source), Run(CONFIG, digits, target)
    first.train(50)
    assert second.restore(first.checkpoint())
    assert torch.equal(first.learner.weights[0].cpu(), second.learner.weights[0].cpu())
    second.train(100)
    assert second.history[100]["train/loss"] < second.history[50]["train/loss"]


@pytest.mark.parametrize("precision", ["float32", "tf32", "bf16"])
@pytest.mark.parametrize(
    "fields", [{}, {"architecture": "conv", "context": [], "shift": 1}, {"compile": "eager"}], ids=str
)
def test_a_gpu_run_loads_on_the_cpu(digits, tmp_path, precision, fields):
    relvae.train(CONFIG, set=fields | {"precision": precision}, out=tmp_path, device="cuda")
    here, there = (relvae.load(tmp_path, device=name).encode(digits.splits["val"].images) for name in ("cpu", "cuda"))
    torch.testing.assert_close(here, there, atol=0.05, rtol=0.05)
