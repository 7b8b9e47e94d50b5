"""The preset that `relvae sweep TABLE` runs, and its optional cells."""

import mlflow.pyfunc
import numpy as np
import pandas
import pytest
from PIL import Image

import sweeps
from relvae.errors import InputError
from sweeps.record.manifest import read_manifest
from tests import harness
from tests.backbones import tiny
from tests.without_ray import training_here

QUICK = {
    "base.backbone": tiny.OWN,
    "base.image_size": 16,
    "base.steps": 20,
    "base.compile": "eager",
    "cells.model.pixels.steps": 4,
    "trials": 1,
    "confirm_seeds": 0,
}
pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    paths = tiny.save_photographs(folder / "images", each=10)
    rows = pandas.DataFrame({"file": paths, "label": [path.parent.name for path in paths]})
    rows.to_csv(folder / "colours.csv", index=False)
    return folder / "colours.csv"


def dry_run(data, root, **changes):
    assignments = [part for item in (QUICK | changes).items() for part in ("--set", "{}={}".format(*item))]
    return harness.relvae("sweep", data, "--root", root, "--dry-run", *assignments)


def test_pixels_and_features_are_ranked_by_the_same_folds_and_the_sweep_resumes(table, tmp_path):
    with training_here():
        sweep = sweeps.run(table, set=QUICK, root=tmp_path, progress=False)
        harness.relvae("resume", "colours", "--root", tmp_path)
    folder = tmp_path / "colours"
    folds = {cell.name: cell.config.folds for cell in read_manifest(folder).cells}
    assert folds == {"features": 5, "pixels": 5, "no-relations": 5}
    first, second = (pandas.read_parquet(path) for path in folder.rglob("rows.parquet") if "trials" not in path.parts)
    assert first.fold.equals(second.fold)
    assert len(sweep.trials()) == 3
    assert "features against no-relations" in (folder / "report.html").read_text()
    assert sweep.load(cell="features").config.early_weight is None

    photograph = np.array(Image.open(pandas.read_csv(table).file[0]))[None]
    registered = [mlflow.pyfunc.load_model(path.parent) for path in (tmp_path / "mlartifacts").rglob("MLmodel")]
    assert len(registered) == 3
    for model in registered:
        assert model.predict(photograph).filter(like="p_").to_numpy().sum() == pytest.approx(1)


def test_cells_that_cannot_learn_from_pairs_are_left_out_and_do_not_change_the_objective(table, tmp_path):
    files = pandas.read_csv(table).file
    blue = np.random.default_rng(0).choice(files[:10], 60)
    red = np.random.default_rng(1).choice(files[20:], 60)
    pandas.DataFrame({"left": blue, "right": red, "winner": "right"}).drop_duplicates().to_csv(
        tmp_path / "pairs.csv", index=False
    )
    changes = {"base.label": "false", "base.pairs": tmp_path / "pairs.csv", "base.folds": 2}
    shown = dry_run(table, tmp_path, **changes)
    assert "Leaving out the optional cell pixels" in shown.out
    assert "Leaving out the optional cell no-relations" in shown.out
    assert "1 cell, maximising val/relation_accuracy" in shown.out
    assert "overridden" not in shown.err


def test_grades_are_ranked_by_kappa_also_while_the_cache_is_cold(tmp_path, monkeypatch):
    monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / "cache"))
    random = np.random.default_rng(0)
    for number in range(80):
        grade = number % 5
        (tmp_path / f"graded/{grade}").mkdir(parents=True, exist_ok=True)
        pixels = random.normal(60 + 30 * grade, 30, (20, 20, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"graded/{grade}/{number}.png")
    assert "3 cells, maximising val/probe_kappa" in dry_run(tmp_path / "graded", tmp_path / "root").out


def test_features_without_images_have_no_cell_of_pixels(tmp_path, capsys):
    labels = np.arange(30) % 3
    features = np.random.default_rng(0).normal(labels[:, None], size=(30, 8))
    changes = {"cells.model.no-relations": None, "trials": 1, "base.steps": 20, "base.compile": "eager"}
    sweeps.run("photos-search", features=features, labels=labels, set=changes, root=tmp_path, dry_run=True)
    shown = capsys.readouterr().out
    assert "Leaving out the optional cell pixels" in shown
    assert "1 cell," in shown


def test_a_misspelt_optional_set_and_a_field_that_is_set_twice_name_the_fix(table, tmp_path):
    with pytest.raises(InputError, match="did you mean 'pixels'"):
        sweeps.run(table, set={"optional": ["pixel"]}, root=tmp_path)
    with pytest.raises(InputError, match=r"--set cells\.model=null"):
        sweeps.run(table, set={"search.lambda": [1, 2]}, root=tmp_path)
