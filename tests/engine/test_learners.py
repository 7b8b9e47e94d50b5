"""One shared case, which every way to get gradients passes for every built-in network."""

import signal
import sys

import pytest
import torch
import torch._inductor.config

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Pixels
from relvae.engine import hardware, kernels, tracing
from relvae.engine.trees import flatten, map_tensors
from relvae.errors import Notice
from relvae.models.decoders import DECODERS
from relvae.models.vae import ARCHITECTURES
from relvae.runs.run import Run
from tests.harness import QUICK

CPU = torch.device("cpu")
NETWORKS = [
    {"architecture": "mlp", "decoder": "dc"},
    {"architecture": "conv", "decoder": "ntn", "ntn_slices": 2, "shift": 1},
    {"architecture": "conv-mlp", "decoder": "dc-shared", "latent_levels": 5, "replicas": 2},
    {"architecture": "linear", "decoder": "distance", "context": ["Eq", "Gr"]},
]
MORE = [
    {"architecture": "mlp", "decoder": "ntn", "replicas": 2},
    {"architecture": "conv", "decoder": "dc-shared", "replicas": 3, "squared_distance": True},
    {"architecture": "conv-mlp", "context": [], "shift": 2, "standardise": True, "initial_log_variance": -6},
]
needs_a_compiler = pytest.mark.skipif(not hardware.has_compiler(), reason="needs a C++ compiler")


def learner(dataset, **fields):
    return Run(RunConfig.parse(QUICK | {"steps": 120, "seed": 5} | fields), dataset, CPU).learner


def graph_gradients(traced):
    return traced.graph(*traced.weights, *flatten(traced.inputs(0)))


def assert_same_gradients(dataset, fields, mode):
    """Each replica's, as plain autograd gives them for its seed alone."""
    traced = learner(dataset, **fields, compile=mode)
    assert traced.mode == mode
    together = graph_gradients(traced)
    for replica, seed in enumerate(traced.task.seeds):
        alone = learner(dataset, **fields | {"seed": seed, "replicas": 1, "compile": "eager"})
        alone.train(1)
        trained = [weight for weight in alone.modules[0].parameters() if weight.requires_grad]
        for gradient, weight in zip(together, trained, strict=True):
            tolerance = 1e-4 * max(1, weight.grad.abs().max().item())
            torch.testing.assert_close(gradient[replica], weight.grad, rtol=1e-3, atol=tolerance)
    return traced.graph


@pytest.fixture(scope="module")
def large(digits):
    """MNIST's size, at which the fast kernels come in."""
    images = torch.nn.functional.interpolate(torch.tensor(digits.splits["train"].inputs.values), 28).numpy()
    return Dataset({"train": Split(Pixels(images), digits.splits["train"].labels)}, digits.classes)


def test_the_cases_cover_every_built_in_network():
    assert {case["architecture"] for case in NETWORKS} == set(ARCHITECTURES)
    assert {case["decoder"] for case in NETWORKS} == set(DECODERS)


@pytest.fixture
def with_every_kernel(monkeypatch):
    """Those for AMD's AVX-512 run on any other x86 processor too, only slower."""
    monkeypatch.setattr(kernels, "describe", lambda _: {"cpu": "AMD (AVX512)"})
    monkeypatch.setattr(tracing, "_graphs", {})


@pytest.mark.parametrize("fields", NETWORKS + MORE, ids=str)
def test_a_traced_graph_gives_autograds_gradients(large, fields, with_every_kernel):
    assert_same_gradients(large, fields, "never")


@needs_a_compiler
@pytest.mark.xdist_group("compiled")
@pytest.mark.parametrize("fields", NETWORKS, ids=str)
def test_one_compiled_graph_gives_them_for_every_beta_and_lambda(large, fields):
    others = {"beta": 7, "lambda": 3, "learning_rate": 0.1, "seed": 1}
    assert assert_same_gradients(large, fields, "always") is assert_same_gradients(large, fields | others, "always")


def subnormal_moments(trained):
    smallest = torch.finfo(torch.float32).smallest_normal
    return sum(int(((moment != 0) & (moment.abs() < smallest)).sum()) for moment in trained.moments())


@pytest.mark.parametrize("mode", ["never", "eager"])
def test_the_moments_of_dead_units_are_flushed_and_no_weight_changes(digits, mode, monkeypatch):
    flushed, kept = (learner(digits, steps=1000, context=[], compile=mode) for _ in range(2))
    flushed.train(900)
    monkeypatch.setattr("relvae.engine.learner.STEPS_BETWEEN_FLUSHES", 10_000)
    kept.train(900)
    assert subnormal_moments(flushed) == 0 < subnormal_moments(kept)
    torch.testing.assert_close(flushed.modules[0].state_dict(), kept.modules[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["never", "eager"])
def test_the_update_is_adam_with_cosine_decay(digits, mode):
    ours = learner(digits, steps=6, compile=mode)
    theirs = learner(digits, steps=6)
    model = theirs.modules[0].model
    groups = [{"params": model.vae.parameters(), "lr": 1e-3}, {"params": model.relations.parameters(), "lr": 1e-2}]
    adam = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 6)
    for step in range(6):
        adam.zero_grad()
        theirs.modules[0](*map_tensors(lambda tensor: tensor[0], theirs.inputs(step))).backward()
        adam.step()
        schedule.step()
    ours.train(6)
    for actual, expected in zip(ours.modules[0].parameters(), model.parameters(), strict=True):
        assert (actual - expected).abs().mean() < 1e-6


@pytest.mark.parametrize(
    ("fields", "sharers", "compiled"),
    [
        ({"steps": 40_000}, 1, True),
        ({"steps": 20_000}, 1, False),
        ({"steps": 20_000}, 2, True),
        ({"steps": 900}, 99, False),
    ],
)
def test_auto_compiles_when_that_pays(digits, monkeypatch, recwarn, fields, sharers, compiled):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert Run(RunConfig.parse(fields), digits, CPU, sharers=sharers).learner.mode == "never"
    assert any("runs uncompiled" in str(warning.message) for warning in recwarn) == compiled


@needs_a_compiler
def test_a_compiler_that_fails_costs_only_speed(digits, monkeypatch, tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "g++ 4.8"')
    compiler.chmod(0o755)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with torch._inductor.config.patch({"cpp.cxx": (str(compiler),)}), pytest.warns(Notice, match="compiler failed"):
        run = Run(RunConfig(compile="always", latent_size=3, context=[]), digits, CPU)
    run.train(2)
    assert run.learner.mode == "never"


def test_when_the_tracer_fails_training_is_eager_and_says_why(digits, monkeypatch):
    monkeypatch.delattr("torch.fx.experimental.proxy_tensor.make_fx")
    monkeypatch.setattr(tracing, "_graphs", {})
    with pytest.warns(Notice, match=r"compile: eager\), since torch's tracer failed \(ImportError"):
        assert learner(digits).mode == "eager"


def test_a_signal_in_a_step_reaches_its_handler_as_it_would_in_python(large, with_every_kernel):
    """As SIGTERM and Ctrl-C must. TorchScript would turn what a handler raises inside it into its own error."""
    running = learner(large, steps=100_000)
    assert running.graph.__name__ == "script", "TorchScript should take the mlp"
    before = signal.signal(signal.SIGVTALRM, lambda *_: sys.exit(143))
    try:
        for milliseconds in range(1, 30, 3):
            with pytest.raises(SystemExit):
                signal.setitimer(signal.ITIMER_VIRTUAL, milliseconds / 1000)
                running.train(running.step + 100)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
