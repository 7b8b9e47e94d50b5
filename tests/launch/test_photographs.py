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
model, images = mlflow.pyfunc.load_model(sys.argv[1]), [numpy.array(Image.open(path))[None] for path in sys.argv[2:]]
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
    return Path(unquote(urlsplit(sweep.client().get_model_version_by_alias("demo", "champion").source).path))


def assert_the_champion_agrees(model, paths, expected, folder):
    done = subprocess.run([sys.executable, "-I", "-c", USER, model, *paths], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "floats are refused\n", done.stderr
    table = pandas.read_csv(folder / "champion.csv")
    pandas.testing.assert_frame_equal(table[list(expected)], expected, atol=1e-4)
    assert np.isfinite(table.code_31).all()


def test_a_champion_holds_its_backbone_and_no_path_and_predicts_as_relvae_does(new_sweep, tmp_path):
    sweep, paths = photo_sweep(new_sweep, tmp_path, tiny.save_vit(tmp_path / "vit"))
    sweep.run()
    expected, model = predicted_by_relvae(sweep, tmp_path), champion_of(sweep)
    assert [file for file in model.rglob("*") if file.is_file() and bytes(tmp_path) in file.read_bytes()] == []
    about = yaml.safe_load((model / "MLmodel").read_text())["metadata"]
    assert about["classes"] == list(tiny.COLOURS) and "bicubic" in about["resizing"] and "uint8" in about["input"]
    (tmp_path / "vit").rename(tmp_path / "gone")
    assert_the_champion_agrees(model, paths, expected, tmp_path)
