"""Whatever trains in plain PyTorch trains here."""

import pytest
import torch

import relvae
from relvae.config import RunConfig
from relvae.errors import Notice
from relvae.runs.run import Run
from tests.harness import QUICK
from tests.models import ordinary

CPU = torch.device("cpu")


def config(name, field="architecture", **fields):
    return RunConfig.parse(QUICK | {"steps": 30, "evaluations": [], field: f"{ordinary.__name__}:{name}"} | fields)


def weights(run):
    return {name: tensor.clone() for name, tensor in run.joints[0].state_dict().items()}


def same(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize(
    ("name", "field", "reason"),
    [
        ("Normalised", "architecture", "BatchNorm1d has buffers"),
        ("Buffered", "architecture", "Buffered has buffers"),
        ("Dropping", "architecture", "random numbers"),
        ("Branching", "architecture", "reads a tensor's value"),
        ("DroppingDecoder", "decoder", "random numbers"),
    ],
)
def test_what_cannot_be_traced_trains_eagerly_and_resumes_bit_for_bit(digits, name, field, reason):
    with pytest.warns(Notice, match=rf"compile: eager\), since .*{reason}") as notices:
        straight = Run(config(name, field, replicas=2), digits, CPU)
    assert len(notices) == 1
    assert straight.environment()["compile"] == "eager"
    first, second = (Run(straight.config, digits, CPU, mode="eager") for _ in range(2))
    before = straight.evaluate()["val/loss"]
    straight.train(30)
    first.train(13)
    first.evaluate()
    torch.manual_seed(99)
    second.restore(first.checkpoint())
    second.train(30)
    assert same(weights(straight), weights(second))
    assert second.evaluate()["val/loss"] < before


@pytest.mark.parametrize("name", ["Normalised", "Dropping", "Residual"])
def test_a_stored_model_is_in_eval_mode_and_its_config_gives_the_same_bits(digits, tmp_path, name):
    with pytest.warns(Notice, match="compile: eager"):
        model = relvae.train(config(name, steps=3, batch_size=8), out=tmp_path)
    images = digits.splits["val"].images[:20]
    torch.testing.assert_close(model.encode(images[:1]), relvae.load(tmp_path).encode(images)[:1])
    assert same(relvae.train(tmp_path).state_dict(), model.state_dict())


def test_batch_statistics_are_learned(digits):
    run = Run(config("Normalised", compile="eager"), digits, CPU)
    run.train(30)
    run.evaluate()
    assert weights(run)["vae.middle.num_batches_tracked"] == 30


@pytest.mark.parametrize("mode", ["never", "eager"])
def test_frozen_layers_stay_as_they_were(digits, mode):
    run = Run(config("Frozen", compile=mode), digits, CPU)
    before = weights(run)
    run.train(30)
    unchanged = {name for name, tensor in weights(run).items() if torch.equal(tensor, before[name])}
    assert run.environment()["compile"] == mode
    assert unchanged == {"vae.first.weight", "vae.first.bias", "centring.mean", "centring.deviation"}


def test_two_instances_that_differ_in_a_plain_attribute_do_not_share_a_graph(digits, monkeypatch):
    found = {}
    for scale, mode in ((1, "never"), (5, "never"), (5, "eager")):
        monkeypatch.setattr(ordinary.Scaled, "SCALE", scale)
        run = Run(config("Scaled", compile=mode), digits, CPU)
        run.train(30)
        found[scale, mode] = weights(run)["vae.first.weight"]
    assert (found[5, "never"] - found[5, "eager"]).abs().mean() < 1e-5
    assert (found[5, "never"] - found[1, "never"]).abs().mean() > 1e-3
