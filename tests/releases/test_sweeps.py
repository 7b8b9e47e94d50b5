"""A sweep that a release stored opens whole, with the same winners and the same bits."""

import json
import shutil

import mlflow.db
import numpy as np
import pytest

import relvae
import sweeps
from relvae.process import preserved
from sweeps.record.journal import Record
from sweeps.tracking.mirror import Mirror
from tests.launch.test_resuming import launched
from tests.releases.compare import broken, contents, read_csv, read_json, weights, without_removed_fields
from tests.releases.history import STOPPED
from tests.without_ray import training_here

pytestmark = [pytest.mark.xdist_group("releases"), pytest.mark.usefixtures("with_own_code", "without_figures")]


@pytest.fixture(scope="session")
def stored_root(release):
    """The release's root. A newer MLflow refuses its store until `mlflow db upgrade` has run, as it tells its users."""
    with preserved():
        mlflow.db.commands(["upgrade", f"sqlite:///{release.stored}/runs/mlflow.db"], standalone_mode=False)
    return release.stored / "runs"


@pytest.fixture
def copied(release, stored_root, new_sweep):
    """Makes a copy of a stored sweep. Its root and its data lie elsewhere than when it ran."""

    def copy(name):
        sweep = new_sweep(name=name)
        shutil.copytree(stored_root, sweep.root)
        spec = read_json(release.stored / "finished.yaml")
        spec["base"]["dataset"] = str(release.stored / spec["base"]["dataset"])
        sweep.file.write_text(json.dumps(spec))
        return sweep

    return copy


def listed_then(release, name, command):
    """A release's listing, less what is now written otherwise: the `rerun` command, and some fields."""
    rows = release.listed(name, command)
    for row in rows:
        row.pop("rerun", None)
        row["config"] = without_removed_fields(row["config"])
        if not release.has_predictors:  # Left out, these meant none.
            row["config"] |= {"group": False, "unlabelled": False}
    return rows


def rerun(release, sweep, reference, out, code=0):
    moved = f"dataset={release.stored / 'data/arrays.npz'}"
    options = ["--set", moved, "--include", release.own_code, "--device", "cpu"]
    return sweep.command("rerun", reference, "--out", out, *options, code=code)


@pytest.mark.parametrize("name", ["finished", STOPPED])
@pytest.mark.parametrize("command", ["trials", "best"])
def test_listings_keep_every_key_and_value(release, copied, monkeypatch, name, command):
    sweep = copied(name)
    monkeypatch.chdir(sweep.root.parent)  # The release listed ./runs, and its commands name no other root.
    then = listed_then(release, name, command)
    assert then or (name, command) == (STOPPED, "best")
    for row_then, row_now in zip(then, sweep.listed(command), strict=True):
        assert broken(row_then, row_now) == []


def test_the_report_has_the_same_table(copied):
    sweep = copied("finished")
    table = sweep.folder / "results.csv"
    then = read_csv(table)
    table.unlink()
    sweep.command("report", sweep.name)
    assert len(then) == 2
    for row_then, row_now in zip(then, read_csv(table), strict=True):
        assert broken(row_then, row_now) == []
    best_cell = then[0]["cell"].replace("none", "no relations")
    assert f"Best cell: {best_cell}" in (sweep.folder / "report.html").read_text()


def test_it_gets_todays_views_and_keeps_its_runs(copied):
    sweep = copied("finished")
    client = sweep.client()
    then = {run.info.run_id: run.data for run in sweep.runs()}
    Mirror(Record.read(sweep.folder), client.tracking_uri).catch_up(ended=True)
    now = {run.info.run_id: run.data for run in sweep.runs()}
    assert now.keys() == then.keys()
    for run_id, data in now.items():
        assert then[run_id].metrics.items() <= data.metrics.items()
        assert "--root" in data.tags["mlflow.note.content"]
    winners = [data for data in now.values() if data.tags.get("winner") == "true"]
    assert sorted(data.metrics["rank"] for data in winners) == [1, 2]
    assert "mlflow.sharedViewState.progress" in client.get_experiment_by_name(sweep.name).tags
    assert "again on 2 of 2" in client.get_model_version_by_alias(sweep.name, "champion").description
    sweep.audit()


def test_the_champion_has_the_same_codes_in_python_and_as_a_registered_model(release, copied, monkeypatch):
    sweep = copied("finished")
    images = np.load(release.stored / "data/images.npy")
    expected = np.load(release.expected("champion-codes.npy"))

    before = contents(sweep.folder)
    np.testing.assert_allclose(sweeps.open(sweep.name, root=sweep.root).load().encode(images), expected, atol=1e-4)
    assert contents(sweep.folder) == before

    monkeypatch.setenv("MLFLOW_TRACKING_URI", sweep.client().tracking_uri)
    registered = mlflow.pyfunc.load_model("models:/finished@champion")
    np.testing.assert_allclose(registered.predict(images[:, None] / np.float32(255)), expected, atol=1e-4)


def test_the_champion_reruns_to_the_releases_bits(release, trained_then, copied, tmp_path):
    rerun(release, copied("finished"), "models:/finished@champion", tmp_path / "again")
    assert weights(tmp_path / "again") == weights(trained_then / "champion")


def test_a_finished_sweep_extends(release, copied):
    sweep = copied("finished")
    sweep.run_without_ray("--set", "trials=4", "--include", release.own_code)
    sweep.audit()
    now = {(trial["cell"], trial["trial"]): trial for trial in sweep.listed()}
    assert len(now) == 8
    for trial in listed_then(release, "finished", "trials"):
        del trial["config"]["dataset"]
        assert broken(trial, now[trial["cell"], trial["trial"]]) == []
    may_differ = dict.fromkeys(["beta", "seed", "compile", "dataset"])
    for cell, _ in now:
        assert now[cell, 3]["config"] | may_differ == now[cell, 0]["config"] | may_differ


def test_a_sweep_of_a_former_preset_goes_on_from_its_checkpoint(release, copied):
    sweep = copied(STOPPED)
    (then,) = release.listed(STOPPED, "trials")
    assert then["state"] == "interrupted"
    with training_here():
        _, out, err = sweep.command("resume", STOPPED, "--include", release.own_code)
    output = out + err
    assert "1 go on" in output
    assert "starts over" not in output
    sweep.audit()
    (now,) = sweep.listed()
    assert now["state"] == "finished"
    assert now["run_id"] == (then["run_id"] or now["run_id"])


def edit_manifest(sweep, spec=(), **fields):
    """As if the release had been given these fields under `base`, and this change to the spec."""
    file = sweep.folder / "sweep.json"
    manifest = read_json(file)
    manifest["spec"] |= dict(spec)
    manifest["spec"]["base"] |= fields
    for cell in manifest["cells"]:
        cell["config"] |= fields
    file.write_text(json.dumps(manifest))

    written = read_json(sweep.file) | dict(spec)
    written["base"] |= without_removed_fields(fields)
    sweep.file.write_text(json.dumps(written))


def test_a_new_cell_has_the_releases_defaults_and_its_meaning_of_latent_levels(release, copied):
    sweep = copied("finished")
    edit_manifest(sweep, architecture="mlp", latent_levels=8)
    changes = ["cells.context=[[], [Eq, Gr, Su], [Eq]]"]
    manifest = launched(sweep.root, sweep.file, changes, include=[release.own_code]).record.manifest
    _, old, new = (cell.config for cell in manifest.cells)
    assert new == old.replace({"context": ["Eq"]})
    assert new.initial_log_variance == (0 if release.has_predictors else -4)
    assert not new.centre
    assert manifest.spec.finalists == 1


def test_a_sweep_that_filled_its_shifts_with_the_edge_names_the_release_that_can_resume_it(release, copied):
    if release.commit == "9e9b77b":
        pytest.skip("it filled every shift with black")
    sweep = copied("finished")
    edit_manifest(sweep, shift=1, shift_fill="edge")
    with pytest.raises(relvae.InputError, match=f"edge.*{release.commit}"):
        launched(sweep.root, sweep.file, ["trials=4"], include=[release.own_code])


def test_a_sweep_whose_objective_is_now_measured_differently_takes_no_more_trials(release, copied):
    if release.has_predictors:
        pytest.skip("it measured the losses as relvae does today")
    sweep = copied("finished")
    edit_manifest(sweep, {"objective": "val/reconstruction", "direction": None}, batch_size=8)
    with pytest.raises(relvae.InputError, match="takes no more trials: its val/reconstruction depended on batch_size"):
        launched(sweep.root, sweep.file, include=[release.own_code])


def test_a_sweep_whose_data_is_now_read_differently_says_so(release, copied, tmp_path):
    sweep = copied("finished")
    winner, _ = sweep.listed("best")
    file = sweep.folder / "sweep.json"
    manifest = read_json(file)
    manifest["data_hashes"] = {cell: ["as misread"] for cell in manifest["data_hashes"]}
    file.write_text(json.dumps(manifest))
    sweep.client().set_tag(winner["run_id"], "env.data_hash", "as misread")

    dry_run = sweep.command("sweep", sweep.file, "--dry-run", "--include", release.own_code, code=2)
    assert "read it differently" in dry_run.err
    assert "read it differently" in rerun(release, sweep, winner["run_id"], tmp_path / "out").err
    assert sweeps.open(sweep.name, root=sweep.root).load().config.beta == winner["config"]["beta"]
