"""MLflow's UI on a root, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from relvae.errors import InputError, RunError, notice
from sweeps.record.journal import Record, driving
from sweeps.record.lock import Busy
from sweeps.record.manifest import read_manifest, sweep_names
from sweeps.record.roots import is_server, store_uri, without_password
from sweeps.tracking.experiments import is_deleted
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import FORMAT_TAG, open_store
from sweeps.tracking.views import link

HOST = "127.0.0.1"
START_SECONDS = 120


def _catch_up(root: Path, uri: str) -> None:
    """A killed driver leaves runs RUNNING. A live one keeps its own up to date."""
    for name in sweep_names(root):
        try:
            folder = root / name
            if store_uri(root, read_manifest(folder).tracking_uri) == without_password(uri):
                with suppress(Busy), driving(folder):
                    record = Record(folder, read_manifest(folder))
                    if not is_deleted(open_store(uri, create=True), record):
                        Mirror(record, uri).catch_up(ended=True)
        except (InputError, RunError, OSError) as error:
            notice(f"MLflow may be behind on the sweep '{name}': {error}")


def _links(uri: str, address: str) -> str:
    experiments = [e for e in open_store(uri).search_experiments() if FORMAT_TAG in e.tags]
    return "\n".join(f"{e.name}: {link(address, e.experiment_id)}" for e in experiments) or address


def serve(root: Path, named_uri: str | None, port: int, say: Callable[[str], None]) -> None:
    uri = store_uri(root, named_uri)
    if is_server(uri):
        from mlflow.exceptions import MlflowException

        try:
            say(_links(uri, without_password(uri).rstrip("/")))
        except MlflowException as error:
            raise RunError(f"MLflow at {without_password(uri)} failed: {error.message}") from error
        return
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    _catch_up(root, uri)
    links = _links(uri, f"http://{HOST}:{port}")
    say("Starting MLflow's UI...")
    arguments = ["server", "--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (root / "mlflow-ui.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *arguments],
            env=os.environ | settings,
            cwd=root,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        if _answers(server, port):
            say(f"{links}\nCtrl-C stops it.")
            server.wait()
        raise RunError(f"MLflow's server stopped. See {log.name}.")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(server: subprocess.Popen[bytes], port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"http://{HOST}:{port}/health", timeout=5):
            return True
        time.sleep(0.3)
    return False
