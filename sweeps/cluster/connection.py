"""Starting Ray, joining a cluster, or using the connection that the caller has made."""

import gc
import logging
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import relvae
import search_spaces
import sweeps
from relvae.errors import InputError
from relvae.process import environment, log_level

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # Or Tune retries the trial too, beside the dispatcher.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The dispatcher counts the slots itself.
}
QUIETLY: dict[str, Any] = {"log_to_driver": False, "configure_logging": False}


def is_connected() -> bool:
    """Whether this process already has a Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def check_address(given: str | None) -> str | None:
    """The cluster to use, or None to start one on this machine."""
    if is_connected():
        return _connected_address(given)
    address = given or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        return None
    if address != "auto":
        try:
            socket.create_connection(_host_and_port(address), timeout=5).close()
        except OSError as error:
            raise InputError(f"no Ray cluster answers at {address} ({error}). Check it with `ray status`.") from error
    return address


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"the Ray address '{address}' must be auto, local or the head's HOST:PORT (often port 6379). "
        "From outside the cluster, use `ray job submit`."
    )


def _connected_address(given: str | None) -> str:
    import ray

    if ray.util.client.ray.is_connected():
        raise InputError(
            "a sweep cannot be driven through a ray:// client. Run it on a node, or with `ray job submit`."
        )
    address = str(ray.get_runtime_context().gcs_address)
    if given not in (None, "auto", address):
        raise InputError(
            f"Ray is connected to {address}, not to {given}. Leave the address out, or call ray.shutdown()."
        )
    return address


@contextmanager
def connected(address: str | None, includes: Sequence[Path], log: Path | None) -> Iterator[None]:
    """Connect to Ray for the time of the block. A connection that the caller has made is used, and left open."""
    import ray
    import ray.tune
    from ray._private import ray_constants

    from sweeps.cluster import local

    # Under `uv run`, Ray would upload the working folder, images and all, and build each worker's environment anew.
    # It reads the variable of this name when it is imported, which the caller may have done already.
    without_uv = local.replaced(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
    with environment(SETTINGS), without_uv, _logging_to(log):
        if is_connected():
            yield
            return
        try:
            if address is None:
                local.start(includes, **QUIETLY)
            else:
                _join(address, includes)
            yield
        finally:
            with _no_garbage_collection():
                ray.shutdown()


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Collect nothing, since Ray ends the process if a thread frees one of Tune's handles while it shuts down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _logging_to(log: Path | None) -> Iterator[None]:
    from sweeps.cluster.local import replaced

    handler = logging.FileHandler(log) if log else logging.NullHandler()
    try:
        with (
            replaced(logging.getLogger("ray"), handlers=[handler], propagate=False),
            replaced(logging.getLogger("ray.tune"), handlers=[handler], propagate=False),
            log_level("ray.tune.analysis", logging.ERROR),  # It lists each trial without a log file.
        ):
            yield
    finally:
        handler.close()


def _join(address: str, includes: Sequence[Path]) -> None:
    import ray

    packages = [Path(package.__path__[0]) for package in (relvae, sweeps, search_spaces)]
    try:
        ray.init(address=address, runtime_env={"py_modules": list(map(str, [*packages, *includes]))}, **QUIETLY)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
