"""Nodes that join, leave, or are not fit to run a trial."""

import os

import pytest
import ray

from sweeps.cluster import slots, tuning
from sweeps.cluster.slots import Node
from tests import harness
from tests.cluster import nodes

pytestmark = pytest.mark.cluster
TELLING = """
import os, pathlib, sys
from relvae.models.decoders import NeuralTensorNetwork as Net

if "default_worker" in sys.argv[0]:
    pathlib.Path({!r}).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
"""
POISONING = """
import os, pathlib, sys
from relvae.models.decoders import NeuralTensorNetwork

FIRST = pathlib.Path({!r})

class Net(NeuralTensorNetwork):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        if "default_worker" in sys.argv[0]:
            if not FIRST.exists():
                FIRST.write_text(str(os.getpid()))
            if FIRST.read_text() == str(os.getpid()):
                raise RuntimeError("an error that lasts as long as the process")
"""


def add_bare_node(cluster, folder, lacking=(), **resources):
    """A node with relvae's dependencies, and without relvae, a dataset or a GPU that works."""
    folder = folder / "-".join(["bare", *lacking])
    for package in ("relvae", "sweeps", "search_spaces", *lacking):
        (folder / package).mkdir(parents=True, exist_ok=True)
        (folder / package / "__init__.py").write_text(f"raise ImportError('{package} is not installed here')")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    env = {"PYTHONPATH": path, "RELVAE_DATA": str(folder / "nowhere"), "CUDA_VISIBLE_DEVICES": "99"}
    return nodes.add(cluster, env, **resources)


def step(sweep):
    return sweep.trials()[0].step if sweep.trials() else 0


@pytest.mark.parametrize(("gpu", "count"), [(0.4, 4), (0.25, 8), (1, 2), (0, 16)])
def test_fractions_do_not_add_up_across_cards(gpu, count):
    assert Node("", "", cpu=16, gpu=2).slots({"cpu": 1, "gpu": gpu}) == count


def test_ray_places_no_trial_on_a_node_that_is_left_out_and_says_which_are_draining(cluster):
    bad = nodes.add(cluster, num_cpus=4)
    sound = nodes.add(cluster)
    with ray.init(address=cluster.address, log_to_driver=False):
        first, second = (tuning._placement({"cpu": 1, "gpu": 0}, [bad.node_id]).to_placement_group() for _ in range(2))
        assert first.wait(60)
        assert not second.wait(2)
        assert ray.util.placement_group_table(first)["bundles_to_node_id"] == {0: sound.node_id}
        nodes.drain(cluster, sound, 600)
        harness.wait_for(lambda: [node.id for node in slots.nodes() if node.cpu] == [bad.node_id], seconds=60)


def test_a_gpu_that_torch_cannot_use_makes_a_bad_node(cluster, new_sweep, tmp_path):
    seen = tmp_path / "cards"
    (tmp_path / "telling.py").write_text(TELLING.format(str(seen)))
    sweep = new_sweep(resources={"gpu": 0.6}, base={"decoder": "telling:Net"})
    node = add_bare_node(cluster, tmp_path, num_gpus=1)
    output = sweep.run("--address", cluster.address, "--include", tmp_path / "telling.py", code=2)
    assert seen.read_text() == "99", "the check must see the node's cards, though it asks Ray for none"
    assert f"node {node.node_id[:8]}) has a GPU that torch" in output
    assert "--device cpu" in output
    assert not sweep.trials()


@pytest.mark.chaos
def test_a_trial_outlives_a_poisoned_worker_a_bad_node_a_drained_one_and_a_dead_one(cluster, new_sweep, tmp_path):
    (tmp_path / "own.py").write_text(POISONING.format(str(tmp_path / "first-worker")))
    base = {"steps": 4000, "decoder": "own:Net", "image_size": 4, "batch_size": 16}
    sweep = new_sweep(base=base, search={"beta": [0.05, 0.1]}, trials=1, checkpoint_seconds=0.2)
    arguments = ("--address", cluster.address, "--storage", tmp_path / "shared", "--include", tmp_path / "own.py")

    first = add_bare_node(cluster, tmp_path)
    driver = sweep.start(*arguments)
    driver.until(lambda: "#0 raised an error (RuntimeError: an error that lasts" in driver.output)
    bad = add_bare_node(cluster, tmp_path, lacking=["torch"], num_cpus=8)
    driver.until(lambda: step(sweep))
    nodes.drain(cluster, first, 600)
    driver.until(lambda: "#0 was on a node that is being drained" in driver.output)

    second = add_bare_node(cluster, tmp_path)
    before = step(sweep)
    driver.until(lambda: step(sweep) > before)
    nodes.drain(cluster, second, 0)
    cluster.remove_node(second, allow_graceful=False)
    add_bare_node(cluster, tmp_path)
    output = driver.ends_with(0)
    assert f"{bad.node_id[:8]}) cannot import what a trial needs (ImportError: torch is not installed" in output
    assert output.count("left out") == 1
    sweep.audit()
    assert [trial.state for trial in sweep.trials()] == ["finished"]
    sweep.reproduces(sweep.listed()[0]["run_id"], *arguments[-2:])
