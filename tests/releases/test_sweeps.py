"""A sweep that a release stored opens whole, with the same winners and the same bits."""

import csv
import json
import shutil

import numpy as np
import pytest

import relvae
import sweeps
from sweeps.record.journal import Record
from sweeps.tracking.mirror import Mirror
from tests.launch.test_resuming import launched
from tests.releases.conftest import FINISHED, STOPPED
from tests.releases.test_surface import broken

pytestmark = pytest.mark.xdist_group("releases")


@pytest.fixture
def copied(stored_sweeps, new_sweep):
    def copy(spec):
        sweep = new_sweep(**spec)
        shutil.copytree(stored_sweeps.folder / "runs", sweep.root)
        return sweep

    return copy


def listed_then(release, name, command):
    """A release's listing, less what is now written otherwise: `rerun`'s folder, and no `group` or `unlabelled`."""
    rows = release.listed(name, command)
    for row in rows:
        row.pop("rerun", None)
        row["config"] |= {"group": False, "unlabelled": False}
    return rows


@pytest.mark.parametrize("spec", [FINISHED, STOPPED], ids=lambda spec: spec["name"])
@pytest.mark.parametrize("command", ["trials", "best"])
def test_listings_keep_every_key_and_value(stored_sweeps, copied, monkeypatch, spec, command):
    sweep = copied(spec)
    monkeypatch.chdir(sweep.root.parent)  # The release listed ./runs, and its commands name no other root.
    then, now = listed_then(stored_sweeps, sweep.name, command), sweep.listed(command)
    assert then or (spec, command) == (STOPPED, "best")
    assert [broken(*pair) for pair in zip(then, now, strict=True)] == [[]] * len(then)


def test_the_report_has_the_same_table(copied):
    sweep = copied(FINISHED)
    table = sweep.folder / "results.csv"
    then = list(csv.DictReader(table.read_text().splitlines()))
    table.unlink()
    sweep.command("report", sweep.name)
    now = list(csv.DictReader(table.read_text().splitlines()))
    assert [broken(*pair) for pair in zip(then, now, strict=True)] == [[], []]
    assert "Best cell: " + then[0]["cell"].replace("none", "no relations") in (sweep.folder / "report.html").read_text()


def test_it_gets_todays_views_and_keeps_its_runs(copied):
    sweep = copied(FINISHED)
    then = {run.info.run_id: run.data for run in sweep.runs()}
    Mirror(Record.read(sweep.folder), sweep.client().tracking_uri).catch_up(ended=True)
    now = {run.info.run_id: run.data for run in sweep.runs()}
    assert now.keys() == then.keys() and all(then[key].metrics.items() <= now[key].metrics.items() for key in then)
    assert all("--root" in data.tags["mlflow.note.content"] for data in now.values())
    assert sorted(data.metrics["rank"] for data in now.values() if data.tags.get("winner") == "true") == [1, 2]
    assert "mlflow.sharedViewState.progress" in sweep.client().get_experiment_by_name(sweep.name).tags
    assert "again on 2 of 2" in sweep.client().get_model_version_by_alias(sweep.name, "champion").description
    sweep.audit()


def test_the_champion_loads_and_every_winner_reruns(stored_sweeps, copied, digits, monkeypatch):
    from mlflow.pyfunc import load_model

    sweep, winners = copied(FINISHED), stored_sweeps.listed("finished", "best")
    for winner in winners:
        sweep.reproduces(winner["run_id"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sweep.client().tracking_uri)
    images = digits.splits["test"].images / np.float32(255)
    again = relvae.load(sweep.file.parent / f"rerun-{winners[0]['run_id']}")
    codes = load_model("models:/finished@champion").predict(images)
    np.testing.assert_allclose(codes, again.encode(images), atol=1e-5)


def test_a_finished_sweep_extends(stored_sweeps, copied):
    sweep = copied(FINISHED)
    sweep.run("--set", "trials=4")
    sweep.audit()
    now = {(trial["cell"], trial["trial"]): trial for trial in sweep.listed()}
    assert len(now) == 8
    for trial in listed_then(stored_sweeps, "finished", "trials"):
        assert broken(trial, now[trial["cell"], trial["trial"]]) == []
    for cell, _ in now:
        assert now[cell, 3]["config"] | {"beta": 0, "compile": 0} == now[cell, 0]["config"] | {"beta": 0, "compile": 0}


def edit_manifest(sweep, spec=(), **fields):
    """As if the release had been given these fields under `base`, and this change to the spec."""
    manifest = json.loads((file := sweep.folder / "sweep.json").read_text())
    written = json.loads(sweep.file.read_text())
    for holder in (manifest["spec"]["base"], written["base"], *(cell["config"] for cell in manifest["cells"])):
        holder |= fields
    file.write_text(json.dumps(manifest | {"spec": manifest["spec"] | dict(spec)}))
    sweep.file.write_text(json.dumps(written | dict(spec)))


def test_a_new_cell_has_the_releases_defaults_and_its_meaning_of_latent_levels(copied):
    edit_manifest(sweep := copied(FINISHED), latent_levels=8)
    manifest = launched(sweep.root, sweep.file, ["cells.context=[[], [Eq, Gr, Su], [Eq]]"]).record.manifest
    _, old, new = (cell.config for cell in manifest.cells)
    assert new == old.replace({"context": ["Eq"]}) and (new.initial_log_variance, new.centre) == (-4, False)
    assert (manifest.spec.seed_per_trial, manifest.spec.finalists) == (False, 1)


def test_a_sweep_whose_objective_is_now_measured_differently_takes_no_more_trials(copied):
    edit_manifest(sweep := copied(FINISHED), {"objective": "val/reconstruction", "direction": None}, batch_size=8)
    with pytest.raises(relvae.InputError, match="takes no more trials: its val/reconstruction depended on batch_size"):
        launched(sweep.root, sweep.file)


def test_a_root_opens_without_a_write(copied):
    def contents():
        return {
            path: path.read_bytes() for path in sweep.folder.rglob("*") if path.is_file() and path.suffix != ".lock"
        }

    sweep = copied(FINISHED)
    before = contents()
    opened = sweeps.open(sweep.name, root=sweep.root)
    assert opened.load().config.beta == opened.best()["beta"][0] and contents() == before


def test_a_sweep_stopped_in_mid_trial_goes_on_from_its_checkpoint(stored_sweeps, copied):
    sweep, (then,) = copied(STOPPED), stored_sweeps.listed("stopped", "trials")
    output = sweep.run()
    assert then["state"] == "interrupted" and "1 go on" in output and "starts over" not in output
    sweep.audit()
    (now,) = sweep.listed()
    assert now["state"] == "finished" and now["run_id"] == (then["run_id"] or now["run_id"])
    sweep.reproduces(now["run_id"])


def test_a_sweep_whose_data_is_now_read_differently_says_so(copied, tmp_path):
    sweep = copied(FINISHED)
    (winner, _), manifest = sweep.listed("best"), sweep.folder / "sweep.json"
    misread = {"data_hashes": {cell: ["as misread"] for cell in json.loads(manifest.read_text())["data_hashes"]}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | misread))
    sweep.client().set_tag(winner["run_id"], "env.data_hash", "as misread")
    assert "now read differently" in sweep.command("sweep", sweep.file, "--dry-run", code=2).err
    assert "now read differently" in sweep.command("rerun", winner["run_id"], "--out", tmp_path / "out").err
    assert sweeps.open(sweep.name, root=sweep.root).load().config.beta == winner["config"]["beta"]
