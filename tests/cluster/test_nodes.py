"""Several Ray nodes on loopback, with pretend GPUs."""

import os
from unittest.mock import patch

import pytest

from sweeps.cluster.slots import Node

pytestmark = pytest.mark.cluster


def add_bare_node(cluster, folder, **resources):
    """A node with relvae's dependencies, and without relvae, a dataset or a real GPU."""
    for package in ("relvae", "sweeps", "search_spaces"):
        (folder / "bare" / package).mkdir(parents=True, exist_ok=True)
        (folder / "bare" / package / "__init__.py").write_text("raise ImportError('not installed on this node')")
    with patch.dict(os.environ, PYTHONPATH=str(folder / "bare"), RELVAE_DATA=str(folder / "nowhere")):
        return cluster.add_node(object_store_memory=100 << 20, **resources)


def running(sweep):
    return [trial for trial in sweep.trials() if trial.state == "running" and trial.step]


@pytest.mark.parametrize(("gpu", "slots"), [(0.4, 4), (0.25, 8), (1, 2), (0, 16)])
def test_fractions_do_not_add_up_across_cards(gpu, slots):
    assert Node("", "", cpu=16, gpu=2).slots({"cpu": 1, "gpu": gpu}) == slots


def test_a_sweep_grows_onto_a_new_node_and_outlives_a_removed_one(cluster, new_sweep, tmp_path):
    (tmp_path / "own.py").write_text("from relvae.models.decoders import NeuralTensorNetwork as Net")
    base = {"steps": 8000, "decoder": "own:Net", "image_size": 4, "batch_size": 16}
    sweep = new_sweep(base=base, trials=2, asha=None, resources={"gpu": 0.6}, checkpoint_seconds=0.5)
    arguments = ("--address", cluster.address, "--storage", tmp_path / "shared", "--include", tmp_path / "own.py")
    assert "asks for 1 CPU and 0.6 GPU" in sweep.run(*arguments, code=2)

    first = add_bare_node(cluster, tmp_path, num_cpus=2, num_gpus=1)
    driver = sweep.start(*arguments)
    driver.until(lambda: running(sweep))
    assert "1 slots" in driver.output and len(sweep.trials()) == 1
    add_bare_node(cluster, tmp_path, num_cpus=2, num_gpus=2)
    driver.until(lambda: len(sweep.trials()) == 2)
    assert sweep.trials()[0].state == "running"
    cluster.remove_node(first, allow_graceful=False)
    assert "#0 lost its worker" in driver.ends_with(0)
    sweep.audit()
    assert [trial.state for trial in sweep.trials()] == ["finished"] * 2
    sweep.reproduces(sweep.listed()[0]["run_id"], *arguments[-2:])
