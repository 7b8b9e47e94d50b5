"""The cluster's nodes, and how many trials each can run."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from relvae import memory
from relvae.config import RunConfig
from relvae.config.run import GRAPH_FIELDS
from relvae.errors import InputError
from sweeps.spec.cells import in_spec
from sweeps.spec.spec import Resources

if TYPE_CHECKING:
    from relvae.data.datasets import Dataset
    from sweeps.spec.preflight import CheckedSweep

DEFAULT_GPU_SHARE = 0.25
APPLE_CHIP = re.compile(r"accelerator_type:M\d(?!\d)")  # NVIDIA has an M60.


@dataclass(frozen=True)
class Node:
    """A machine of the cluster, with what Ray counts of it."""

    id: str
    name: str
    cpu: float
    gpu: float
    memory: float = math.inf

    def slots(self, request: dict[str, float]) -> int:
        """How many such trials it runs at once. Fractions of a GPU do not add up across cards."""
        by_cpu = math.floor(self.cpu / request["cpu"] + 1e-9)
        if not request["gpu"]:
            return by_cpu
        by_gpu = int(self.gpu) * trials_a_card(request["gpu"])
        return min(by_cpu, by_gpu)


def trials_a_card(share: float) -> int:
    """How many trials with this share of a GPU fit on one."""
    return math.floor(1 / share + 1e-9)


def draining() -> set[str]:
    """The ids of the nodes that are about to be pre-empted or removed."""
    from ray._private.state import state

    return set(state.get_draining_nodes())


def nodes() -> list[Node]:
    """The nodes that live and are not draining."""
    import ray

    leaving = draining()
    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {node['NodeID'][:8]})",
            node["Resources"].get("CPU", 0),
            cuda_gpus(node["Resources"]),
            node["Resources"].get("memory", math.inf),
        )
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] not in leaving
    ]


def cuda_gpus(resources: Mapping[str, float]) -> float:
    """Of a node's resources. Ray also counts the GPU of Apple's chips, on which relvae does not train."""
    is_apple = any(map(APPLE_CHIP.match, resources))
    return 0 if is_apple else resources.get("GPU", 0)


def this_machine() -> Node:
    """This machine as a node, with the cores and memory that this process may use."""
    import joblib
    import torch

    return Node("", "this machine", joblib.cpu_count(), torch.cuda.device_count(), memory.free())


def on_device(resources: Resources, device: str) -> Resources:
    """A spec's resources, as `--device` changes them."""
    shares = {"auto": resources.gpu, "cpu": 0, "cuda": resources.gpu or DEFAULT_GPU_SHARE}
    if device.lower() not in shares:
        raise InputError(f"--device {device} is unknown: choose auto, cpu or cuda. Ray picks each trial's card.")
    return Resources(cpu=resources.cpu, gpu=shares[device.lower()])


def request_for(resources: Resources, available: Sequence[Node], wait: bool) -> dict[str, float]:
    """The CPU and GPU that a trial asks for. With `wait`, nodes that have yet to join may be the ones to give them."""
    gpu = resources.gpu
    if gpu is None:
        gpu = DEFAULT_GPU_SHARE if any(node.gpu and node.cpu for node in available) else 0
        if wait and not gpu:
            raise InputError(
                "no node has a GPU yet, and those that join may have. "
                "With --wait-for-nodes, pass --device cuda or --device cpu, or set resources.gpu."
            )
    request = {"cpu": resources.cpu, "gpu": gpu}
    if not wait and not available:
        raise InputError("all the cluster's nodes are draining. Pass --wait-for-nodes if others will join.")
    if not wait and not any(node.slots(request) for node in available):
        largest = max(available, key=lambda node: (node.gpu if gpu else 0, node.cpu))
        raise InputError(
            f"a trial asks for {resources.cpu:g} CPU and {gpu:g} GPU, and no node has that. The largest, "
            f"{largest.name}, has {largest.cpu:g} CPU and {largest.gpu:g} GPU. Lower resources.cpu or "
            "resources.gpu, or pass --wait-for-nodes if an autoscaler will add a node."
        )
    return request


def check_memory(checked: "CheckedSweep", available: Sequence[Node]) -> None:
    """Refuse a sweep with a trial that does not fit the largest node. The fleet checks the GPUs' own memory."""
    from relvae.runs.footprint import check_fits

    largest = max(available, key=lambda node: node.memory)
    with in_spec(checked.spec):
        for config, dataset in _one_of_each_size(checked):
            check_fits(config, dataset, largest.memory, f"free on {largest.name}")


def gpu_bytes(checked: "CheckedSweep") -> int:
    """What the sweep's largest trial holds on its card."""
    from relvae.runs import footprint

    return max(footprint.gpu_bytes(config, dataset) for config, dataset in _one_of_each_size(checked))


def _one_of_each_size(checked: "CheckedSweep") -> list[tuple[RunConfig, "Dataset"]]:
    sizes = {(config.data_key, config.values(GRAPH_FIELDS)): config for config in checked.configs()}
    return [(config, checked.datasets[config.data_key]) for config in sizes.values()]
