"""What a later launch keeps, accepts and refuses. The launches are real up to Ray, and the workers' reports made up."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import search_spaces
from relvae import extensions
from relvae.config import RunConfig
from relvae.errors import InputError, Notice
from relvae.runs import folders
from relvae.runs.request import read_request
from sweeps.launch.opening import open_record
from sweeps.launch.plan import Options
from sweeps.launch.request import complete
from sweeps.record import run_ids
from sweeps.record.journal import JOURNAL, Record, driving
from sweeps.record.messages import Message, State, Update
from sweeps.record.storage import MARKER, Storage, signature
from sweeps.results.stored import stored_files, whole_files
from sweeps.search.dispatch import Dispatcher
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.spec.loading import Loading
from sweeps.spec.preflight import check_sweep
from tests.harness import BETA, relvae
from tests.search.test_dispatch import Nodes, play

SPEC = {"name": "demo", "base": {"steps": 400}, "search": BETA, "trials": 2, "asha": None}


def launched(root, spec=SPEC, changes=(), include=(), arrays=None, **options):
    included = extensions.include(include)
    request = complete(read_request(spec, changes, is_config=False), root, arrays or {})
    loading = Loading(arrays or {}, request.earlier.data)
    checked = check_sweep(request.spec, request.stored, included, loading, SweepProgress())
    with driving(root / request.spec.name):
        record = open_record(checked, Options(root, 0, request.preset, request.earlier, **options), SweepProgress())
    Storage.of(record).write(MARKER, signature(record.folder).encode())
    return Dispatcher(record, Planner(record), SweepProgress(), Nodes(1), gpu=False)


def finish(driver, weights):
    """The next trial ends with these weights. Returns it."""
    job = driver.next_job("slot")
    digest = hashlib.sha256(weights).hexdigest()
    files = {folders.WEIGHTS: weights, folders.INFO: json.dumps({"weights_sha256": digest}).encode()}
    for name, content in files.items():
        Storage(job.storage).write(f"{job.folder}/{name}", content)
    key = driver.live["slot"].key
    environment = {"data_hash": driver.record.manifest.data_hashes["all"][0]}
    rows = {400: {driver.spec.objective.val: 0.9}}
    driver.on_message("slot", Message("node", Update(400, rows, 1, State.FINISHED, None, environment, digest)))
    return driver.record.trials[key]


def own_arrays():
    random = np.random.default_rng(0)
    return {"images": random.integers(256, size=(200, 8, 8), dtype=np.uint8), "labels": np.arange(200) % 10}


def test_a_sweep_keeps_its_defaults_when_todays_differ_also_in_a_new_cell(tmp_path):
    spec = SPEC | {"cells": {"decoder": ["dc"]}}
    play(launched(tmp_path, spec))
    file = tmp_path / "demo/sweep.json"
    manifest = json.loads(file.read_text())
    manifest["spec"] |= {"sampler": "random", "finalists": 2, "objective": "val/seen_f1"}
    manifest["cells"][0]["config"] |= {"learning_rate": 0.0123, "held_out": [0, 1]}
    file.write_text(json.dumps(manifest))
    now = launched(tmp_path, spec, {"cells.decoder": ["dc", "ntn"]}).record.manifest
    assert (now.spec.sampler, now.spec.finalists, now.spec.objective.val) == ("random", 2, "val/seen_f1")
    assert [(cell.config.learning_rate, cell.config.held_out) for cell in now.cells] == [(0.0123, (0, 1))] * 2


def test_a_value_that_is_taken_out_of_the_spec_is_a_change(tmp_path):
    play(launched(tmp_path, changes={"base.batch_size": 32, "time_limit": "1h"}))
    with pytest.raises(InputError, match=f"batch_size: was 32, now {RunConfig().batch_size}"):
        launched(tmp_path)
    assert launched(tmp_path, changes={"base.batch_size": 32}).spec.time_limit is None


def test_a_sweep_keeps_its_preset_as_it_was(tmp_path, monkeypatch):
    preset = tmp_path / "demo.yaml"
    preset.write_text(json.dumps(SPEC))
    monkeypatch.setattr(search_spaces, "presets", lambda: {"demo": preset})
    play(launched(tmp_path, "demo", ["base.batch_size=32"]))
    preset.write_text(json.dumps(SPEC | {"base": {"steps": 800}}))
    (cell,) = launched(tmp_path, "demo", ["base.batch_size=32", "trials=3"]).record.manifest.cells
    assert (cell.config.steps, cell.config.batch_size) == (400, 32)
    with pytest.raises(InputError, match="batch_size: was 32"):
        launched(tmp_path, "demo")
    assert launched(tmp_path / "new", "demo").record.manifest.cells[0].config.steps == 800


def test_on_the_users_data_the_objective_follows_it_and_a_fetched_run_has_its_split(tmp_path):
    assert launched(tmp_path / "digits").spec.objective.val == "val/zero_shot_f1"
    driver = launched(tmp_path, arrays=own_arrays())
    assert driver.spec.objective.val == "val/probe_accuracy"
    assert not driver.record.manifest.cells[0].config.held_out
    assert whole_files(driver.record, finish(driver, b"weights"))[folders.SPLITS].count(b"\n") == 201


def test_after_the_data_has_moved_a_trial_goes_on_with_it_and_knows_what_followed_it(tmp_path):
    launched(tmp_path / "old", arrays=own_arrays()).next_job("slot")
    root = (tmp_path / "old").rename(tmp_path / "new")
    driver = launched(root)
    job = driver.next_job("slot")
    assert driver.live["slot"].number == 0
    assert job.config["dataset"] == str(root / "demo/dataset.npz")
    assert "context" in job.fitted
    assert "steps" not in job.fitted


def test_an_objective_that_one_cell_cannot_measure_is_not_chosen(tmp_path):
    changes = {"cells.view_weight": [0, 1], "base.held_out": [2, 5, 7]}
    assert launched(tmp_path, changes=changes).spec.objective.val == "val/probe_accuracy"


@pytest.fixture
def scorer(tmp_path, monkeypatch):
    """An objective of the user's own inside the root, and the module that it imports."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/scale.py").write_text("FACTOR = 1")
    code = "from scale import FACTOR\ndef score(model, train, split):\n    return {'mine': FACTOR * 0.5}\n"
    (tmp_path / "runs/scorer.py").write_text(code)
    base = {"steps": 400, "evaluations": ["scorer:score"]}
    spec = SPEC | {"base": base, "objective": "mine", "direction": "maximise"}
    yield lambda **options: launched(tmp_path / "runs", spec, include=[tmp_path / "runs/scorer.py"], **options)
    for module in ("scorer", "scale"):
        sys.modules.pop(module, None)


def fail(driver):
    driver.next_job("slot")
    driver.on_message("slot", Message("node", Update(0, outcome=State.FAILED, error="Error: broken")))


def test_an_edit_to_code_that_the_objective_imports_is_refused_until_it_is_accepted(tmp_path, scorer):
    play(scorer())
    (tmp_path / "runs/scale.py").write_text("FACTOR = 100")
    for options in ({}, {"retry_failed": True}):
        with pytest.raises(InputError, match=r"the code of scale has changed.*--accept-edit"):
            scorer(**options)
    scorer(accept_edit=True)
    assert [edit.plain() for edit in scorer().record.manifest.edits] == [
        {"modules": ["scale"], "launch": 2, "runs_before": 2}
    ]


def test_mending_a_bug_needs_no_more_than_retry_failed(tmp_path, scorer):
    fail(scorer())
    (tmp_path / "runs/scale.py").write_text("FACTOR = 10")
    driver = scorer()
    play(driver)
    assert not driver.record.manifest.edits
    (tmp_path / "runs/scale.py").write_text("FACTOR = 100")
    assert len(scorer(retry_failed=True).record.manifest.edits) == 1


def test_resuming_a_colleagues_root_runs_none_of_its_code(tmp_path, scorer):
    play(scorer())
    root = shutil.copytree(tmp_path / "runs", tmp_path / "copy")
    (root / "scorer.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    manifest = root / "demo/sweep.json"
    manifest.write_text(manifest.read_text().replace(str(tmp_path / "runs"), str(root)))
    sys.path.remove(str(tmp_path / "runs"))
    del sys.modules["scorer"], sys.modules["scale"]
    assert "you have not included that" in relvae("resume", "demo", "--root", root, "--dry-run", code=2).err
    assert not (tmp_path / "ran").exists()


def test_a_folder_or_a_store_of_the_users_is_not_written_in(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/results.csv").write_text("mine")
    with pytest.raises(InputError, match="is not a sweep"):
        launched(tmp_path)
    assert [path.read_text() for path in (tmp_path / "demo").iterdir()] == ["mine"]
    (tmp_path / "mlflow.db").write_text("mine")
    assert "did not make" in relvae("sweep", "quickstart", "--root", tmp_path, "--dry-run", code=2).err


USERS_FILES = [
    "cat/1.png",
    "data/notes.txt",
    "data/keep/preview.json",
    "dataset.npz",
    "notes.partial",
    "trials/all/0/notes.txt",
    "trials/all/0/figures/mine.png",
    "trials/all/keep/model.safetensors",
    "trials/all/keep/figures/latents.png",
    "trials/all/7/model.safetensors",  # The sweep has had no such trial.
]


@pytest.mark.parametrize("has_storage", [False, True])
@pytest.mark.parametrize("mine", [[], USERS_FILES])
def test_delete_takes_what_relvae_wrote_and_no_more(tmp_path, mine, has_storage):
    shared = str(tmp_path / "storage") if has_storage else None
    driver = launched(tmp_path, arrays=None if mine else own_arrays(), storage=shared)
    finish(driver, b"weights")
    storage = Path(Storage.of(driver.record).uri)
    ours = ["figures/latents.png", "checkpoint.pt", "checkpoint.pt.0123abcd.partial"]
    folders.write(storage / "trials/all/0", dict.fromkeys(ours, b""))
    for folder in (storage, tmp_path / "demo"):
        folders.write(folder, dict.fromkeys(mine, b"mine"))
    relvae("delete", "demo", "--yes", "--root", tmp_path)
    for folder in (storage, tmp_path / "demo"):
        assert {path for path in folder.rglob("*") if path.is_file()} == {folder / name for name in mine}
        assert folder.exists() == bool(mine)


def test_a_sweep_without_its_journal_is_deleted_by_its_list_of_runs(tmp_path):
    trial = finish(launched(tmp_path), b"weights")
    run_ids.append(tmp_path / "demo", trial.key, "a run")
    (tmp_path / "demo" / JOURNAL).unlink()
    relvae("delete", "demo", "--yes", "--root", tmp_path)
    assert not (tmp_path / "demo").exists()


def test_named_sets_resume_take_another_set_and_refuse_a_changed_one(tmp_path):
    spec = SPEC | {"cells": {"network": {"small": {"latent_size": 4}, "large": {"latent_size": 16, "batch_size": 32}}}}
    before = play(launched(tmp_path, spec))
    assert play(launched(tmp_path, spec)) == before
    with pytest.raises(InputError, match="latent_size: was 4, now 5"):
        launched(tmp_path, spec, {"cells.network.small.latent_size": 5})
    cells = launched(tmp_path, spec, {"cells.network.middle": {"latent_size": 8}}).record.manifest.cells
    assert [(cell.name, cell.config.latent_size, cell.config.batch_size) for cell in cells] == [
        ("small", 4, RunConfig().batch_size),
        ("large", 16, 32),
        ("middle", 8, RunConfig().batch_size),
    ]


def test_copies_of_a_root_keep_apart_in_one_storage_and_a_renamed_root_stays(tmp_path):
    storage = str(tmp_path / "storage")
    finish(launched(tmp_path / "first", storage=storage), b"before")
    one = (tmp_path / "first").rename(tmp_path / "one")
    other, idle = (shutil.copytree(one, tmp_path / name) for name in ("other", "idle"))
    for root in (one, other):
        finish(launched(root, storage=storage), root.name.encode())

    def weights(root):
        record = Record.read(root / "demo")
        return [whole_files(record, trial)[folders.WEIGHTS] for trial in record.trials.values()]

    assert len(list((tmp_path / "storage").iterdir())) == 2
    assert "another copy" in relvae("delete", "demo", "--yes", "--root", idle).out
    assert weights(one) == [b"before", b"one"]
    relvae("delete", "demo", "--yes", "--root", one)
    assert weights(other) == [b"before", b"other"]
    assert len(list((tmp_path / "storage").iterdir())) == 1


def test_weights_that_the_journal_did_not_record_are_not_delivered(tmp_path):
    driver = launched(tmp_path)
    first = finish(driver, b"first")
    finish(driver, b"second")
    shutil.copytree(tmp_path / "demo/trials/all/1", tmp_path / "demo/trials/all/0", dirs_exist_ok=True)
    record = Record.read(tmp_path / "demo")
    assert list(stored_files(record, first)) == [folders.CONFIG]
    with pytest.raises(InputError, match="not those that this sweep's journal recorded"):
        whole_files(record, first)


def test_a_journal_that_is_emptied_changed_or_lacks_any_line_is_refused(tmp_path):
    driver = launched(tmp_path)
    finish(driver, b"weights")
    play(driver)
    journal = tmp_path / "demo" / JOURNAL
    lines = journal.read_bytes().splitlines(keepends=True)
    damaged = [b"".join(lines[:lost] + lines[lost + 1 :]) for lost in range(len(lines) - 1)]
    for content in (*damaged, b"".join(lines).replace(b":0.9}", b":0.8}"), b""):
        journal.write_bytes(content)
        with pytest.raises(InputError, match=r"optuna\.log is (damaged|missing or empty)"):
            Record.read(tmp_path / "demo")
    with pytest.raises(InputError, match="missing or empty"):
        launched(tmp_path)
    run_ids.append(tmp_path / "demo", list(driver.record.trials)[-1], "a run")
    journal.write_bytes(b"".join(lines[:3]))
    with pytest.warns(Notice, match="lacks 1 of the runs"):
        Record.read(tmp_path / "demo")
