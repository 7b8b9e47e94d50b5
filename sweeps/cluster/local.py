"""A Ray of this machine alone, with only the processes that a sweep needs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

from relvae.process import environment
from sweeps.cluster import slots

MAX_TEMPORARY_PATH = 35  # A socket's path may have 103 bytes or a few more, and Ray adds up to 68 to this folder's.
# Tune gives its workers a runtime environment, so it can use none that were started beforehand.
NO_SPARE_WORKERS = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}


def start(includes: Sequence[Path], **options: Any) -> None:
    """`options` are for `ray.init`."""
    machine = slots.this_machine()
    cores, gpus = int(machine.cpu), int(machine.gpu)
    with _on_loopback(), _without_services(), environment(_paths(includes)):
        # Ray's own count takes in cores that are not allowed, and GPUs that torch has no use for.
        ray.init(
            address="local",
            num_cpus=cores,
            num_gpus=gpus,
            include_dashboard=False,
            _system_config=dict(NO_SPARE_WORKERS),
            **options,
        )


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Despite their names, these are what keep the driver and the other processes on 127.0.0.1, on Linux too."""
    with (
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
    ):
        yield


@contextmanager
def _without_services() -> Iterator[None]:
    """These take most of Ray's start, and `ray.init` has no option to leave them out.

    Without a dashboard, the API server's one job is usage statistics. For those it asks the cloud providers' metadata
    addresses where it runs, even if they are turned off.
    """
    with (
        patch.multiple(Node, start_api_server=_skip, start_monitor=_skip, start_log_monitor=_skip),
        # As if only Ray's core were installed, so that the node's agent gathers no metrics.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield


def _skip(*_: object, **__: object) -> None:
    pass


def _paths(includes: Sequence[Path]) -> dict[str, str]:
    modules = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(str(path.parent) for path in includes)]
    paths = {"PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in modules if path)}
    temporary = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or ""
    if len(os.fsencode(temporary)) > MAX_TEMPORARY_PATH:
        paths["RAY_TMPDIR"] = "/tmp"
    return paths
