"""The driver's decisions, on real studies and real ASHA rungs, with the workers' reports made up."""

import resource
import statistics

import optuna
import pytest

from relvae import atomic
from relvae.errors import RunError
from relvae.parsing.documents import Document
from sweeps.cluster.tuning import CellSearcher, _Link
from sweeps.record.journal import JOURNAL, Record, driving
from sweeps.record.manifest import Manifest
from sweeps.record.messages import Message, State, Update
from sweeps.report import write_report
from sweeps.search.blame import Fleet, Health
from sweeps.search.dispatch import Dispatcher
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import parse_spec
from tests.harness import BETA


class Nodes(Fleet):
    """Each node is sound, unless `healths` says otherwise. A check lasts until the test ends it."""

    def __init__(self, slots):
        self.slots = slots
        self.healths = {}
        self.left_out = {}

    def capacity(self):
        return self.slots

    def health(self, node):
        return self.healths.get(node, Health.SOUND)

    def check(self, node, fault=None):
        if self.health(node) is Health.SOUND:
            self.healths[node] = Health.UNDER_CHECK

    def progressed(self, node):
        pass


def dispatcher(folder, slots=1, **fields):
    data = {"base": {"steps": 400}, "cells": {"decoder": ["dc", "ntn"]}, "search": BETA, "trials": 8}
    data |= {"finalists": 1} | fields
    spec, cells = parse_spec(Document("spec", data), "demo")
    manifest = Manifest(id="x", spec=spec, cells=cells, data_hashes={}, include=[])
    with driving(folder):
        record = Record(folder, manifest)
    for trial in record.trials.values():
        record.tell(trial)
    return Dispatcher(record, Planner(record), SweepProgress(), Nodes(slots), gpu=False)


def peaked(trial):
    return 1 / (1 + abs(trial.config["beta"] - 1))


def play(driver, score=peaked, trials=10**6):
    """Run trials on one slot, each with its `score` at every step. Returns how all the record's trials stand."""
    for _ in range(trials):
        job = driver.next_job("slot")
        if job is None:
            break
        trial = driver.live["slot"]
        for step in (step for step in (*job.rungs, 400) if step > job.reported_step):
            rows = {step: {driver.spec.objective.val: score(trial)}}
            outcome = State.FINISHED if step == 400 else None
            message = Message("node", Update(step, rows, outcome=outcome))
            if not driver.on_message("slot", Message.from_json(message.to_json())):
                break
    return sorted((t.key, t.config["beta"], t.state, t.step) for t in driver.record.trials.values())


def test_one_cell_cannot_prune_another(tmp_path):
    # Each trial is the best so far of its cell, and all of ntn's are far under all of dc's.
    ended = play(dispatcher(tmp_path), lambda trial: (trial.cell == "dc") + trial.number / 100)
    assert [state for _, _, state, _ in ended] == ["finished"] * 16


@pytest.mark.parametrize(
    ("goal", "sign"),
    [
        ({"objective": "val/zero_shot_f1"}, -1),
        ({"objective": "val/reconstruction"}, 1),
        ({"objective": "val/mine", "direction": "Maximize"}, -1),
        ({"objective": "mine", "direction": "minimise"}, 1),
    ],
)
def test_ever_worse_trials_are_pruned_and_optuna_is_told_so(tmp_path, goal, sign):
    driver = dispatcher(tmp_path, **goal)
    play(driver, lambda trial: sign * trial.number)
    first, *rest = driver.record.study("dc").trials
    assert first.state == optuna.trial.TrialState.COMPLETE
    assert [(trial.state.name, trial.last_step) for trial in rest] == [("PRUNED", 100)] * 7


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_a_resumed_search_samples_and_prunes_as_an_unbroken_one(tmp_path, sampler):
    whole = play(dispatcher(tmp_path / "whole", sampler=sampler))
    for _ in range(6):
        pieces = play(dispatcher(tmp_path / "pieces", sampler=sampler), trials=3)
    assert pieces == whole
    assert len({beta for _, beta, _, _ in whole}) == 16


def test_a_journal_cut_at_any_line_resumes_to_the_same_sweep(tmp_path):
    small = {"trials": 3, "cells": {}, "confirm_seeds": 1, "sampler": "random"}
    whole = play(dispatcher(tmp_path, **small))
    lines = (tmp_path / JOURNAL).read_bytes().splitlines(keepends=True)
    for cut, line in enumerate(lines):
        folder = tmp_path / str(cut)
        folder.mkdir()
        (folder / JOURNAL).write_bytes(b"".join(lines[:cut]) + line[: len(line) // 2])
        driver = dispatcher(folder, **small)
        assert play(driver) == whole
        assert all(trial.state.is_finished() for trial in driver.record.study("all").trials)


def test_a_full_disk_leaves_the_old_file_and_a_journal_that_resumes(tmp_path):
    driver = dispatcher(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    atomic.write(tmp_path / "file", b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            atomic.write(tmp_path / "file", bytes(10_000))
        with pytest.raises(RunError, match="Free some space"):
            play(driver)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "file").read_bytes() == b"old"
    assert not list(tmp_path.glob("*.partial"))
    assert play(dispatcher(tmp_path)) == play(dispatcher(tmp_path / "unbroken"))


def test_the_journal_grows_with_results_and_not_with_time(tmp_path):
    driver = dispatcher(tmp_path)
    driver.next_job("slot")
    size = (tmp_path / JOURNAL).stat().st_size
    for step in range(1, 50):
        driver.on_message("slot", Message("node", Update(step, seconds=2)))
    assert driver.live["slot"].step == 49
    assert (tmp_path / JOURNAL).stat().st_size == size
    driver.on_message("slot", Message("node", Update(50, {50: {"train/loss": 1.0}}, seconds=2)))
    (trial,) = dispatcher(tmp_path).record.trials.values()
    assert (trial.step, trial.seconds) == (50, 100)


def test_tpe_guides_a_cell_of_ten_trials(tmp_path):
    cells = {"seed": list(range(20))}
    means = {}
    for sampler in ("tpe", "random"):
        driver = dispatcher(tmp_path / sampler, sampler=sampler, cells=cells, trials=10, asha=None)
        play(driver)
        means[sampler] = statistics.fmean(peaked(t) for t in driver.record.trials.values() if t.number >= 5)
    assert means["tpe"] > means["random"] + 0.05


def test_every_slot_is_filled_and_no_more(tmp_path):
    driver = dispatcher(tmp_path, slots=5)
    assert [bool(driver.next_job(str(slot))) for slot in range(6)] == [True] * 5 + [False]
    assert sorted(trial.cell for trial in driver.live.values()) == ["dc"] * 3 + ["ntn"] * 2


def test_a_bug_in_the_driver_ends_the_launch_with_its_own_traceback(tmp_path):
    driver = dispatcher(tmp_path, slots=None)
    searcher = CellSearcher(_Link(driver, lambda: False))
    assert searcher.suggest("slot") == CellSearcher.FINISHED
    assert "in next_job" in str(driver.error)
    assert "TypeError" in str(driver.error)


def test_the_report_keeps_names_as_text_and_warns_of_edges(tmp_path):
    names = [["<script>alert(1)</script>", "$\\x$"], ["=SUM(A1)", "b"]]
    driver = dispatcher(
        tmp_path,
        cells={"held_out": names},
        search={"beta": {"choices": [1, 2, 3]}, "lambda": {"low": 1, "high": 9}},
        asha=None,
        sampler="qmc",
    )
    play(driver)
    page, table = (path.read_text() for path in write_report(driver.record))
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert ",'=SUM(A1)" in table
    assert "beta=1 lies at the low edge" in page
    assert "tends to flatter it" in page
