"""Each answer lands in its image's row, whatever the other images are."""

import csv
import shutil
import sys

import numpy as np
import pandas
import pytest

import relvae
from relvae.errors import InputError, Notice
from tests import harness
from tests.backbones import tiny

QUICK = {"steps": 20, "compile": "eager", "evaluations": [], "image_size": 16}
BROKEN = {1: "b.png", 3: "d.png", 4: "e.png"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    tiny.save_photographs(folder)
    for number, name in enumerate(tiny.COLOURS):
        (folder / name).rename(folder / str(number))
    return folder


@pytest.fixture(scope="module", params=[tiny.OWN, None], ids=["backbone", "pixels"])
def run(request, photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    relvae.train(QUICK | {"dataset": str(photos), "backbone": request.param}, out=out)
    return out


@pytest.fixture
def new(photos, tmp_path):
    """A folder with three sound images, and an empty, a foreign and a truncated file."""
    folder = tmp_path / "new"
    folder.mkdir()
    for number, name in enumerate(["a.png", "c.png", "f.png"]):
        shutil.copy(photos / f"{number}/00.png", folder / name)
    contents = [b"", b"<html>gone</html>", (folder / "a.png").read_bytes()[:700]]
    for name, content in zip(BROKEN.values(), contents, strict=True):
        (folder / name).write_bytes(content)
    return folder


def test_predict_keeps_the_index_of_a_series_or_a_dataframe(run, photos):
    model = relvae.load(run)
    table = pandas.DataFrame({"file": sorted(map(str, photos.rglob("*.png")))})
    expected = model.predict(list(table.file))
    shuffled = table.sample(frac=0.5, random_state=0)
    for given in (shuffled.file, shuffled):
        pandas.testing.assert_frame_equal(model.predict(given), expected.loc[shuffled.index], atol=1e-5)


def test_broken_files_are_all_named_and_the_others_are_answered(run, new):
    model = relvae.load(run)
    sound = [new / name for name in ("a.png", "c.png", "f.png")]
    with pytest.warns(Notice, match=r"(?s)3 images cannot be read.*b\.png.*d\.png.*e\.png"):
        table = model.predict(new)
        codes = model.encode(new)
    assert list(table.file) == [f"{letter}.png" for letter in "abcdef"]
    assert list(table.dropna(subset="label").label) == list(model.predict(sound).label)
    assert list(table.index[table.confidence.isna()]) == list(BROKEN)
    assert all(name in table.unreadable[row] for row, name in BROKEN.items())
    assert codes[list(BROKEN)].isnan().all()
    assert codes[[0, 2, 5]].equal(model.encode(sound))
    with pytest.raises(InputError, match="3 images cannot be read"):
        model.predict([new / name for name in BROKEN.values()])


def test_the_commands_write_every_row_and_then_fail(run, new, tmp_path):
    for command, out in [("predict", "answers.csv"), ("encode", "codes.npy")]:
        assert "3 of the 6 images" in harness.relvae(command, run, new, "--out", tmp_path / out, code=1).err
    rows = list(csv.DictReader((tmp_path / "answers.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["0", "", "1", "", "", "2"]
    assert [bool(row["unreadable"]) for row in rows] == [row in BROKEN for row in range(6)]
    assert np.isnan(np.load(tmp_path / "codes.npy")).any(axis=1).tolist() == [row in BROKEN for row in range(6)]


@pytest.mark.parametrize("rows_at_once", [1, 2])
def test_rows_that_are_written_a_few_at_a_time_make_the_whole_table(run, new, tmp_path, monkeypatch, rows_at_once):
    (new / "0.png").write_bytes(b"")
    (new / "z.png").write_bytes(b"")
    with pytest.warns(Notice):
        whole = relvae.load(run).predict(new)
    monkeypatch.setattr("relvae.data.inputs.CHUNK", rows_at_once)
    monkeypatch.setattr("relvae.models.intake.FILES_AT_ONCE", 2)
    harness.relvae("predict", run, new, "--out", tmp_path / "answers.csv", code=1)
    written = pandas.read_csv(tmp_path / "answers.csv")
    assert list(written.columns) == list(whole.columns)
    assert list(written.file) == list(whole.file)
    np.testing.assert_allclose(written.filter(like="p_"), whole.filter(like="p_"), atol=1e-5)
    assert [path.name for path in tmp_path.glob("*.csv*")] == ["answers.csv"]


def test_predict_imports_nothing_that_only_training_or_a_sweep_needs(run, new, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", "predict", run, new / "a.png"]
    output = harness.Process([*command, "--out", tmp_path / "a.csv"], tmp_path / "log", cwd=harness.REPOSITORY)
    imported = {line.rpartition("|")[2].strip() for line in output.ends_with(0).splitlines()}
    assert "torch" in imported
    assert imported.isdisjoint({"ray", "mlflow", "optuna", "sklearn", "matplotlib", "scipy.optimize"})


def test_training_names_all_broken_files_at_once(photos, new):
    shutil.copytree(photos, new.parent / "all")
    shutil.copytree(new, new.parent / "all/0", dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"(?s)b\.png.*d\.png.*e\.png"):
        relvae.train(QUICK | {"dataset": str(new.parent / "all"), "backbone": tiny.OWN})


def test_weights_that_have_moved_can_be_named(photos, tmp_path):
    fields = QUICK | {"dataset": str(photos), "backbone": tiny.save_vit(tmp_path / "weights")}
    expected = relvae.train(fields, out=tmp_path / "run").predict(photos)
    (tmp_path / "weights").rename(tmp_path / "moved")
    moved = ["--backbone", f"local-dir:{tmp_path / 'moved'}"]
    predict = ["predict", tmp_path / "run", photos, "--out", tmp_path / "answers.csv"]
    assert "--backbone local-dir:" in harness.relvae(*predict, code=2).err
    other = tiny.save_vit(tmp_path / "other", seed=1)
    assert "not those that this run was trained on" in harness.relvae(*predict, "--backbone", other, code=2).err
    harness.relvae(*predict, *moved)
    np.testing.assert_allclose(pandas.read_csv(tmp_path / "answers.csv").confidence, expected.confidence, atol=1e-6)
    harness.relvae("encode", tmp_path / "run", photos, "--out", tmp_path / "codes.npy", *moved)
    harness.relvae("export", tmp_path / "run", "--out", tmp_path / "model.pt2", *moved)
