"""Whole runs on few labels, judged pairs and no labels, with the defaults that fit them."""

import csv
import re

import numpy as np
import pytest

import relvae
import sweeps
from relvae.errors import Notice
from tests import harness

QUICK = harness.QUICK | {"steps": 400, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def x(digits):
    return np.concatenate([split.images for split in digits.splits.values()])


@pytest.fixture(scope="module")
def y(digits):
    return np.concatenate([split.labels for split in digits.splits.values()])


def test_three_grades_train_with_no_more_said_and_the_stored_config_is_resolved(x, y, tmp_path):
    model = relvae.train(QUICK, images=x, labels=y // 4, out=tmp_path)
    assert (model.config.held_out, model.config.evaluations) == ((), ("latents", "relations"))
    assert model.metrics["test/relation_accuracy/Gr"] > 0.85
    rows = list(csv.DictReader((tmp_path / "splits.csv").read_text().splitlines()))
    assert sorted((int(row["image"]), int(row["label"])) for row in rows) == list(enumerate(y // 4))
    assert sum(row["split"] == "test" for row in rows) == pytest.approx(360, rel=0.15)


def test_data_without_labels_trains_a_plain_vae(x):
    model = relvae.train(QUICK | {"steps": 100}, images=x)
    assert (model.config.context, model.config.evaluations) == ((), ("latents",))
    assert {name for name in model.metrics if name.startswith("val/")} == {
        f"val/{name}" for name in ("reconstruction", "kl", "loss", "active_units")
    }


def test_an_objective_that_the_data_cannot_give_lists_those_that_it_can(x, y, tmp_path):
    message = "needs 'transductive', which this data does not support.*val/probe_accuracy.*val/relation_accuracy/Gr"
    with pytest.raises(relvae.InputError, match=message):
        sweeps.run({"objective": "val/zero_shot_f1"}, images=x, labels=y // 4, root=tmp_path)


def test_hidden_labels_reach_neither_training_nor_the_probe_nor_the_reasoner(x, y, tmp_path):
    config = QUICK | {"steps": 60, "split": "part", "evaluations": ["inductive", "latents"]}
    split = np.repeat(["train", "val", "test"], 599)
    budgeted = relvae.train(config | {"label_budget": 60}, images=x, labels=y, table={"part": split}, out=tmp_path)
    rows = csv.DictReader((tmp_path / "splits.csv").read_text().splitlines())
    hidden = np.isin(np.arange(len(y)), [int(row["image"]) for row in rows if not row["label"]])
    erased = relvae.train(config, images=x, labels=np.where(hidden, None, y), table={"part": split})
    assert hidden.sum() == 599 - 60
    assert "test/rpm_accuracy" in erased.metrics
    assert erased.metrics == budgeted.metrics


def test_contradicting_judges_teach_an_order_and_a_relation_of_their_own(x, y, tmp_path):
    random = np.random.default_rng(0)
    lines = ["a,b,relation,true"]
    for a, b in random.integers(len(y), size=(6000, 2)):
        if y[a] > y[b]:
            lines += [f"{a},{b},,yes", f"{b},{a},,yes"][: 1 + (random.random() < 0.05)]
        elif a != b:
            lines.append(f"{a},{b},both even,{y[a] % 2 == y[b] % 2 == 0}")
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    model = relvae.train(
        QUICK
        | {
            "pairs": tmp_path / "pairs.csv",
            "steps": 800,
            "decoder": "ntn",
            "ntn_slices": 4,
            "initial_log_variance": -6,
        },
        images=x,
    )
    assert model.relations == ("Gr", "both even")
    assert min(model.metrics[f"test/relation_accuracy/{name}"] for name in ("Gr", "both_even")) > 0.75
    assert model.relate("Gr", x[y == 9][:50], x[y == 0][:50]).mean() > 0.8


@pytest.mark.parametrize(
    ("fields", "message"), [({"lambda": 0}, "stayed at chance.*Raise lambda"), ({"beta": 300}, "collapsed.*Lower beta")]
)
def test_a_run_that_learned_nothing_says_what_to_change(fields, message):
    with pytest.warns(Notice) as said:
        relvae.train(QUICK | {"steps": 150, "evaluations": []} | fields)
    assert any(re.search(message, str(warning.message)) for warning in said)


def test_the_defaults_learn_from_images_that_differ_little(x, y):
    """Faint digits on a bright, patterned ground stand in for photographs."""
    ground = np.random.default_rng(0).uniform(0.4, 0.8, x.shape[1:])
    fields = {"steps": 300, "evaluations": ["latents"]}
    arrays = {"images": ground + x / 255 * 0.08, "labels": y}
    with pytest.warns(Notice):
        stalled = relvae.train(fields | {"centre": False}, **arrays)
    learned = relvae.train(fields, **arrays)
    assert stalled.metrics["val/relation_loss"] > 0.68
    assert learned.metrics["val/relation_loss"] < 0.5
    assert learned.metrics["val/probe_accuracy"] > 0.8
