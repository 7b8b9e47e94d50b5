"""A Ray of this machine alone, which listens on loopback and contacts nothing outside."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.node import Node

from relvae.process import environment
from sweeps.cluster import slots

MAX_TEMPORARY_PATH = 35  # A socket's path may have 103 bytes or a few more, and Ray adds up to 68 to this folder's.
# Tune gives its workers a runtime environment, so it can use none that were started beforehand.
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


def start(includes: Sequence[Path], **options: Any) -> None:
    """Start Ray here, with workers that can import `includes`. `options` are for `ray.init`."""
    machine = slots.this_machine()
    cores = int(machine.cpu)
    gpus = int(machine.gpu)
    with (
        # Despite their names, these two keep the driver and the other processes on 127.0.0.1, on Linux too.
        replaced(ray_constants, ENABLE_RAY_CLUSTER=False),
        environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} | NO_SPARE_WORKERS | _paths(includes)),
        # Without a dashboard, the API server's one job is usage statistics. Even if those are turned off, it asks
        # the clouds' metadata addresses where it runs, and `ray.init` has no option to leave it out.
        replaced(Node, start_api_server=_left_out),
        # One machine has nothing to autoscale, and the workers' logs are not shown. Each takes seconds to start.
        replaced(Node, start_monitor=_left_out, start_log_monitor=_left_out),
    ):
        # Ray's own count takes in cores that are not allowed, and GPUs that torch has no use for.
        ray.init(address="local", num_cpus=cores, num_gpus=gpus, include_dashboard=False, **options)


def _left_out(*arguments: object, **options: object) -> None:
    """Stands in for a method that would start one of Ray's processes."""


@contextmanager
def replaced(owner: object, **attributes: object) -> Iterator[None]:
    """Set attributes of an object, and put its own back afterwards."""
    before = {name: getattr(owner, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def _paths(includes: Sequence[Path]) -> dict[str, str]:
    modules = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(str(path.parent) for path in includes)]
    paths = {"PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in modules if path)}
    temporary = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or ""
    if len(os.fsencode(temporary)) > MAX_TEMPORARY_PATH:
        paths["RAY_TMPDIR"] = "/tmp"
    return paths
