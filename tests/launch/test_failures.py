import pytest

from tests import harness

pytestmark = pytest.mark.xdist_group("troubled")
GREEDY = """
import sys
import torch
from relvae.models.decoders import DynamicComparator

class Greedy(DynamicComparator):
    def __init__(self, latent_size, relations):
        super().__init__(latent_size, relations)
        if "default_worker" in sys.argv[0]:
            torch.empty(2**60, dtype=torch.uint8)
"""


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Two sweeps that start at the same moment, on a new root."""
    folder = tmp_path_factory.mktemp("troubled")
    (folder / "greedy.py").write_text(GREEDY)
    rates = {
        "cells": {"learning_rate": [1e-3, 1e20]},
        "search": harness.BETA | {"relation_learning_rate": {"choices": [1e-2, 1e30]}},
    }
    diverging = harness.Sweep(folder, "diverging", trials=5, sampler="qmc", resources={"cpu": 2}, **rates)
    failing = harness.Sweep(folder, "failing", {"decoder": "greedy:Greedy"}, trials=50, resources={"cpu": 2})
    try:
        environment = {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(harness.REPOSITORY)}
        drivers = [
            diverging.start(program=harness.RELVAE_WITHOUT_RAY, env=environment),
            failing.start("--include", "greedy.py"),
        ]
        for driver in drivers:
            driver.ends_with(1)
        yield diverging, failing
    finally:
        diverging.close()
        failing.close()


def test_a_diverged_trial_has_no_score_and_cannot_win(troubled):
    sweep, _ = troubled
    sweep.audit()
    trials = [trial for trial in sweep.listed() if trial["cell"] == "learning_rate=0.001"]
    assert {"diverged", "finished"} <= {trial["state"] for trial in trials}
    for trial in trials:
        wild = trial["config"]["relation_learning_rate"] > 1
        assert (trial["state"] == "diverged") == wild
        assert (trial["objective"] is None) == (wild or trial["state"] == "unfit")
    assert [run.data.tags["state"] for run in sweep.runs("tags.winner = 'true'")] == ["finished"]


def test_a_cell_in_which_all_diverge_has_no_winner(troubled):
    sweep, _ = troubled
    assert "no trial finished in learning_rate=1e+20" in sweep.drivers[0].output
    assert "no trial finished" in sweep.command("best", sweep.name, code=1).err


def test_running_out_of_memory_fails_a_trial_and_stops_a_hopeless_sweep_early(troubled):
    _, sweep = troubled
    assert "failed the same way" in sweep.drivers[0].output
    assert "can't allocate memory" in sweep.drivers[0].output
    assert [(trial["state"], trial["objective"]) for trial in sweep.listed()] == [("failed", None)] * 3
    run = sweep.runs("tags.kind = 'trial'")[0]
    with open(sweep.client().download_artifacts(run.info.run_id, "error.txt")) as error:  # noqa: PTH123
        assert run.info.status == "FAILED"
        assert "greedy.py" in error.read()


def test_an_impossible_request_names_the_largest_node(new_sweep):
    sweep = new_sweep(resources={"cpu": 4096})
    error = sweep.command("sweep", sweep.file, "--dry-run", code=2).err
    assert "asks for 4096 CPU" in error
    assert "The largest, this machine, has" in error
