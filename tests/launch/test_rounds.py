"""A sweep whose data has changed goes on in a next round. The workers' reports are made up."""

import csv
import json
import shlex
import shutil

import numpy as np
import pytest

from relvae.errors import InputError
from relvae.ingest.sources.npz import given_arrays
from sweeps.record import datasets
from sweeps.results.standings import standings
from tests.harness import relvae
from tests.launch.test_resuming import SPEC, launched, own_arrays
from tests.search.test_dispatch import play


def stored_split(driver):
    path = datasets.data_folder(driver.record.folder, driver.record.manifest.data_hashes["dc"][0]) / "splits.csv"
    return {row["image"]: row["split"] for row in csv.DictReader(path.read_text().splitlines())}


def test_more_labels_are_named_and_the_next_round_keeps_the_split_and_starts_from_each_winner(tmp_path):
    def label(count):
        labels = np.where(np.arange(200) < count, arrays["labels"], np.nan)
        np.savez(tmp_path / "data.npz", images=arrays["images"], labels=labels)

    arrays = own_arrays()
    root = tmp_path / "runs"
    base = {"steps": 400, "dataset": str(tmp_path / "data.npz")}
    spec = SPEC | {"base": base, "cells": {"decoder": ["dc", "ntn"]}}
    label(150)
    first = launched(root, spec)
    play(first)
    label(200)
    resumed = relvae("resume", "demo", "--root", root, "--dry-run")
    assert "It would resume" in resumed.out
    assert "50 labels were added" in resumed.out + resumed.err
    file = tmp_path / "demo.yaml"
    file.write_text(json.dumps(spec))
    error = relvae("sweep", file, "--root", root, "--dry-run", code=2).err
    assert "50 labels were added" in error
    command = ["relvae", "sweep", str(file), "--root", str(root), "--dry-run", "--set", "name=demo-2"]
    assert shlex.split(error.splitlines()[-1]) == [*command, "--set", "start_from=demo"]

    changes = {"name": "demo-2", "start_from": "demo"}
    second = launched(root, spec, changes)
    play(second, trials=1)
    before = stored_split(first)
    after = stored_split(second)
    assert all(after[image] == split for image, split in before.items() if split != "train")
    assert after != stored_split(launched(root, spec, {"name": "afresh"}))
    assert second.record.manifest.training_labels["dc"] > first.record.manifest.training_labels["dc"]

    shutil.rmtree(root / "demo")
    second = launched(root, spec, changes)
    play(second)
    for result in standings(first.record).results:
        assert second.record.of(result.cell)[0].config["beta"] == result.winner.config["beta"]
    third = launched(root, spec, {"name": "demo-3", "start_from": "demo-2"})
    assert third.record.manifest.earlier_rounds == ["demo", "demo-2"]
    with pytest.raises(InputError, match="start_from: 'demo-2' has begun without it"):
        launched(root, spec, changes | {"start_from": "afresh"})


def test_features_that_are_passed_in_are_saved_for_later_launches(tmp_path):
    arrays = {"features": np.random.default_rng(0).random((200, 6), np.float32), "labels": np.arange(200) % 4}
    play(launched(tmp_path, arrays=given_arrays(None, arrays["labels"], None, arrays["features"])))
    (cell,) = launched(tmp_path).record.manifest.cells
    assert cell.config.features == str(tmp_path / "demo/dataset.npz")
    assert cell.config.architecture == "linear"
