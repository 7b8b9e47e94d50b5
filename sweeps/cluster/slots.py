"""The cluster's nodes: how many trials they can run, and whether they reach the storage."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from relvae import memory
from relvae.config import Affects
from relvae.errors import InputError
from sweeps.record.storage import MARKER, Storage
from sweeps.spec.cells import in_spec
from sweeps.spec.spec import Resources

if TYPE_CHECKING:
    from sweeps.spec.preflight import Inputs

DEFAULT_GPU_SHARE = 0.25
PROBE_SECONDS = 120


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpu: float
    gpu: float
    memory: float = math.inf

    def slots(self, request: dict[str, float]) -> int:
        """Fractions of a GPU do not add up across cards."""
        by_cpu = math.floor(self.cpu / request["cpu"] + 1e-9)
        return min(by_cpu, int(self.gpu) * math.floor(1 / request["gpu"] + 1e-9)) if request["gpu"] else by_cpu


def nodes() -> list[Node]:
    import ray

    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {node['NodeID'][:8]})",
            node["Resources"].get("CPU", 0),
            node["Resources"].get("GPU", 0),
            node["Resources"].get("memory", math.inf),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def this_machine() -> Node:
    import joblib
    import torch

    return Node("", "this machine", joblib.cpu_count(), torch.cuda.device_count(), memory.free())


def on_device(resources: Resources, device: str) -> Resources:
    shares = {"auto": resources.gpu, "cpu": 0, "cuda": resources.gpu or DEFAULT_GPU_SHARE}
    if device.lower() not in shares:
        raise InputError(f"--device {device} is unknown: choose auto, cpu or cuda. Ray picks each trial's card.")
    return Resources(cpu=resources.cpu, gpu=shares[device.lower()])


def request_for(resources: Resources, available: Sequence[Node], wait: bool) -> dict[str, float]:
    gpu = resources.gpu
    if gpu is None:
        gpu = DEFAULT_GPU_SHARE if any(node.gpu and node.cpu for node in available) else 0
    request = {"cpu": resources.cpu, "gpu": gpu}
    if not wait and not any(node.slots(request) for node in available):
        largest = max(available, key=lambda node: (node.gpu if gpu else 0, node.cpu))
        raise InputError(
            f"a trial asks for {resources.cpu:g} CPU and {gpu:g} GPU, and no node has that. The largest, "
            f"{largest.name}, has {largest.cpu:g} CPU and {largest.gpu:g} GPU. Lower resources.cpu or "
            "resources.gpu, or pass --wait-for-nodes if an autoscaler will add a node."
        )
    return request


def check_memory(inputs: "Inputs", available: Sequence[Node]) -> None:
    """Whether one trial fits the largest node. Ray does not say how much memory a GPU has."""
    from relvae.data.datasets import data_key
    from relvae.runs.footprint import check_fits

    if inputs.spec.resources.gpu != 0 and any(node.gpu for node in available):
        return
    largest = max(available, key=lambda node: node.memory)
    shapes = {(data_key(config), config.values(Affects.GRAPH)): config for config in inputs.configs()}
    with in_spec(inputs.spec):
        for config in shapes.values():
            check_fits(config, inputs.datasets[data_key(config)], largest.memory, f"free on {largest.name}")


class Slots:
    """How many trials the cluster can run now."""

    def __init__(self, request: dict[str, float]) -> None:
        self.request, self._count, self._counted_at = request, 0, -math.inf

    def __call__(self) -> int:
        if time.monotonic() - self._counted_at > 1:
            self._count = sum(node.slots(self.request) for node in nodes())
            self._counted_at = time.monotonic()
        return self._count


def _probe(uri: str, node_id: str) -> None:
    storage = Storage(uri)
    if storage.read(MARKER) is None:
        raise FileNotFoundError("it does not see the file that the driver wrote there")
    storage.write(f"probe-{node_id}", b"")
    storage.delete(f"probe-{node_id}")


def check_nodes_reach(storage: Storage, request: dict[str, float]) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe = ray.remote(num_cpus=0, max_retries=0)(_probe)
    pending = {
        node: probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote(
            storage.uri, node.id
        )
        for node in nodes()
        if node.slots(request)
    }
    problems = []
    for node, answer in pending.items():
        try:
            ray.get(answer, timeout=PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            problems.append(f"{node.name}: {getattr(error, 'cause', error)}")
    if problems:
        raise InputError(
            f"not every node can use the storage {storage.uri}:\n  " + "\n  ".join(problems) + "\n"
            "Give --storage a folder that all nodes share, or an s3:// URI with credentials on each node."
        )
