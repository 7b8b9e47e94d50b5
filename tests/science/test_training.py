import io
import json

import pytest
import torch

from relvae import folders, hardware, kernels, run, tracing
from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Split
from relvae.errors import InputError, Notice
from relvae.run import Run
from relvae.scoring import Diverged
from relvae.training import Trainer
from tests.harness import QUICK

CPU = torch.device("cpu")


def config(**fields):
    return RunConfig.parse(QUICK | {"steps": 120} | fields)


def gradients(learner):
    return learner.gradient_graph()(*learner.weights, *learner.resident, *learner.batch(0))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4 * max(1, expected.abs().max().item()))


@pytest.fixture(scope="module")
def large(digits):
    """MNIST's size, at which the fast kernels come in."""
    images = torch.nn.functional.interpolate(torch.tensor(digits.splits["train"].images), 28).numpy()
    return Dataset({"train": Split(images, digits.splits["train"].labels)}, digits.classes, "large")


@pytest.mark.parametrize(
    "fields",
    [
        {"replicas": 1},
        {"replicas": 2, "decoder": "ntn", "ntn_slices": 2},
        {"replicas": 1, "architecture": "conv", "shift": 1},
        {"replicas": 3, "architecture": "conv", "decoder": "dc-shared"},
        {"replicas": 2, "architecture": "conv-mlp", "context": [], "shift": 2, "latent_levels": 5},
    ],
    ids=str,
)
@pytest.mark.parametrize("processor", ["AVX2", "AVX512"])
def test_each_replica_gets_the_gradients_that_autograd_gives_it_alone(large, fields, processor, monkeypatch):
    # Each processor's choice of kernels runs on any other, only slower.
    monkeypatch.setattr(kernels, "_capability", lambda: processor)
    monkeypatch.setattr(kernels, "describe", lambda _: {"cpu": "AMD"})
    monkeypatch.setattr(tracing, "_graphs", {})
    together = gradients(Trainer(config(seed=5, **fields), large, CPU).learner)
    for replica in range(fields["replicas"]):
        alone = Trainer(config(**fields | {"seed": 5 + replica, "replicas": 1}), large, CPU).learner
        alone.modules[0](*(tensor[0] for tensor in (*alone.resident, *alone.batch(0)))).backward()
        for found, weight in zip(together, alone.modules[0].parameters(), strict=True):
            assert_close(found[replica], weight.grad)


def test_the_update_is_adam_with_cosine_decay(digits):
    ours, theirs = (Trainer(config(steps=6), digits, CPU).learner for _ in range(2))
    model = theirs.modules[0].model
    groups = [{"params": model.vae.parameters(), "lr": 1e-3}, {"params": model.relations.parameters(), "lr": 1e-2}]
    adam = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 6)
    for step in range(6):
        adam.zero_grad()
        theirs.modules[0](*(tensor[0] for tensor in (*theirs.resident, *theirs.batch(step)))).backward()
        adam.step()
        schedule.step()
    ours.train(6)
    for found, expected in zip(ours.weights, theirs.weights, strict=True):
        assert (found - expected).abs().mean() < 1e-6


@pytest.mark.skipif(not hardware.has_compiler(), reason="needs a C++ compiler")
def test_one_compiled_graph_serves_every_beta_and_lambda(large):
    graphs = set()
    for fields in ({}, {"beta": 7, "lambda": 3, "learning_rate": 0.1, "seed": 1}):
        compiled, traced = (Trainer(config(**fields), large, CPU, flag).learner for flag in (True, False))
        graphs.add(compiled.gradient_graph())
        for found, expected in zip(gradients(compiled), gradients(traced), strict=True):
            assert_close(found, expected)
    assert len(graphs) == 1


def test_without_a_compiler_it_says_so_and_records_it(digits, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(Notice, match="uncompiled"):
        assert Run(config(compile="always"), digits, CPU).config.compile == "never"


@pytest.mark.parametrize("fields", [{}, {"replicas": 2, "context": ["Gr"], "shift": 1}], ids=str)
def test_evaluating_and_resuming_change_no_bit(digits, fields):
    straight, first, second = (Run(config(**fields), digits, CPU) for _ in range(3))
    straight.train(120)
    first.train(37)
    first.evaluate(["transductive", "inductive"], ["rows"])
    first.train(103)
    torch.manual_seed(99)
    assert second.restore(first.checkpoint())
    second.train(120)
    assert second.finish(test=False) == straight.finish(test=False)


def test_a_torn_foreign_or_newer_checkpoint_is_not_loaded(digits):
    fresh, saved = Run(config(), digits, CPU), Run(config(), digits, CPU).checkpoint()
    assert not fresh.restore(saved[: len(saved) // 2])
    assert not fresh.restore(Run(config(beta=2), digits, CPU).checkpoint())
    torch.save({"format": 2}, newer := io.BytesIO())
    with pytest.raises(InputError, match="Upgrade relvae"):
        fresh.restore(newer.getvalue())


def test_an_interrupted_local_run_goes_on(digits, tmp_path):
    def interrupt(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(config(), digits, tmp_path / "cut", CPU, interrupt)
    with pytest.raises(InputError, match="another config"):
        run.train(config(beta=2), digits, tmp_path / "cut", CPU)
    assert run.train(config(), digits, tmp_path / "cut", CPU) == run.train(config(), digits, tmp_path / "whole", CPU)


def test_replicas_report_their_mean_and_spread(digits):
    trained = Run(config(replicas=2, evaluations=["transductive"]), digits, CPU)
    trained.train(120)
    metrics = json.loads(trained.finish(test=False)[folders.METRICS])
    a, b = (metrics[f"replica{replica}/val/zero_shot_f1"] for replica in (0, 1))
    assert a != b and metrics["val/zero_shot_f1"] == pytest.approx((a + b) / 2)
    assert metrics["val/zero_shot_f1_std"] == pytest.approx(abs(a - b) / 2**0.5)
    assert not [name for name in metrics if "test/" in name]


def test_strict_selection_scores_other_digits_than_the_test(digits):
    def scores(**fields):
        trained = Run(config(**fields), digits, CPU)
        trained.train(120)
        return trained.evaluate(["transductive"], [], ["val", "test"]).scores[0]

    # Eq is denied the same four digits each time, so the three models are the same.
    strict, swapped = (
        scores(held_out=[2, 5], selection_held_out=[0, 9]),
        scores(held_out=[0, 9], selection_held_out=[2, 5]),
    )
    assert strict["val/seen_f1"] == swapped["val/seen_f1"]
    assert strict["val/zero_shot_f1"] != swapped["val/zero_shot_f1"]
    trained = Run(config(held_out=[0, 2, 5, 9]), digits, CPU)
    trained.train(120)
    trained.models[0].config = config(held_out=[0, 9])
    plain = trained.evaluate(["transductive"], [], ["val", "test"]).scores[0]
    assert (strict["val/zero_shot_f1"], swapped["test/zero_shot_f1"]) == (
        plain["val/zero_shot_f1"],
        plain["test/zero_shot_f1"],
    )


def test_a_run_that_turns_non_finite_stops_itself(digits):
    trained = Run(config(learning_rate=1e20), digits, CPU)
    with pytest.raises(Diverged):
        trained.train(120)
    assert trained.step == 50 and not trained.history


def test_bf16_learns_as_float32_does(digits):
    losses = []
    for precision in ("float32", "bf16"):
        trained = Run(config(precision=precision, steps=50), digits, CPU)
        trained.train(50)
        losses.append(trained.history[50]["train/loss"])
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.1)


def test_supervision_transfers_on_mnist(mnist):
    scores = []
    for context in ([], ["Eq", "Gr", "Su"]):
        fields = {"dataset": "mnist", "steps": 1500, "beta": 4, "baseline_steps": 500, "decoder": "dc-shared"}
        trained = Run(config(context=context, **fields, **{"lambda": 1000}), mnist, CPU)
        trained.train(1500)
        scores.append(trained.evaluate(["transductive"], []).scores[0]["val/zero_shot_f1"])
    assert scores[1] > scores[0] + 0.05
