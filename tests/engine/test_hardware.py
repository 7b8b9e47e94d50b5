"""A run rounds as its config says, whatever the process has asked of torch."""

import json
import sys
import warnings

import pytest
import torch

from relvae.config import RunConfig
from relvae.engine.hardware import _deterministic
from relvae.errors import for_the_user
from relvae.runs.run import Run
from tests import harness

SWITCHED = """
import torch
from relvae.engine.hardware import arithmetic

backends = torch.backends

def switches():
    parts = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv]
    return [part.fp32_precision for part in parts]

square = torch.randn(256, 256)
exact = square @ square
for line in [
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium')",
]:
    exec(line)
    before = switches()
    for precision, on_gpu in [("float32", "ieee"), ("tf32", "tf32")]:
        with arithmetic(torch.get_num_threads(), precision):
            assert switches() == [on_gpu, on_gpu, "ieee", "ieee"], line
            assert backends.cudnn.allow_tf32 == (torch.get_float32_matmul_precision() == "high") == (on_gpu == "tf32")
            assert torch.equal(square @ square, exact), line
        assert switches() == before, line
assert torch.get_float32_matmul_precision() == "medium"
"""


def test_a_run_sets_both_of_torchs_switches_for_tf32_and_puts_them_back(tmp_path):
    """In a process of its own, since torch has no way to unset them all."""
    harness.Process([sys.executable, "-c", SWITCHED], tmp_path / "log").ends_with(0)


def test_bf16_rounds_differently_and_stays_near_float32(digits):
    runs = [Run(RunConfig(steps=8, precision=name), digits, torch.device("cpu")) for name in ("bf16", "float32")]
    for run in runs:
        run.train(8)
    lower, exact = (run.history[8]["train/loss"] for run in runs)
    assert lower != exact
    assert lower == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("has_bf16", "fields", "remark"),
    [
        (False, {"precision": "bf16"}, "several times slower"),
        (False, {"architecture": "conv"}, None),
        (True, {"architecture": "conv"}, "trains faster"),
        (True, {"architecture": "conv", "precision": "bf16"}, None),
        (True, {}, None),
    ],
)
def test_a_precision_that_does_not_suit_the_cpu_is_remarked_on(tmp_path, monkeypatch, has_bf16, fields, remark):
    monkeypatch.setattr("relvae.engine.hardware.cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr("relvae.runs.precision.LONG_STEPS", 2)
    monkeypatch.setattr("relvae.evaluation.figures.files", lambda *_: {})
    config = tmp_path / "run.yaml"
    config.write_text(json.dumps({"steps": 2, "evaluations": [], "compile": "eager"} | fields))
    _, out, err = harness.relvae("train", config, "--out", tmp_path / "out", "--device", "cpu")
    if remark:
        assert remark in out + err
    else:
        assert "bf16 instructions" not in out + err


def test_torchs_warning_of_a_kernel_without_a_fixed_order_reaches_the_user():
    with warnings.catch_warnings(record=True, action="always") as caught, _deterministic():
        torch.zeros(3).put_(torch.tensor([0, 0]), torch.ones(2))
        warnings.warn("an argument is deprecated", stacklevel=1)
    ours, other = (for_the_user(warning.message) for warning in caught)
    assert ours.startswith("this run may not repeat bit for bit")
    assert ours.endswith("put_ does not have a deterministic implementation.")
    assert other is None
