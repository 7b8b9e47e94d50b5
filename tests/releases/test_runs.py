"""A run that a release stored opens whole, and trains again to the same bits."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import relvae
from relvae.data.inputs import Pixels
from relvae.ingest.loading import load_dataset
from relvae.runs import local
from tests import harness
from tests.releases.compare import broken, contents, read_csv, read_json, weights
from tests.releases.history import RUNS, inputs_of

pytestmark = [
    pytest.mark.xdist_group("releases"),
    pytest.mark.usefixtures("with_own_code", "without_figures"),
]
LOSSES = re.compile("(val|test)/(rec|kl|relation_l|loss)")
OF_TRAINING = re.compile("(train|health)/")  # `evaluate` keeps these, and does not measure them again.


def own_runs(release):
    return {name: release.stored / "models" / name for name in RUNS[release.commit]}


def still_measured_alike(release, metrics, tolerance=1e-5):
    """A release's metrics, to compare with today's.

    Before there were predictors, the losses were taken on other images at this batch size. The `probe_` scores were
    those of a plain probe, and a new evaluation gives the predictor's. A lead's margin was too narrow on few images.
    """
    kept = {}
    for name, value in metrics.items():
        if "lead_margin/" in name:
            continue
        if release.has_predictors or not (LOSSES.search(name) or "probe_" in name):
            kept[name] = pytest.approx(value, rel=tolerance, abs=tolerance) if isinstance(value, float) else value
    return kept


def splits(run_folder):
    return {row["image"]: row["split"] for row in read_csv(run_folder / "splits.csv")}


def test_a_stored_run_has_the_same_codes_and_scores_and_opens_without_a_write(release):
    for name, folder in own_runs(release).items():
        before = contents(folder)
        model = relvae.load(folder)
        codes = model.encode(np.load(release.stored / inputs_of(name)))
        np.testing.assert_allclose(codes, np.load(release.expected(f"{name}-codes.npy")), atol=1e-4, err_msg=name)
        assert model.metrics == read_json(folder / "metrics.json")
        assert contents(folder) == before


def test_a_stored_run_has_the_same_predictions(release, tmp_path):
    for name, folder in own_runs(release).items():
        out = tmp_path / f"{name}.csv"
        predict = ["predict", folder, release.stored / inputs_of(name), "--out", out]
        if not release.has_predictors:
            assert "relvae evaluate" in harness.relvae(*predict, code=2).err
            continue
        harness.relvae(*predict)
        for then, now in zip(read_csv(release.expected(f"{name}-predictions.csv")), read_csv(out), strict=True):
            assert now["file"] == then.pop("file")
            assert now["label"] == then.pop("label")
            for column, value in then.items():
                assert float(now[column]) == pytest.approx(float(value), abs=1e-3), (name, column)


def test_a_stored_run_is_scored_again_as_it_was(release, trained_then, tmp_path):
    """The runs are those trained on this machine, since a rounding can tip one image's answer."""
    for name in [*RUNS[release.commit], "built-in"]:
        folder = shutil.copytree(trained_then / name, tmp_path / name)
        then = still_measured_alike(release, read_json(folder / "metrics.json"))
        (folder / "metrics.json").unlink()
        harness.relvae("evaluate", folder, "--device", "cpu")
        scores = {metric: value for metric, value in then.items() if not OF_TRAINING.search(metric)}
        if name == "former":  # Its `probe: plain` is gone.
            scores = {metric: value for metric, value in scores.items() if "probe_" not in metric}
        if relvae.load(folder).shape[1:] == ():  # On features, the plain probe has gained a rival.
            scores = {metric: value for metric, value in scores.items() if not re.search("reference/|lead/", metric)}
        assert len(scores) > 5
        assert broken(scores, read_json(folder / "metrics.json")) == [], name
        assert relvae.load(folder).predictor is not None


def test_a_stored_run_trains_again_on_its_stored_split(release, trained_then, tmp_path):
    for name, folder in own_runs(release).items():
        out = tmp_path / name
        printed = harness.relvae("train", folder, "--out", out, "--device", "cpu").err
        if (folder / "splits.csv").exists():  # The first release wrote none. The weights show that its split is kept.
            assert splits(out) == splits(folder), name
        if name == "former":
            assert "edge" in printed
            assert release.commit in printed
        else:
            assert weights(out) == weights(trained_then / name), name


def test_a_run_of_the_built_in_networks_has_the_same_codes_bits_and_scores(release, trained_then, tmp_path):
    run = trained_then / "built-in"
    codes = relvae.load(run, replica=1).encode(np.load(release.stored / "data/images.npy"))
    np.testing.assert_allclose(codes, np.load(trained_then / "built-in.npy"), atol=1e-5)

    harness.relvae("train", run, "--out", tmp_path, "--device", "cpu", "--include", release.own_code)
    assert weights(tmp_path) == weights(run)
    scores = still_measured_alike(release, read_json(run / "metrics.json"))
    assert broken(scores, read_json(tmp_path / "metrics.json")) == []
    facts = read_json(run / "run.json")
    del facts["format"], facts["environment"]["relvae"]
    assert broken(facts, read_json(tmp_path / "run.json")) == []


def test_a_stored_checkpoint_goes_on_to_the_same_bits(release, trained_then, tmp_path, monkeypatch):
    out = release.copy("models/cut", tmp_path / "cut")
    stored_step = torch.load(out / "checkpoint.pt")["step"]
    first_steps = []
    train = local.Run.train

    def noting_the_step(run, *arguments, **options):
        first_steps.append(run.learner.step)
        return train(run, *arguments, **options)

    monkeypatch.setattr(local.Run, "train", noting_the_step)
    harness.relvae("train", trained_then / "cut", "--out", out, "--device", "cpu")
    assert first_steps[0] == stored_step > 0
    assert weights(out) == weights(trained_then / "cut")


def test_a_checkpoint_does_not_go_on_with_other_data(release, trained_then, tmp_path):
    out = release.copy("models/cut", tmp_path / "cut")
    config = relvae.load(trained_then / "cut").config
    dataset = load_dataset(config)
    train = dataset.splits["train"]
    darker = replace(train, inputs=Pixels(train.images // 2))
    other = replace(dataset, splits=dataset.splits | {"train": darker})
    with pytest.raises(relvae.InputError, match="the data has changed"):
        local.train(local.Checked(config, other, {}), out, torch.device("cpu"))
