"""A run that a release stored opens whole, with the same bits."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import relvae
from relvae.data.inputs import Pixels
from relvae.runs import local
from tests import harness
from tests.releases.test_surface import broken
from tests.runs.test_training import CPU

pytestmark = pytest.mark.xdist_group("releases")


def still_measured_alike(metrics):
    """Without the validation and test losses, which the releases took on other images at this batch size."""
    kept = {
        name: value for name, value in metrics.items() if not re.search("(val|test)/(rec|kl|relation_l|loss)", name)
    }
    return {
        name: pytest.approx(value, rel=1e-6, abs=1e-5) if isinstance(value, float) else value
        for name, value in kept.items()
    }


@pytest.mark.parametrize("start", ["nothing", "cut"])
def test_a_run_ends_with_the_same_bits_from_its_config_or_its_checkpoint(stored_runs, tmp_path, start):
    whole, out = stored_runs.folder / "whole", tmp_path / "out"
    if start == "cut":
        shutil.copytree(stored_runs.folder / "cut", out)
    assert "checkpoint" not in harness.relvae("train", whole, "--out", out, "--device", "cpu").err
    assert (out / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    for name in ("metrics.json", "run.json"):
        then, now = (json.loads((folder / name).read_text()) for folder in (whole, out))
        then.pop("format", None)
        then.get("environment", {}).pop("relvae", None)
        assert broken(still_measured_alike(then), now) == []


def test_a_checkpoint_does_not_go_on_with_other_data(stored_runs, digits, tmp_path):
    out = shutil.copytree(stored_runs.folder / "cut", tmp_path / "out")
    train = digits.splits["train"]
    darker = replace(digits, splits=digits.splits | {"train": replace(train, inputs=Pixels(train.images // 2))})
    with pytest.raises(relvae.InputError, match="the data has changed"):
        local.train(local.Checked(relvae.load(stored_runs.folder / "whole").config, darker, {}), out, CPU)


def test_a_run_folder_loads_encodes_and_evaluates_as_it_did(stored_runs, digits, tmp_path):
    folder = shutil.copytree(stored_runs.folder / "whole", tmp_path / "whole")
    np.save(images := tmp_path / "images.npy", digits.splits["test"].images)
    stored_runs.python("-m", "sweeps", "encode", folder, images, "--replica", 1, "--out", tmp_path / "then.npy")
    found = relvae.load(folder, replica=1).encode(np.load(images))
    np.testing.assert_allclose(found, np.load(tmp_path / "then.npy"), atol=1e-5)
    before = json.loads((folder / "metrics.json").read_text())
    (folder / "metrics.json").unlink()
    with pytest.raises(relvae.InputError, match="relvae evaluate"):
        relvae.load(folder).predict(images)
    harness.relvae("evaluate", folder, "--device", "cpu")
    scores = {name: value for name, value in still_measured_alike(before).items() if "train/" not in name}
    assert broken(scores, json.loads((folder / "metrics.json").read_text())) == []
    said = relvae.load(folder).predict(np.load(images)).label
    assert (said == digits.splits["test"].labels).mean() == pytest.approx(before["replica0/test/probe_accuracy"])
