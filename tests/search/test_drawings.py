"""Only a cell's winner is drawn, once it is known, and from its stored weights."""

import relvae
from relvae.config import RunConfig
from relvae.data.datasets import data_key
from relvae.runs import folders
from sweeps.cluster.drawing import Drawing
from sweeps.record.messages import DrawingJob, Message
from sweeps.record.storage import trial_folder
from sweeps.search.drawings import MAX_TRIES, Drawings
from tests.results.recorded import BASE, BOTH, recorded


def sweep(folder, **options):
    return recorded(folder, lambda trial: 0.8 + trial.number / 100, weights=True, trials=3, asha=None, **options)


def test_nothing_is_drawn_until_the_final_has_chosen(tmp_path):
    assert not Drawings(sweep(tmp_path / "searched", finalists=2, runs=4), print).due()
    (winner,) = Drawings(sweep(tmp_path / "decided", finalists=2), print).due()
    assert winner.finished and winner.role == "trial"


def test_each_winner_is_drawn_once_and_a_later_launch_knows_it(tmp_path):
    drawings = Drawings(record := sweep(tmp_path / "demo", cells=BOTH), print)
    jobs = [drawings.next_job(slot, gpu=False) for slot in "abc"]
    assert [job and job.folder for job in jobs] == ["trials/none/2", "trials/Eq/2", None]
    folders.write(record.folder / jobs[0].folder, {"figures/latents.png": b""})
    folders.write(record.folder / jobs[1].folder, {folders.PUZZLE: b""})
    assert [trial_folder(record, trial) for trial in Drawings(record, print).due()] == [jobs[1].folder]


def test_a_drawing_that_keeps_failing_is_given_up_with_its_reason(tmp_path):
    warnings = []
    drawings = Drawings(sweep(tmp_path / "demo"), warnings.append)
    for _ in range(MAX_TRIES):
        update = Drawing(drawings.next_job("slot", gpu=False), datasets={}).work()
        assert not drawings.on_message("slot", Message("node", update))
    assert not drawings.due() and not drawings.drawn
    assert len(warnings) == 1 and "#2 could not be drawn (" in warnings[0]


def test_a_worker_draws_what_training_here_draws(tmp_path, digits):
    config = relvae.train(BASE | {"steps": 50, "context": []}, out=tmp_path / "run", progress=False).config
    expected = {path: path.read_bytes() for path in (tmp_path / "run/figures").iterdir()}
    for path in expected:
        path.unlink()
    job = DrawingJob(config.plain(), str(tmp_path), "run", gpu=False)
    assert Drawing(job, {data_key(RunConfig()): digits}).work().error is None
    assert len(expected) > 5 and {path: path.read_bytes() for path in (tmp_path / "run/figures").iterdir()} == expected
