"""A worker that was cut off lives on. It may end the call that it was in, and gets no other."""

import dataclasses
import hashlib

import pytest
import torch

from relvae.config import RunConfig
from relvae.runs import folders
from relvae.runs.run import Run
from sweeps.cluster.attempt import Attempt
from sweeps.record.messages import Job, NodeFault
from sweeps.record.storage import MARKER

CONFIG = RunConfig(steps=20, evaluations=(), compile="never")


@pytest.fixture
def attempt(digits, tmp_path):
    (tmp_path / MARKER).touch()
    job = Job(CONFIG.plain(), "", str(tmp_path), "trial", 0, [10], [], False, False, 60, 1, {}, [])

    def new(name, seed=0):
        """Another seed stands for another kind of processor, on which a trial ends with other bits."""
        config = CONFIG.replace({"seed": seed}).plain()
        return Attempt(
            dataclasses.replace(job, attempt=hashlib.sha256(name.encode()).hexdigest()[:8], config=config),
            {CONFIG.data_key: digits},
        )

    return new


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.suffix != ".partial"}


@pytest.mark.filterwarnings("ignore:.*checkpoint")
@pytest.mark.parametrize("calls", range(3), ids=["in training", "at a checkpoint", "about to publish"])
def test_an_earlier_attempt_cannot_overwrite_its_successor(attempt, tmp_path, calls):
    earlier = attempt("earlier", seed=1)
    successor = attempt("successor")
    for _ in range(calls):
        earlier.work()
    update = None
    while update is None or update.outcome is None:
        update = successor.work()
    before = files(tmp_path)
    if calls == 2:
        with pytest.raises(NodeFault):
            earlier.work()
    else:
        earlier.work()
    assert files(tmp_path) == before
    assert folders.read_config(tmp_path / "trial").seed == 0
    assert folders.read_metrics(tmp_path / "trial")["val/loss"] == update.rows[20]["val/loss"]
    assert update.weights == hashlib.sha256(before[tmp_path / "trial" / folders.WEIGHTS]).hexdigest()


@pytest.mark.parametrize(
    ("bar", "maximise", "is_kept"), [(0.99, True, False), (0.01, True, True), (0.01, False, False)]
)
def test_only_a_trial_that_reaches_the_bar_is_scored_in_full(digits, tmp_path, bar, maximise, is_kept):
    (tmp_path / MARKER).touch()
    config = CONFIG.replace({"evaluations": ["transductive", "latents"], "context": ["Gr"], "baseline_steps": 5})
    job = Job(config.plain(), "0" * 8, str(tmp_path), "trial", 0, [], ["probe_accuracy"], False, False, 60, 1, {}, [])
    attempt = Attempt(dataclasses.replace(job, bar=bar, maximise=maximise), {CONFIG.data_key: digits})
    update = None
    while update is None or update.outcome is None:
        update = attempt.work()
    whole = Run(config, digits, torch.device("cpu"))
    whole.train(20)
    expected = whole.finish(test=False, draw=False)
    assert update.weights == hashlib.sha256(expected[folders.WEIGHTS]).hexdigest()
    assert update.resamples == whole.in_and_out_of_bag(["probe_accuracy"])
    assert update.rows[20].items() <= whole.history[20].items()
    assert "val/probe_accuracy" in update.rows[20]
    assert (update.rows[20] == whole.history[20]) == is_kept
    assert (tmp_path / "trial" / folders.WEIGHTS).exists() == is_kept


def test_an_attempt_that_is_told_to_stop_leaves_its_checkpoint(attempt):
    first = attempt("first")
    assert first.work().step == 10
    first.save()
    second = attempt("second")
    assert (second.work().step, second.run.step) == (10, 10)
    assert second.run.history == first.run.history


def test_a_new_attempt_deletes_stale_figures_and_none_of_the_users_files(attempt, tmp_path):
    mine = ["figures/mine.png", "figures.txt", "notes.partial"]
    folders.write(tmp_path / "trial", dict.fromkeys([*mine, "figures/latents.png"], b""))
    attempt("first").work()
    assert not (tmp_path / "trial/figures/latents.png").exists()
    assert all((tmp_path / "trial" / name).exists() for name in mine)
