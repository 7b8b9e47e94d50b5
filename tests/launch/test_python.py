"""`sweeps.run` and `sweeps.open` from a script and from a notebook, on arrays and a metric of the user's own."""

import os
import shutil
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import nbclient
import nbformat
import pytest

import relvae
import sweeps
from sweeps.record.journal import Record
from sweeps.record.messages import State, Update
from tests import harness
from tests.launch.script import SPEC

pytestmark = pytest.mark.xdist_group("python")
SPY = """
import hashlib
import sys
from pathlib import Path

def score(model, train, split):
    if "default_worker" in sys.argv[0]:
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    with Path(LOG).open("a") as log:
        print(model.config.seed, hashlib.md5(split.images.tobytes()).hexdigest(), file=log)
    return {"error": (model.decode(model.encode(split.images)) - split.images / 255).abs().mean()}
"""


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    (folder / "code").mkdir()
    (folder / "code/spy.py").write_text(SPY.replace("LOG", repr(str(folder / "seen.log"))))
    command = [sys.executable, shutil.copy(Path(__file__).with_name("script.py"), folder)]
    with patch.dict(os.environ):
        os.environ.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)
        script = harness.Process(command, folder / "script.log")
    with closing(script):
        script.ends_with(0)
    return harness.Sweep(folder, **SPEC)


def test_two_calls_show_progress_and_make_one_sound_sweep(scripted):
    output = (scripted.root.parent / "script.log").read_text()
    assert "Starting demo" in output
    assert "Resuming demo" in output
    assert "finished at step 200: val/error" in output
    assert "warning" not in output.lower(), output
    scripted.audit()


def test_the_users_metric_drives_pruning_the_winner_the_report_and_the_registry(scripted):
    sweep = sweeps.open("demo", root=scripted.root)
    trials = sweep.trials()
    (best,) = sweep.best().to_dict("records")
    assert list(trials)[:7] == ["cell", "trial", "state", "step", "seconds", "beta", "val/error"]
    assert len(trials) == 4
    assert set(trials.state) - {"unfit"} == {"finished", "pruned"}
    assert best["trial"] == trials.query("state == 'finished'")["val/error"].idxmin()
    assert best["confirmed_seeds"] == 2
    assert 0 < best["test/error_ci95"] < best["test/error"]
    assert f"test/error {best['test/error']:.3f}" in (sweep.folder / "report.html").read_text()
    assert scripted.client().get_model_version_by_alias("demo", "champion").run_id == best["run_id"]


def test_only_a_confirmation_is_handed_the_test_split(scripted, digits):
    seen = {tuple(line.split()) for line in (scripted.root.parent / "seen.log").read_text().splitlines()}
    splits = Counter(int(seed) for seed, _ in seen)
    assert {(seed >= 1000, count) for seed, count in splits.items()} == {(False, 1), (True, 2)}


def test_a_moved_root_reruns_from_its_arrays_and_changed_code_is_named(scripted, tmp_path, monkeypatch):
    moved = harness.Sweep(tmp_path, **SPEC)
    (winner,) = scripted.listed("best")
    shutil.copytree(scripted.root, moved.root)
    spy = Path(shutil.copy(scripted.root.parent / "code/spy.py", tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    assert "--include" in winner["rerun"]
    moved.reproduces(winner["run_id"], "--include", spy)
    assert str(moved.root) in relvae.load(tmp_path / f"rerun-{winner['run_id']}").config.dataset
    assert "has changed" not in moved.command("sweep", moved.file, "--dry-run").out

    spy.write_text(spy.read_text().replace(".mean()", ".max()"))
    assert "the code of spy has changed" in moved.command("sweep", moved.file, "--dry-run", code=2).err
    output = moved.command("rerun", winner["run_id"], "--out", tmp_path / "edited", "--include", spy)
    assert "the code of spy has changed" in output.err
    assert "code.spy" in output.out
    assert "val/error" in output.out


def test_other_arrays_are_refused_and_the_saved_ones_kept(finished, digits):
    arrays = {"images": digits.splits["val"].images, "labels": digits.splits["val"].labels}
    with pytest.raises(relvae.InputError, match="the data of the sweep 'demo' has changed"):
        sweeps.run(finished.file, **arrays, root=finished.root)
    assert not (finished.folder / "dataset.npz").exists()


def test_any_kept_trial_loads_and_any_other_says_why_not(moved):
    record = Record.read(moved.folder)  # The search may have pruned all but the winners, so a loser is added.
    cell = record.manifest.cells[0]
    dropped = record.add(cell, record.of(cell)[0].config | {"beta": 3.21})
    record.update(dropped, Update(200, {200: {"val/zero_shot_f1": 0.1}}, outcome=State.FINISHED))
    sweep = sweeps.open("demo", root=moved.root)
    best = sweep.best()
    trials = sweep.trials()
    for cell, number, beta in zip(best.cell, best.trial, best.beta, strict=True):
        assert sweep.load(cell=cell).config.beta == sweep.load(cell=cell, trial=number).config.beta == beta
    assert sweep.load().config.beta == best.beta[0]
    pruned = trials.query("state == 'pruned'").iloc[0]
    for arguments, message in [
        ({"cell": pruned.cell, "trial": pruned.trial}, "is pruned"),
        ({"cell": dropped.cell, "trial": dropped.number}, "keep theirs. Train them again with\n  relvae "),
        ({"trial": 0}, "Give cell="),
        ({"cell": "nome"}, "did you mean 'none'"),
        ({"cell": "none", "trial": 99}, "no trial 99"),
    ]:
        with pytest.raises(relvae.InputError, match=message):
            sweep.load(**arguments)
    with pytest.raises(relvae.InputError, match="did you mean 'demo'"):
        sweeps.open("dmeo", root=moved.root)


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(harness.REPOSITORY / "docs/examples/notebook.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "finished at step" in shown, shown
    assert "<table" in shown, shown
    assert "Warning" not in shown, shown
    assert sweeps.open("neighbours", root=tmp_path / "runs").best()["search/val/neighbour_accuracy"][0] > 0.6
