import io
import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

import relvae
from relvae import training
from relvae.config import RunConfig
from relvae.data.inputs import Pixels
from relvae.errors import Diverged, InputError
from relvae.progress import Progress
from relvae.runs import folders, local
from relvae.runs.run import Run, Unusable
from tests.harness import QUICK

CPU = torch.device("cpu")


def config(**fields):
    return RunConfig.parse(QUICK | {"steps": 120} | fields)


@pytest.mark.parametrize("fields", [{}, {"replicas": 2, "context": ["Gr"], "shift": 1}, {"compile": "eager"}], ids=str)
def test_evaluating_and_resuming_change_no_bit(digits, fields):
    straight, first, second = (Run(config(**fields), digits, CPU) for _ in range(3))
    straight.train(120)
    first.train(37)
    first.evaluate(["zero_shot_f1", "rpm_accuracy"])
    first.train(103)
    torch.manual_seed(99)
    second.restore(first.checkpoint())
    second.train(120)
    assert second.finish(test=False, draw=True) == straight.finish(test=False, draw=True)


def test_a_torn_foreign_or_newer_checkpoint_is_not_loaded(digits):
    fresh = Run(config(), digits, CPU)
    trained = Run(config(), digits, CPU)
    trained.train(5)
    saved = trained.checkpoint()

    def on_other_data(train):
        return Run(config(), replace(digits, splits=digits.splits | {"train": train}), CPU).checkpoint()

    train = digits.splits["train"]
    darker = replace(train, inputs=Pixels(train.images // 2))
    fewer = replace(train, labels=np.r_[-1, train.labels[1:]])
    for checkpoint, reason in (
        (saved[: len(saved) // 2], "damaged"),
        (saved[: len(saved) // 2] + bytes(4096) + saved[len(saved) // 2 + 4096 :], "damaged"),
        (Run(config(beta=2), digits, CPU).checkpoint(), "beta was 2.0, and is now"),
        (on_other_data(darker), "has changed in some image"),
        (on_other_data(fewer), r"has changed from .*1,796 labelled.* to .*all labelled"),
    ):
        with pytest.raises(Unusable, match=reason):
            fresh.restore(checkpoint)
    newer = io.BytesIO()
    torch.save({"format": 99}, newer)
    with pytest.raises(InputError, match="Upgrade relvae"):
        fresh.restore(newer.getvalue())


class Impatient(Progress):
    @contextmanager
    def counting(self, what, total):
        def interrupt(done):
            raise KeyboardInterrupt

        yield interrupt


def test_an_interrupted_local_run_goes_on(digits, tmp_path):
    checked = local.Checked(config(), digits, {})
    with pytest.raises(KeyboardInterrupt):
        local.train(checked, tmp_path, CPU, Impatient())
    for other in (replace(checked, config=config(beta=2)), replace(checked, dataset=digits.with_label_budget(500))):
        with pytest.raises(InputError, match=r"cannot go on: (beta was|the data has changed)"):
            local.train(other, tmp_path, CPU)
    assert local.train(checked, tmp_path, CPU).metrics == local.train(checked, None, CPU).metrics


def test_replicas_report_their_mean_and_spread(digits):
    trained = Run(config(replicas=2, evaluations=["transductive"]), digits, CPU)
    trained.train(120)
    metrics = json.loads(trained.finish(test=False, draw=False)[folders.METRICS])
    a, b = (metrics[f"replica{replica}/val/zero_shot_f1"] for replica in (0, 1))
    assert a != b
    assert metrics["val/zero_shot_f1"] == pytest.approx((a + b) / 2)
    assert metrics["val/zero_shot_f1_std"] == pytest.approx(abs(a - b) / 2**0.5)
    assert not [name for name in metrics if "test/" in name]


def test_strict_selection_scores_other_digits_than_the_test(digits):
    def scores(**fields):
        trained = Run(config(**fields), digits, CPU)
        trained.train(120)
        return trained.evaluate(["zero_shot_f1"], ["val", "test"])

    # Eq is denied the same four digits each time, so the three models are the same.
    strict = scores(held_out=[2, 5], selection_held_out=[0, 9])
    swapped = scores(held_out=[0, 9], selection_held_out=[2, 5])
    assert strict["val/seen_f1"] == swapped["val/seen_f1"]
    assert strict["val/zero_shot_f1"] != swapped["val/zero_shot_f1"]
    trained = Run(config(held_out=[0, 2, 5, 9]), digits, CPU)
    trained.train(120)
    trained.config = config(held_out=[0, 9])
    plain = trained.evaluate(["zero_shot_f1"], ["val", "test"])
    assert (strict["val/zero_shot_f1"], swapped["test/zero_shot_f1"]) == (
        plain["val/zero_shot_f1"],
        plain["test/zero_shot_f1"],
    )


def test_a_run_that_turns_non_finite_stops_itself(digits):
    trained = Run(config(learning_rate=1e20), digits, CPU)
    with pytest.raises(Diverged):
        trained.train(120)
    assert trained.step == 50
    assert not trained.history


def test_bf16_learns_as_float32_does(digits):
    losses = []
    for precision in ("float32", "bf16"):
        trained = Run(config(precision=precision, steps=50), digits, CPU)
        trained.train(50)
        losses.append(trained.history[50])
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_supervision_transfers_on_mnist(mnist):
    scores = []
    for context in ([], ["Eq", "Gr", "Su"]):
        fields = {"dataset": "mnist", "steps": 1500, "beta": 4, "baseline_steps": 500, "decoder": "dc-shared"}
        trained = Run(config(context=context, **fields, **{"lambda": 1000}), mnist, CPU)
        trained.train(1500)
        scores.append(trained.evaluate(["zero_shot_f1"])["val/zero_shot_f1"])
    assert scores[1] > scores[0] + 0.05


def test_an_interrupted_run_goes_on_in_the_mode_that_auto_had_chosen(digits, tmp_path):
    fields = {"steps": 100, "evaluations": [], "folds": 0}
    run = Run(RunConfig.parse(fields | {"compile": "eager"}), digits, CPU)
    run.train(50)
    (tmp_path / "checkpoint.pt").write_bytes(run.checkpoint())
    assert relvae.train(fields, out=tmp_path).config.compile == "auto"
    assert folders.read_info(tmp_path)["environment"]["compile"] == "eager"
    relvae.train(tmp_path, out=tmp_path / "again")
    assert folders.read_info(tmp_path / "again") == folders.read_info(tmp_path)


@pytest.mark.parametrize("fields", [{}, {"shift": 1, "label_budget": 100}, {"context": []}], ids=str)
def test_losses_are_the_same_whether_or_not_their_batches_are_joined(digits, fields, monkeypatch):
    run = Run(config(**fields), digits.with_label_budget(fields.get("label_budget")), CPU)
    run.train(20)
    (joined,) = training.measure_losses(run.joints, run.batches, 12)
    monkeypatch.setattr(training, "JOINED_VALUES", 0)
    assert joined == pytest.approx(training.measure_losses(run.joints, run.batches, 12)[0], rel=1e-5)
