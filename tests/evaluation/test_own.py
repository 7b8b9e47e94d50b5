"""An evaluation of the user's own, outside a sweep and in a sweep's preflight."""

import json
import sys

import numpy as np
import pytest
import torch

import relvae
import sweeps
from tests import harness

RESULT = {}


def fixed(model, train, split):
    return RESULT["value"]


def sizes(model, train, split):
    assert not model.training
    assert train.table is None
    assert split.images.dtype == np.uint8
    for weight in model.parameters():
        weight.data.zero_()  # It is a copy, so the run must not notice.
    return {"images": len(split.images), "classes": torch.tensor(split.labels.max() + 1), "train": len(train.labels)}


def test_it_is_scored_by_train_and_by_evaluate(digits, tmp_path):
    config = harness.QUICK | {"steps": 20, "evaluations": [sizes], "replicas": 2}
    model = relvae.train(config, out=tmp_path)
    assert model.config.evaluations == (f"{__name__}:sizes",)
    assert [model.metrics[name] for name in ("test/images", "val/classes", "val/train", "val/images_std")] == [
        len(digits.splits["test"].labels),
        10,
        len(digits.splits["train"].labels),
        0,
    ]
    assert model.encode(digits.splits["val"].images).std() > 0
    (tmp_path / "metrics.json").unlink()
    assert "classes" in harness.relvae("evaluate", tmp_path).out
    assert json.loads((tmp_path / "metrics.json").read_text())["val/classes"] == 10


@pytest.mark.parametrize(
    ("value", "spec", "message"),
    [
        (0.5, {}, "must return a dict"),
        ({}, {}, "must return a dict"),
        ({"mine": "high"}, {}, "'high' for 'mine', which is not a number"),
        ({"mine": np.ones(3)}, {}, "not a number"),
        ({"mine": float("nan")}, {}, "Return a finite number"),
        ({"val/mine": 1}, {}, "Leave out the split"),
        ({"f1@5": 1}, {}, "Use letters"),
        ({"MIG": 1}, {}, "clashes with the built-in 'mig'"),
        ({"loss_std": 1}, {}, "clashes with the built-in 'loss'"),
        ({"mien": 1}, {}, "'val/mine' is unknown: did you mean 'val/mien'"),
        ({"mine": 1}, {"direction": None}, "Add `direction: maximise` or `minimise`"),
        ({"mine": 1}, {"confirm_seeds": 2, "confirm": {"evaluations": []}}, "must still measure the objective"),
        (KeyError, {}, r"failed on an untrained model in .*test_own.py, line \d+: KeyError"),
    ],
)
def test_it_is_tried_before_a_launch(tmp_path, monkeypatch, value, spec, message):
    monkeypatch.setattr(sys.modules[__name__], "RESULT", {} if value is KeyError else {"value": value})
    spec = {"base": {"evaluations": [fixed]}, "objective": "mine", "direction": "maximise"} | spec
    with pytest.raises(relvae.InputError, match=message):
        sweeps.run(spec, root=tmp_path)
    assert not list(tmp_path.iterdir())
