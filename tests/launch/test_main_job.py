"""A real sweep, then MLflow, then a re-run."""

import csv
import json
import re
import socket
import statistics

import numpy as np
import pytest

import relvae
from sweeps.record.migration import FORMAT
from tests import harness

OBJECTIVE = "val/zero_shot_f1"


def test_the_record_optuna_and_mlflow_agree(finished):
    finished.audit()
    trials = finished.listed()
    assert len(trials) == 12
    assert {trial["state"] for trial in trials} - {"unfit"} == {"finished", "pruned"}
    assert set(trials[0]) == {"cell", "trial", "state", "step", "objective", "config", "run_id"}
    ends = {"finished": [200], "pruned": [50, 100], "unfit": [50, 100, 200]}
    assert all(trial["step"] in ends[trial["state"]] for trial in trials)


def test_the_output_is_short_and_ends_with_the_next_commands(finished):
    output = finished.file.with_suffix(".0.log").read_text()
    lines = [line for line in output.splitlines() if not line.startswith("Running: ")]
    assert len(lines) < 45
    assert "warning" not in output.lower()
    assert "\x1b" not in output
    assert re.search(r"relvae ui\n +relvae best demo\n +relvae rerun [0-9a-f]{32} .*\n$", output)


def test_a_winner_is_its_cells_best_finished_trial(finished):
    trials = finished.listed()
    winners = finished.listed("best")
    for winner in winners:
        rivals = [t["objective"] for t in trials if t["cell"] == winner["cell"] and t["state"] == "finished"]
        assert winner["state"] == "finished"
        assert winner["objective"] == max(rivals)
    assert {run.info.run_id for run in finished.runs("tags.winner = 'true'")} == {w["run_id"] for w in winners}


def test_runs_are_nested_and_only_confirmations_see_test_images(finished):
    runs = {run.info.run_id: run for run in finished.runs()}
    for run in runs.values():
        tags = run.data.tags
        if tags["kind"] in ("trial", "confirmation"):
            cell = runs[tags["mlflow.parentRunId"]].data.tags
            assert (cell["kind"], cell["cell"]) == ("cell", tags["cell"])
            assert runs[cell["mlflow.parentRunId"]].data.tags["kind"] == "sweep"
            assert f"beta={float(run.data.params['beta']):.4g}" in run.info.run_name
            assert {"env.torch", "env.threads", "env.data_hash"} <= tags.keys()
            assert any(name.startswith("test/") for name in run.data.metrics) == (tags["kind"] == "confirmation")


def test_a_cells_run_carries_its_winner_and_the_fresh_seeds(finished):
    for winner in finished.listed("best"):
        (cell,) = finished.runs(f"tags.kind = 'cell' and tags.cell = '{winner['cell']}'")
        seeds = finished.runs(f"tags.kind = 'confirmation' and tags.cell = '{winner['cell']}'")
        assert sorted(int(run.data.params["seed"]) - winner["config"]["seed"] for run in seeds) == [1000, 1001]
        assert {float(run.data.params["beta"]) for run in seeds} == {winner["config"]["beta"]}
        assert cell.data.metrics[OBJECTIVE] == winner["objective"]
        mean = statistics.fmean(run.data.metrics["test/rpm_accuracy"] for run in seeds)
        assert cell.data.metrics["confirmed/test/rpm_accuracy"] == pytest.approx(mean)
        assert not [name for run in seeds for name in run.data.metrics if "wren" in name]


def test_only_the_best_keep_their_weights_and_only_winners_are_drawn(finished):
    client = finished.client()
    winners = {winner["run_id"] for winner in finished.listed("best")}
    for trial in finished.listed():
        names = {info.path for info in client.list_artifacts(trial["run_id"])}
        assert "config.yaml" in names
        figures = {info.path for info in client.list_artifacts(trial["run_id"], "figures")}
        assert ("figures/latents.png" in figures) == (trial["run_id"] in winners)
        assert ("figures/puzzle.png" in figures) == (trial["state"] == "finished")
        assert ("model.safetensors" in names) == (trial["run_id"] in winners)
    assert len(list(finished.folder.rglob("model.safetensors"))) == 2 + 4


def test_each_winner_reruns_bit_for_bit(finished):
    for winner in finished.listed("best"):
        finished.reproduces(winner["run_id"])


def test_a_rerun_that_differs_says_how_and_why(finished, tmp_path):
    changes = harness.settings(threads=2, learning_rate=0.002)
    output = finished.command("rerun", finished.listed("best")[0]["run_id"], "--out", tmp_path, *changes).out
    assert re.search(r"weights differ by up to \d", output)
    assert re.search(r"val/kl +\S+ +\S+ +[-+]\d", output)
    assert "learning_rate: 0.003 there, 0.002 here" in output
    assert "threads: 1 there, 2 here" in output
    assert "test/zero_shot_f1" in json.loads((tmp_path / "metrics.json").read_text())


@pytest.mark.parametrize("reference", ["0" * 32, "models:/demo@nobody", "models:/other@champion", "twelve"])
def test_an_unknown_reference_is_refused(finished, tmp_path, reference):
    assert reference in finished.command("rerun", reference, "--out", tmp_path, code=2).err


def test_the_champion_is_a_registered_encoder(finished, digits, tmp_path, monkeypatch):
    from mlflow.pyfunc import load_model

    winners = finished.listed("best")
    client = finished.client()
    versions = client.get_registered_model("demo").aliases
    assert versions.keys() == {"none", "Eq-Gr-Su", "champion"}
    assert client.get_model_version("demo", versions["champion"]).run_id == winners[0]["run_id"]
    assert "bit for bit" in finished.command("rerun", "models:/demo@champion", "--out", tmp_path, "--device", "cpu").out
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    model = load_model("models:/demo@champion")
    images = digits.splits["test"].images / np.float32(255)
    assert model.metadata.get_input_schema().inputs[0].shape == (-1, 1, 8, 8)
    np.testing.assert_allclose(model.predict(images), relvae.load(tmp_path).encode(images), atol=1e-5)


def test_the_report_leads_with_the_answer_and_needs_no_other_file(finished):
    best = finished.listed("best")[0]
    page = (finished.folder / "report.html").read_text()
    answer = page[: page.index("</section>")]
    assert f"Best cell: {best['cell'].replace('none', 'no relations')}" in answer
    assert "2 of 2 seeds" in answer
    assert f"relvae rerun {best['run_id']}" in answer
    assert "were pruned" in page
    assert "Pareto" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    first, _ = csv.DictReader((finished.folder / "results.csv").read_text().splitlines())
    assert float(first["test/zero_shot_f1"]) == best["confirmed"]["test/zero_shot_f1"]["mean"]
    (run,) = finished.runs("tags.kind = 'sweep'")
    assert "report.html" in {info.path for info in finished.client().list_artifacts(run.info.run_id)}


def test_a_moved_root_keeps_its_artifacts_and_reruns(moved, finished):
    assert all("moved" in run.info.artifact_uri for run in moved.runs())
    assert all("moved" not in run.info.artifact_uri for run in finished.runs())
    assert "moved" in moved.client().get_model_version_by_alias("demo", "champion").source
    moved.reproduces(moved.listed("best")[0]["run_id"])


def test_a_sweep_is_extended_while_mlflow_stalls_and_is_caught_up_later(moved):
    """By more trials, wider ranges and a new cell."""
    before = moved.listed()
    changes = {"trials": 7, "cells.context": [["Eq"], [], ["Su", "Gr", "Eq"]], "resources.cpu": 2}
    changes |= {"search.beta.high": 9, "search.latent_size": [4, 10, 16]}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        arguments = ["--tracking-uri", f"http://127.0.0.1:{port}", *harness.settings(**changes)]
        output = moved.resume(*arguments, env={"MLFLOW_HTTP_REQUEST_TIMEOUT": "2"})
    assert "Training goes on" in output
    assert "MLflow is behind" in output
    trained = moved.trials()
    assert "MLflow is behind" not in moved.command("sweep", moved.file, *harness.settings(**changes)).out
    moved.audit()
    assert moved.trials() == trained
    after = moved.listed()
    assert len(after) == 21
    assert all(trial in after for trial in before)
    assert len({trial["config"]["beta"] for trial in after}) == 21
    assert [winner["tried_seeds"] for winner in moved.listed("best")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("base.steps=300", "steps: was 200, now 300"),
        ("search.beta=null", "beta: was searched"),
        ("objective=val/rpm_accuracy", "objective: was val/zero_shot_f1"),
        ("asha=null", "asha: was"),
        ("cells.context=[[]]", "Eq+Gr+Su is no longer"),
        ("confirm.rows_steps=5", "confirm: was"),
    ],
)
def test_a_change_that_makes_trials_incomparable_is_refused(finished, change, difference):
    before = (finished.folder / "sweep.json").read_bytes()
    assert difference in finished.command("sweep", finished.file, "--set", change, "--dry-run", code=2).err
    assert (finished.folder / "sweep.json").read_bytes() == before


def test_newer_formats_are_refused(moved, tmp_path):
    run_id = moved.listed()[0]["run_id"]
    manifest = moved.folder / "sweep.json"
    moved.client().set_tag(run_id, "relvae.format", "9")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    for command in (["trials", "demo"], ["sweep", moved.file], ["rerun", run_id, "--out", tmp_path / "out"]):
        assert "Upgrade relvae" in moved.command(*command, code=2).err
