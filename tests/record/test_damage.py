"""Damaged or missing files are named, and cost nothing else."""

import shutil

import pytest

import relvae
import sweeps
from relvae.errors import Notice
from sweeps.record.journal import JOURNAL, Record, driving
from sweeps.record.roots import store_uri
from sweeps.tracking import ui
from sweeps.tracking.mirror import Mirror


def test_damaged_weights_are_not_loaded_or_registered_and_the_other_cell_is(moved, tmp_path):
    first, second = moved.listed("best")
    slugs = {cell.name: cell.slug for cell in Record.read(moved.folder).manifest.cells}
    weights = moved.folder / f"trials/{slugs[first['cell']]}/{first['trial']}/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(relvae.InputError, match=r"truncated or corrupt\. Train them again with\n  relvae rerun"):
        sweeps.open("demo", root=moved.root).load()
    moved.client().delete_registered_model("demo")
    for run in moved.runs("tags.kind = 'cell'"):
        moved.client().delete_tag(run.info.run_id, "relvae.digest")
    output = moved.command("sweep", moved.file).out
    assert f"the weights of {first['cell']}'s winner are missing or damaged" in output
    assert "catches it up" not in output
    assert moved.client().get_registered_model("demo").aliases.keys() == {slugs[second["cell"]]}


def test_without_its_journal_a_sweep_is_refused_and_its_results_stay(moved):
    (moved.folder / JOURNAL).unlink()
    before = {path: path.read_bytes() for path in moved.folder.glob("*.*")}
    for command in (["report", "demo"], ["best", "demo"], ["sweep", moved.file]):
        assert "optuna.log is missing or empty" in moved.command(*command, code=2).err
    assert {path: path.read_bytes() for path in moved.folder.glob("*.*")} == before


def test_after_an_older_journal_is_restored_a_new_trial_gets_a_run_of_its_own(moved):
    cell = Record.read(moved.folder).manifest.cells[0]
    journal = moved.folder / JOURNAL
    forgotten = Record.read(moved.folder).of(cell)[-1]
    old_id = Record.read(moved.folder).run_ids[forgotten.key]
    text = journal.read_text()
    journal.write_text(text[: text.rindex("\n", 0, text.index(repr(forgotten.started))) + 1])
    with driving(moved.folder), pytest.warns(Notice, match="an older copy"):
        record = Record.read(moved.folder)
        new = record.add(cell, cell.config.plain() | {"beta": 3.21})
        Mirror(record, moved.client().tracking_uri).catch_up(ended=True)
    old, own = (moved.client().get_run(run_id).data for run_id in (old_id, record.run_ids[new.key]))
    assert new.key == forgotten.key
    assert own.params["beta"] == "3.21"
    assert not [name for name in own.metrics if name.startswith(("train/", "val/"))]
    assert (old.tags["kind"], old.tags["state"]) == ("forgotten", forgotten.state)


def test_one_damaged_manifest_does_not_keep_the_ui_from_the_other_sweeps(moved):
    shutil.copytree(moved.folder, moved.root / "broken")
    (moved.root / "broken/sweep.json").write_text("{")
    (run,) = moved.runs("tags.kind = 'sweep'")
    moved.client().update_run(run.info.run_id, "RUNNING")
    moved.client().delete_tag(run.info.run_id, "relvae.digest")
    with pytest.warns(Notice, match="the sweep 'broken'"):
        ui._catch_up(moved.root, moved.client().tracking_uri, ["broken", "demo"])
    moved.audit()


def test_a_storage_that_is_away_is_not_mirrored_as_empty(moved):
    (moved.root / "mlflow.db").unlink()
    (moved.folder / "sweep-id").unlink()
    shutil.rmtree(moved.folder / "trials")
    with pytest.raises(FileNotFoundError):
        Mirror(Record.read(moved.folder), store_uri(moved.root, None)).catch_up(ended=True)
    runs = moved.runs("tags.state = 'finished' and tags.kind != 'sweep'")
    assert not [run for run in runs if "relvae.digest" in run.data.tags]
