"""`relvae.train`, as a script or a notebook calls it."""

import shutil
import sys

import numpy as np
import pytest
import torch

import relvae
from tests import harness

CONFIG = harness.QUICK | {"steps": 60, "evaluations": ["latents"]}


@pytest.fixture(scope="module")
def arrays(digits):
    return {"images": digits.splits["train"].images, "labels": digits.splits["train"].labels}


def test_arrays_are_saved_with_the_run_and_train_it_again_wherever_it_moves(arrays, tmp_path, capsys):
    model = relvae.train(CONFIG | {"lambda": 50}, **arrays, out=tmp_path / "run")
    assert (model.config.lambda_, model.config.beta) == (50, 1)
    assert model.metrics["val/probe_accuracy"] > 0.2
    assert "Training 60 steps" in capsys.readouterr().out
    again = relvae.train(shutil.move(tmp_path / "run", tmp_path / "moved"), progress=False)
    assert again.metrics == model.metrics == relvae.load(tmp_path / "moved").metrics
    assert not capsys.readouterr().out


def test_tensors_lists_and_numpy_values_are_the_same_run_and_nothing_is_written(arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = relvae.train(CONFIG | {"lambda": 8, "held_out": [1, 2]}, **arrays)
    other = relvae.train(
        CONFIG | {"lambda_": np.float32(8)},
        images=torch.tensor(arrays["images"]),
        labels=[str(label) for label in arrays["labels"]],
        set={"held_out": np.array([2, 1])},
    )
    assert other.metrics == plain.metrics == relvae.train(plain.config, **arrays).metrics
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"stesp": 5}, {}, "the config: stesp: unknown key: did you mean 'steps'"),
        ({}, {"set": {"beta": -1}}, r"set\['beta'\]: beta: must be greater"),
        ("best-transductiv", {}, "did you mean 'best-transductive'"),
        (5, {}, "give a dict"),
        ({}, {"images": [np.zeros((2, 2)), np.zeros(3)], "labels": [0, 1]}, "image 1 is float64"),
        ({}, {"images": np.zeros((12, 8, 8)), "labels": [0, 1]}, "one value each"),
        ({}, {"labels": [0, 1]}, "describe images="),
        ({"evaluations": [lambda model, train, split: {}]}, {}, '%%writefile mine.py(.|\n)*"mine:score"'),
        ({"evaluations": ["__main__:accuracy"]}, {}, '%%writefile mine.py(.|\n)*"mine:accuracy"'),
    ],
)
def test_bad_input_raises_and_leaves_no_folder(tmp_path, config, options, message):
    with pytest.raises(relvae.InputError, match=message):
        relvae.train(config, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_divergence_raises(arrays, tmp_path):
    with pytest.raises(relvae.RunError, match="diverged"):
        relvae.train(CONFIG | {"learning_rate": 1e20}, **arrays, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_dataset_of_the_users_is_not_overwritten(arrays, tmp_path):
    (tmp_path / "dataset.npz").write_text("theirs")
    with pytest.raises(relvae.InputError, match=r"holds other files \(dataset.npz\)"):
        relvae.train(CONFIG, **arrays, out=tmp_path)


def test_a_file_edited_between_two_calls_is_imported_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "edited", raising=False)
    for value in (1, 20):
        (tmp_path / "edited.py").write_text(f"def score(model, train, split):\n    return {{'mine': {value}}}")
        assert relvae.train(CONFIG | {"steps": 1, "evaluations": ["edited:score"]}).metrics["val/mine"] == value
