"""`list`, `get`, `delete` and the short REFs, on the shared sweep."""

import io
import json
import resource
import shutil

import pytest

import relvae
from sweeps.record import lock


def test_the_list_has_each_sweeps_state_and_champion(moved):
    (moved.root / "broken").mkdir()
    (moved.root / "broken" / "sweep.json").write_text("{")
    best = moved.listed("best")[0]
    broken, demo = json.loads(moved.command("list", "--json").out)
    champion = f"demo/{best['cell']}/{best['trial']}"
    assert demo == {"name": "demo", "state": "finished", "trials_done": 12, "trials": 12, "champion": champion}
    assert broken["state"] == "damaged"
    with lock.held(moved.folder):
        assert "running" in moved.command("list").out


def test_every_kind_of_ref_gets_the_same_folder_and_the_short_ones_need_no_mlflow(moved, tmp_path):
    def got(reference):
        out = tmp_path / "got"
        moved.command("get", reference, "--out", out)
        files = {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}
        assert relvae.load(out).metrics["val/zero_shot_f1"] == best["objective"]
        shutil.rmtree(out)
        return files

    best = moved.listed("best")[0]
    files = got(best["run_id"])
    assert got("models:/demo@champion") == files
    (moved.root / "mlflow.db").unlink()
    for reference in ("demo", f"demo/{best['cell']}", f"demo/{best['cell']}/{best['trial']}"):
        assert got(reference) == files
    moved.reproduces("demo")


@pytest.mark.parametrize(
    ("reference", "output"),
    [("dem", "did you mean"), ("demo/3", "demo/none/3"), ("demo/nope/1", "no cell"), ("demo/none/9", "no trial 9")],
)
def test_a_wrong_ref_says_what_there_is(finished, tmp_path, reference, output):
    assert output in finished.command("get", reference, "--out", tmp_path / "out", code=2).err.lower()
    assert not (tmp_path / "out").exists()


def test_a_trial_without_weights_is_not_got(finished, tmp_path):
    trial = next(trial for trial in finished.listed() if trial["state"] == "pruned")
    for reference in (trial["run_id"], f"demo/{trial['cell']}/{trial['trial']}"):
        assert "weights" in finished.command("get", reference, "--out", tmp_path / "out", code=2).err


def test_without_its_storage_a_root_gives_the_weights_that_mlflow_has(moved, tmp_path):
    shutil.rmtree(moved.folder / "trials")
    moved.command("get", "demo", "--out", tmp_path / "got")
    assert relvae.load(tmp_path / "got").metrics["val/zero_shot_f1"] == moved.listed("best")[0]["objective"]
    (moved.root / "mlflow.db").unlink()
    assert "see that the storage is mounted" in moved.command("get", "demo", "--out", tmp_path / "no", code=2).err


def test_a_get_that_fills_the_disk_leaves_nothing_in_the_way(finished, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        assert "too large" in finished.command("get", "demo", "--out", tmp_path / "got", code=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    finished.command("get", "demo", "--out", tmp_path / "got")


def test_delete_asks_and_takes_only_the_sweeps_own(moved, finished, monkeypatch):
    client = moved.client()
    experiment = client.get_experiment_by_name("demo").experiment_id
    own = client.create_run(experiment).info.run_id
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    moved.command("delete", "demo", code=1)
    with lock.held(moved.folder):
        assert "another driver" in moved.command("delete", "demo", "--yes", code=2).err
    client.set_terminated(own)
    assert len(moved.listed()) == 12
    assert client.search_registered_models()
    moved.command("delete", "demo", "--yes")
    assert not moved.folder.exists()
    assert not [p for p in (moved.root / "mlartifacts").rglob("*") if p.is_file()]
    assert [run.info.run_id for run in client.search_runs([experiment])] == [own]
    assert not client.search_registered_models()
    assert list((finished.root / "mlartifacts").rglob("model.safetensors"))
