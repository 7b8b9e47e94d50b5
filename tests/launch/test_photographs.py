"""From a folder of photographs to a champion that predicts where relvae is not installed."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas
import yaml

from tests import harness
from tests.backbones import tiny

USER = """
import importlib.util, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
assert importlib.util.find_spec("relvae") is None
import mlflow.pyfunc, numpy, pandas
from PIL import Image
model = mlflow.pyfunc.load_model(sys.argv[1])
images = [numpy.array(Image.open(path))[None] for path in sys.argv[2:]]
pandas.concat(map(model.predict, images)).to_csv("champion.csv", index=False)
try:
    model.predict(images[0] / 255)
except mlflow.MlflowException:
    print("floats are refused")
"""


def photo_sweep(new_sweep, folder, backbone):
    """A sweep on photographs, and the paths of new ones."""
    tiny.save_photographs(folder / "photos")
    base = {"dataset": str(folder / "photos"), "backbone": backbone, "label_budget": 9, "steps": 30}
    base["evaluations"] = ["latents"]
    search = {"learning_rate": {"low": 1e-3, "high": 5e-3}}
    sweep = new_sweep(base=base, search=search, trials=2, asha=None, confirm_seeds=0)
    return sweep, tiny.save_photographs(folder / "new", each=2, seed=1)


def predicted_by_relvae(sweep, folder, *options):
    harness.relvae("get", "demo", "--root", sweep.root, "--out", folder / "run")
    harness.relvae("predict", folder / "run", folder / "new", "--out", folder / "relvae.csv", *options)
    table = pandas.read_csv(folder / "relvae.csv")
    assert (table.label == table.file.str.partition("/")[0]).mean() > 0.8
    return table.drop(columns="file")


def champion_of(sweep):
    version = sweep.client().get_model_version_by_alias("demo", "champion")
    return Path(unquote(urlsplit(version.source).path))


def assert_the_champion_agrees(model, paths, expected, folder):
    done = subprocess.run([sys.executable, "-I", "-c", USER, model, *paths], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "floats are refused\n", done.stderr
    table = pandas.read_csv(folder / "champion.csv")
    pandas.testing.assert_frame_equal(table[list(expected)], expected, atol=1e-4)
    assert np.isfinite(table.code_31).all()


def test_a_champion_holds_its_backbone_and_no_path_and_predicts_as_relvae_does(new_sweep, tmp_path):
    sweep, paths = photo_sweep(new_sweep, tmp_path, tiny.save_vit(tmp_path / "vit"))
    sweep.run()
    expected = predicted_by_relvae(sweep, tmp_path)
    model = champion_of(sweep)
    assert [file for file in model.rglob("*") if file.is_file() and bytes(tmp_path) in file.read_bytes()] == []
    about = yaml.safe_load((model / "MLmodel").read_text())["metadata"]
    assert about["classes"] == list(tiny.COLOURS)
    assert "bicubic" in about["resizing"]
    assert "uint8" in about["input"]
    (tmp_path / "vit").rename(tmp_path / "gone")
    assert_the_champion_agrees(model, paths, expected, tmp_path)


def test_every_cell_is_checked_before_any_features_are_computed(new_sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / "cache"))
    tiny.save_photographs(tmp_path / "photos")
    base = {"dataset": str(tmp_path / "photos"), "backbone": "tests.backbones.tiny:network", "steps": 30}
    base["evaluations"] = ["latents"]
    cells = {"image_size": [16, 24], "context": [["Eq"], ["Gr"]]}
    sweep = new_sweep(base=base, cells=cells, search={})
    refused = harness.relvae("sweep", sweep.file, "--root", sweep.root, "--dry-run", code=2)
    assert "class order decides Gr" in refused.err
    assert "Computing the features" not in refused.out + refused.err

    checked = harness.relvae("sweep", sweep.file, "--root", sweep.root, "--dry-run", "--set", "cells.context=[[Eq]]")
    assert (checked.out + checked.err).count("Computing the features") == 2
    assert (checked.out + checked.err).count("Data: ") == 2
