"""Whole runs on features, from a few labels to predictions."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import relvae
from relvae.config.files import parse_config
from relvae.runs.request import read_request
from tests import harness

pytestmark = pytest.mark.xdist_group("features")
GRADES = np.array(["none", "mild", "severe"])


def tiny():
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d((6, 2)), torch.nn.Flatten())


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    """Photographs of several sizes whose grade is the height of a bright band. 30 of 90 training ones are graded."""
    folder = tmp_path_factory.mktemp("leaves")
    random = np.random.default_rng(0)
    rows = []
    for number in range(180):
        grade = number % 3
        split = ["train", "train", "val", "test"][number // 3 % 4]
        pixels = random.integers(0, 200, (36, 20 + number % 7, 3))
        pixels[12 * grade : 12 * grade + 12] += random.integers(0, 25)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        rows.append((f"{number}.png", "" if split == "train" and number >= 60 else GRADES[grade], split))
    pd.DataFrame(rows, columns=["file", "label", "split"]).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def trained(leaves, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "model"
    fields = harness.settings(backbone=f"{__name__}:tiny", image_size=[24, 16], classes=GRADES.tolist(), steps=100)
    return out, harness.relvae("train", leaves / "labels.csv", "--out", out, *fields).out


def test_a_table_alone_trains_and_ends_beside_its_references(trained):
    model = relvae.load(trained[0])
    assert (model.config.context, model.config.architecture, model.shape) == (("Eq", "Gr"), "linear", (36,))
    assert model.metrics["test/majority/probe_accuracy"] == pytest.approx(1 / 3)
    assert model.metrics["test/probe_accuracy"] > 0.6 < model.metrics["test/reference/probe_accuracy"]
    lead = model.metrics["test/probe_kappa"] - model.metrics["test/reference/probe_kappa"]
    assert model.metrics["test/lead/probe_kappa"] == pytest.approx(lead)
    who = "This model is ahead of the plain probe" if lead > 0 else "The plain probe is ahead of this model"
    assert lead != 0
    assert f"{who} in probe_kappa by {abs(lead):.3f}" in trained[1]


def test_the_probe_metrics_score_exactly_what_predict_gives(leaves, trained, tmp_path):
    harness.relvae("predict", trained[0], leaves / "labels.csv", "--out", tmp_path / "grades.csv")
    said = pd.read_csv(tmp_path / "grades.csv")
    truth = pd.read_csv(leaves / "labels.csv")
    assert list(said) == ["file", "label", "confidence", "p_none", "p_mild", "p_severe", "score", "unfamiliar"]
    assert said.file.equals(truth.file)
    metrics = relvae.load(trained[0]).metrics
    test = truth.split == "test"
    assert (said.label == truth.label)[test].mean() == pytest.approx(metrics["test/probe_accuracy"])
    kappa = cohen_kappa_score(said.label[test], truth.label[test], labels=GRADES, weights="quadratic")
    assert kappa == pytest.approx(metrics["test/probe_kappa"])


def test_every_form_of_an_image_gets_one_answer(leaves, trained):
    model = relvae.load(trained[0])
    path = leaves / "7.png"
    expected = model.predict(leaves).set_index("file").loc["7.png"].iloc[1:].to_numpy(float)
    for given in (path, [path], [Image.open(path)], np.asarray(Image.open(path))[None]):
        np.testing.assert_allclose(model.predict(given).iloc[0, 2:].to_numpy(float), expected, atol=1e-5)


def test_a_run_without_a_sound_predictor_gets_one_from_evaluate(leaves, trained, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "model")
    content = (folder / "predictor.safetensors").read_bytes()
    (folder / "predictor.safetensors").write_bytes(content[:-4] + b"\1\2\3\4")
    with pytest.raises(relvae.InputError, match="damaged"):
        relvae.load(folder)
    (folder / "predictor.safetensors").unlink()
    with pytest.raises(relvae.InputError, match="relvae evaluate"):
        relvae.load(folder).predict(leaves)
    harness.relvae("evaluate", folder)
    assert (folder / "predictor.safetensors").read_bytes() == content


def test_features_of_ones_own_are_saved_with_the_run_and_predict(digits, tmp_path):
    features = digits.splits["train"].images.reshape(-1, 64)
    labels = digits.splits["train"].labels
    model = relvae.train({"steps": 100, "label_budget": 50}, features=features, labels=labels, out=tmp_path)
    assert model.config.guess_labels
    assert (model.predict(features).label == labels).mean() > 0.75
    assert relvae.train(tmp_path).metrics == model.metrics
    with pytest.raises(relvae.InputError, match=r"takes features \('N', 64\)"):
        model.encode(features[:, :9])


@pytest.mark.parametrize("fields", [{"shift": 1}, {"view_weight": 1}, {"architecture": "conv"}], ids=str)
def test_what_needs_pixels_is_refused(fields):
    features = np.random.default_rng(0).normal(size=(90, 4))
    with pytest.raises(relvae.InputError, match="this VAE sees features"):
        relvae.train(fields, features=features, labels=np.arange(90) % 2)


def test_a_folder_of_weights_is_stored_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    config = parse_config(read_request({"backbone": "local-dir:weights"}, (), is_config=True))
    assert config.backbone == f"local-dir:{tmp_path / 'weights'}"
