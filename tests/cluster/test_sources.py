"""A sweep that starts from a trained model, on nodes that cannot see it."""

import shutil

import pytest

import relvae
from tests.cluster.test_nodes import add_bare_node

pytestmark = pytest.mark.cluster


@pytest.mark.chaos
def test_frozen_relations_reach_every_node_and_outlive_their_folder_and_a_killed_driver(cluster, new_sweep, tmp_path):
    source = tmp_path / "source"
    config = {"steps": 200, "decoder": "ntn", "held_out": [], "evaluations": ["relations"], "compile": "never"}
    relvae.train(config, out=source, progress=False)
    base = {"relations_from": str(source), "freeze": ["relations"], "context": ["Su"], "evaluations": ["relations"]}
    base |= {"steps": 2500, "image_size": 4, "batch_size": 16}
    search = {"beta": [0.05, 0.1, 0.2]}
    sweep = new_sweep(base=base, search=search, trials=3, asha=None, checkpoint_seconds=0.2)
    arguments = ("--address", cluster.address, "--storage", tmp_path / "shared")

    driver = sweep.start(*arguments, "--wait-for-nodes")
    driver.until(lambda: "Starting demo" in driver.output)
    shutil.rmtree(source)  # Before there is a node that could read it.
    for _ in range(2):
        add_bare_node(cluster, tmp_path)
    driver.until(lambda: sum(trial.step > 0 for trial in sweep.trials()) >= 2)
    driver.kill()
    driver.wait()
    assert not all(trial.settled for trial in sweep.trials())

    assert "the stored copy of" in sweep.run(*arguments)
    sweep.audit()
    assert [trial.state for trial in sweep.trials()] == ["finished"] * 3
    for trial in sweep.listed():
        sweep.reproduces(trial["run_id"])
