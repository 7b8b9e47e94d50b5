"""Starting or joining Ray, and what the cluster can run. Ray reads its settings when imported."""

import logging
import math
import os
import secrets
import site
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import platformdirs

import relvae
import sweeps
from relvae import atomic
from relvae.errors import InputError
from sweeps.spec import Resources
from sweeps.storage import MARKER, Storage

DEFAULT_GPU_SHARE = 0.25
PROBE_SECONDS = 120
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_SCHEDULER_EVENTS": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The dispatcher counts the slots itself.
}


def check_address(given: str | None) -> str | None:
    """The cluster to join, or None to start one on this machine."""
    address = given or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        return None
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "://" in address or not host or not port.isdigit():
            raise InputError(
                f"the Ray address '{address}' must be auto, local or the head's HOST:PORT (often port 6379). "
                "From outside the cluster, use `ray job submit`."
            )
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"no Ray cluster answers at {address} ({error}). Check it with `ray status`.") from error
    return address


@contextmanager
def connected(address: str | None, includes: Sequence[Path], log: Path | None) -> Iterator[None]:
    os.environ.update(SETTINGS)
    if address is None:
        # Despite its name, this is what keeps Ray on 127.0.0.1, on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    import ray.tune

    handler = logging.FileHandler(log) if log else logging.NullHandler()
    options: dict[str, Any] = {"log_to_driver": False, "configure_logging": False}
    for name in ("ray", "ray.tune"):
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # It lists each trial without a log file.
    try:
        if address is None:
            with patch.dict(os.environ, _local_environment(includes)):
                ray.init(address="local", include_dashboard=False, **options)
        else:
            packages = [Path(package.__path__[0]) for package in (relvae, sweeps)]
            modules = [str(path) for path in (*packages, *includes)]
            try:
                ray.init(address=address, runtime_env={"py_modules": modules}, **options)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
        yield
    finally:
        ray.shutdown()
        handler.close()


def _local_environment(includes: Sequence[Path]) -> dict[str, str]:
    """Ray's head asks the cloud providers' metadata addresses where it runs, unless HOME has this file."""
    from sweeps.trainable import USER_HOME

    home = platformdirs.user_cache_path("relvae") / "ray-home"
    home.mkdir(parents=True, exist_ok=True)
    if not (bootstrap := home / "ray_bootstrap_config.yaml").exists():
        atomic.write(bootstrap, b"{}\n")
    paths = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(str(path.parent) for path in includes)]
    return {
        "HOME": str(home),
        USER_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in paths if path),
    }


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpu: float
    gpu: float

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
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def this_machine() -> Node:
    import torch

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Node("", "this machine", cores, torch.cuda.device_count())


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
