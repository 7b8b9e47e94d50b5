"""Stores that are shared, moved, read-only or not ours to use."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import torch

from relvae.errors import Notice
from sweeps.record.journal import Record
from sweeps.record.manifest import read_manifest
from sweeps.record.roots import sqlite_uri, store_uri
from sweeps.tracking import FORMAT_TAG, NAME_TAG, ROOT_TAG, SWEEP_TAG, ui
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import open_store
from tests import harness


def another(finished, root, sweep_id):
    """The finished sweep's first cell, as a new sweep of the same name."""
    shutil.rmtree(root / "demo", ignore_errors=True)
    folder = shutil.copytree(finished.folder, root / "demo")
    manifest = read_manifest(folder)
    manifest.model_copy(update={"id": sweep_id, "cells": manifest.cells[:1]}).write(folder)
    return Record.read(folder)


def sweeps_in(client, name):
    """Whose runs the experiment has, and whose run is the champion."""
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    champion = client.get_run(client.get_model_version_by_alias(name, "champion").run_id)
    return {run.data.tags[SWEEP_TAG] for run in runs}, champion.data.tags[SWEEP_TAG]


def forget_the_owner(client):
    """As a release before these tags left the experiment."""
    for tag in (SWEEP_TAG, ROOT_TAG, NAME_TAG):
        client.delete_experiment_tag(client.get_experiment_by_name("demo").experiment_id, tag)
    client.set_experiment_tag(client.get_experiment_by_name("demo").experiment_id, FORMAT_TAG, "1")


@pytest.mark.parametrize("prepare", [lambda client: None, forget_the_owner], ids=["tagged", "untagged"])
def test_another_roots_sweep_of_the_same_name_is_kept_apart(finished, moved, tmp_path, prepare):
    client = moved.client()
    first = read_manifest(moved.folder).id
    prepare(client)
    with pytest.warns(Notice, match="are named demo-second"):
        Mirror(another(finished, tmp_path / "other", "second"), client.tracking_uri).catch_up(ended=True)
    assert sweeps_in(client, "demo") == ({first}, first)
    assert sweeps_in(client, "demo-second") == ({"second"}, "second")


def test_a_new_sweep_of_the_same_root_takes_the_name_over_and_the_deleted_stays_so(finished, moved, tmp_path):
    first = read_manifest(moved.folder).id
    shared = sqlite_uri((moved.root / "mlflow.db").rename(moved.root / "shared.db"))
    client = open_store(shared)
    client.delete_experiment(client.get_experiment_by_name("demo").experiment_id)
    Mirror(another(finished, moved.root, "second"), shared).catch_up(ended=True)
    assert sweeps_in(client, "demo") == ({"second"}, "second")
    assert client.get_experiment_by_name(f"demo-{first}").lifecycle_stage == "deleted"
    assert len(client.get_registered_model(f"demo-{first}").aliases) == 3


def test_the_ui_does_not_bring_back_a_deleted_experiment(moved):
    client = moved.client()
    client.delete_experiment(client.get_experiment_by_name("demo").experiment_id)
    ui._catch_up(moved.root, client.tracking_uri, ["demo"])
    assert client.get_experiment_by_name("demo").lifecycle_stage == "deleted"


def test_a_root_may_have_the_characters_of_a_uri_in_its_path(finished, tmp_path):
    root = tmp_path / "my%20project?x=1#2" / "runs"
    Mirror(another(finished, root, "own"), store_uri(root, None)).catch_up(ended=True)
    output = harness.relvae("rerun", "models:/demo@champion", "--root", root, "--out", root / "again").out
    assert "Reproduced bit for bit" in output
    assert (root / "mlflow.db").exists()
    assert list(tmp_path.iterdir()) == [root.parent]
    assert list(root.parent.iterdir()) == [root]


def test_rerun_reads_a_root_that_it_cannot_write(moved, tmp_path):
    for path in [*moved.root.rglob("*"), moved.root]:
        path.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    assert harness.Process([*unprivileged, "touch", moved.root / "file"], tmp_path / "log").wait()
    command = [*harness.RELVAE, "rerun", "models:/demo@champion", "--root", moved.root, "--out", "again"]
    assert "Reproduced bit for bit" in harness.Process(unprivileged + command, tmp_path / "log").ends_with(0)


def test_a_store_that_cannot_be_used_is_refused_before_training(moved, new_sweep):
    with closing(sqlite3.connect(moved.root / "mlflow.db")) as store, store:
        store.execute("UPDATE alembic_version SET version_num = 'of another'")
    sweep = new_sweep(name="new")
    for uri, message in (
        (sqlite_uri(moved.root / "mlflow.db"), "another version of MLflow"),
        ("databricks", "cannot log to Databricks"),
        ("databricks://profile", "cannot log to Databricks"),
        ("mssql+pymssql://127.0.0.1/mlflow", "install its database's driver: pip install pymssql"),
    ):
        assert message in sweep.command("sweep", sweep.file, "--tracking-uri", uri, code=2).err
    assert not sweep.root.exists()


def test_a_given_tracking_uri_is_in_the_commands_that_are_printed(moved):
    given = ("--tracking-uri", "http://me:secret@127.0.0.1:5000")
    moved.command("report", "demo", *given)
    for text in (moved.command("best", "demo", *given).out, (moved.folder / "report.html").read_text()):
        assert "--tracking-uri http://me@127.0.0.1:5000" in text
        assert "secret" not in text


def test_a_cpu_winner_reruns_on_the_cpu_though_there_is_a_gpu(moved, tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.cli.rerun.choose_device", lambda name: torch.device(name.replace("auto", "cuda")))
    assert "Reproduced bit for bit" in moved.command("rerun", "models:/demo@champion", "--out", tmp_path / "a").out


def test_a_gpu_winner_on_a_laptop_is_set_against_its_confirmation(moved, tmp_path):
    winner = moved.listed("best")[0]
    moved.client().set_tag(winner["run_id"], "env.device", "NVIDIA H100")
    seeds = winner["confirmed"]["val/zero_shot_f1"]["values"]
    options = ["--out", tmp_path / "a", "--device", "cpu", "--set", "steps=1"]
    output = moved.command("rerun", winner["run_id"], *options).out
    assert "trained on NVIDIA H100, and now is on cpu" in output
    assert f"below the range of the 2 confirmation seeds: {min(seeds):.4g} to {max(seeds):.4g}" in output


def test_a_sweep_is_found_among_over_a_thousand_experiments(moved):
    with closing(sqlite3.connect(moved.root / "mlflow.db")) as connection, connection:
        connection.executemany(
            "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time, last_update_time) "
            "VALUES (?, '', 'active', 4e12, 4e12)",
            [[f"a colleague's {number}"] for number in range(1001)],
        )
    assert ui._links(store_uri(moved.root, None), "http://127.0.0.1").startswith("demo: http")
