"""The driver's decisions about nodes and GPUs, with each node's check run in this process."""

from types import SimpleNamespace

import pytest
import torch

from relvae.errors import InputError, RunError
from sweeps.cluster import checks, fleet, slots
from sweeps.cluster.slots import Node
from sweeps.record.messages import NodeFault
from sweeps.record.storage import MARKER, Storage
from sweeps.spec.spec import Resources
from tests import harness

GB = 10**9


class Cluster:
    def __init__(self, folder, monkeypatch):
        (folder / MARKER).touch()
        self.storage = Storage(str(folder))
        self.nodes = []
        self.warnings = []
        monkeypatch.setattr(slots, "nodes", lambda: self.nodes)

    def fleet(self, check, gpu=0, gpu_bytes=0, autoscaled=False):
        needs = fleet.Needs({"cpu": 1, "gpu": gpu}, self.storage, {}, [], gpu_bytes)
        made = fleet.RayFleet(needs, self.warnings.append, local=False, autoscaled=autoscaled)
        made._run_checks = check
        return made

    def replace_the_node(self, watching, name):
        self.nodes = [Node(name, name, cpu=8, gpu=1)]
        watching._list()
        harness.wait_for(lambda: watching.health(name).name != "UNDER_CHECK")


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    return Cluster(tmp_path, monkeypatch)


def lacks_torch(node):
    raise NodeFault("cannot import torch")


def test_a_fault_that_every_new_node_has_stops_an_autoscaled_sweep(nodes):
    watching = nodes.fleet(lacks_torch, autoscaled=True)
    for name in "ab":
        nodes.replace_the_node(watching, name)
        assert watching.capacity() == 1
    nodes.replace_the_node(watching, "c")
    with pytest.raises(RunError, match="c cannot import torch"):
        watching.capacity()


def test_bad_nodes_between_good_ones_do_not(nodes):
    watching = nodes.fleet(lambda node: lacks_torch(node) if "bad" in node.id else None, autoscaled=True)
    for name in ["bad 1", "bad 2", "good", "bad 3", "bad 4"]:
        nodes.replace_the_node(watching, name)
        if name == "good":
            watching.progressed(name)
        assert watching.capacity()


def test_scaling_up_from_nodes_without_gpus_needs_a_stated_device():
    head = Node("", "head", cpu=0, gpu=0)
    worker = Node("", "worker", cpu=4, gpu=1)
    with pytest.raises(InputError, match="--device cuda or --device cpu"):
        slots.request_for(Resources(), [head], wait=True)
    assert slots.request_for(Resources(), [head, worker], wait=True)["gpu"] == 0.25
    for device, share in [("cpu", 0), ("cuda", 0.25)]:
        assert slots.request_for(slots.on_device(Resources(), device), [head], wait=True)["gpu"] == share


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Gives this process one card of 8 GB, in a compute mode as nvidia-smi names it."""

    def install(mode, fault=None):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\necho {mode}")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr("relvae.engine.hardware.gpu_fault", lambda name: fault)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(total_memory=8 * GB))

    return install


@pytest.mark.parametrize(
    ("mode", "fault", "gpu_bytes", "count", "warning"),
    [
        ("Default", None, 1 * GB, 4, None),
        ("Default", None, 3 * GB, 2, "8.0 GB"),
        ("Exclusive_Process", None, 0, 1, "exclusive mode"),
        ("Exclusive_Process", "a GPU that torch cannot use (busy or unavailable)", 0, 1, "exclusive mode"),
    ],
)
def test_a_card_gets_only_as_many_trials_as_it_takes(nodes, card, mode, fault, gpu_bytes, count, warning):
    card(mode, fault)
    watching = nodes.fleet(lambda node: checks.cards(), gpu=0.25, gpu_bytes=gpu_bytes)
    nodes.replace_the_node(watching, "a")
    assert watching.slots() == count
    assert watching.needs.request["gpu"] == 1 / count
    assert [warning in given for given in nodes.warnings] == ([True] if warning else [])


def test_a_trial_that_fits_no_card_is_refused_before_training(nodes, card):
    card("Default")
    watching = nodes.fleet(lambda node: checks.cards(), gpu=0.25, gpu_bytes=9 * GB)
    nodes.replace_the_node(watching, "a")
    with pytest.raises(InputError, match=r"a has a GPU of 8\.0 GB, and a trial needs about 9\.5 GB"):
        watching.await_first_checks(lambda: False)


@pytest.mark.parametrize(("chip", "count"), [("M2", 0), ("M3-Max", 0), ("M60", 1), ("A100", 1)])
def test_the_gpu_of_an_apple_chip_is_not_counted(chip, count):
    assert slots.cuda_gpus({"CPU": 8, "GPU": 1, f"accelerator_type:{chip}": 1}) == count
