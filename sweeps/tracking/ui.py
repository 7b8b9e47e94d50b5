"""MLflow's UI on a root, on loopback."""

import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.errors import InputError, RunError, notice
from sweeps.record.journal import Record, driving
from sweeps.record.lock import Busy, has_driver
from sweeps.record.manifest import read_manifest, sweep_names
from sweeps.record.roots import is_server, store_uri, without_password
from sweeps.tracking import FORMAT_TAG, NAME_TAG
from sweeps.tracking.experiments import own_experiment
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import ARTIFACTS, open_store
from sweeps.tracking.views import link

if TYPE_CHECKING:
    from mlflow import MlflowClient

HOST = "127.0.0.1"
WATCH_SECONDS = 5
# Unless the browser has stored otherwise, MLflow's links lead to its GenAI pages, and a chat covers the scores.
PREFERENCES = b"""<script>
localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
</script>"""


def _catch_up(root: Path, uri: str, names: Iterable[str]) -> None:
    """Bring MLflow up to date with those of these sweeps that have no driver to do so."""
    from mlflow.exceptions import MlflowException

    for name in names:
        try:
            _catch_up_one(root / name, uri)
        except (InputError, RunError, OSError, MlflowException) as error:
            notice(f"MLflow may be behind on the sweep '{name}': {error}")


def _catch_up_one(folder: Path, uri: str) -> None:
    uses_this_store = store_uri(folder.parent, read_manifest(folder).tracking_uri) == without_password(uri)
    if not uses_this_store or has_driver(folder):
        return
    with suppress(Busy), driving(folder):
        record = Record(folder, read_manifest(folder))
        experiment = own_experiment(open_store(uri, create=True), record.manifest, folder.name)
        if experiment is None or experiment.lifecycle_stage != "deleted":
            Mirror(record, uri).catch_up(ended=True)


def _shown_as_running(root: Path, client: "MlflowClient") -> set[str]:
    """The root's sweeps that MLflow takes to be running, as it does after their driver was killed."""
    experiments = client.search_experiments(filter_string="tags.state = 'running'")
    return {experiment.tags.get(NAME_TAG, "") for experiment in experiments} & set(sweep_names(root))


def _links(uri: str, address: str) -> str:
    experiments = open_store(uri).search_experiments(filter_string=f"tags.`{FORMAT_TAG}` LIKE '%'")
    return "\n".join(f"{each.name}: {link(address, each.experiment_id)}" for each in experiments) or address


def _site(root: Path, uri: str) -> Any:
    """MLflow's web application on the store, with its check of the Host and Origin headers."""
    from flask import request
    from mlflow.server import app, fastapi_app, handlers

    @app.after_request
    def add_preferences(response: Any) -> Any:
        if request.path == "/" and response.status_code == 200:
            response.direct_passthrough = False
            response.set_data(response.get_data().replace(b"<head>", b"<head>" + PREFERENCES, 1))
            response.cache_control.no_store = True
        return response

    handlers.initialize_backend_stores(uri, uri, (root / ARTIFACTS).as_uri())
    return fastapi_app.app


def serve(root: Path, named_uri: str | None, port: int, say: Callable[[str], None]) -> None:
    """Serve the UI until Ctrl-C. For a server of the user's own, only print its links."""
    import uvicorn
    from mlflow.exceptions import MlflowException

    uri = store_uri(root, named_uri)
    if is_server(uri):
        try:
            say(_links(uri, without_password(uri).rstrip("/")))
        except MlflowException as error:
            raise RunError(f"MLflow at {without_password(uri)} failed: {error.message}") from error
        return
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    with listener:
        say("Starting MLflow's UI...")
        _catch_up(root, uri, sweep_names(root))
        client = open_store(uri)
        links = _links(uri, f"http://{HOST}:{port}")
        server = uvicorn.Server(uvicorn.Config(_site(root, uri), log_level="error", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        say(f"{links}\nCtrl-C stops it.")
        try:
            while thread.is_alive():
                time.sleep(WATCH_SECONDS)
                _catch_up(root, uri, _shown_as_running(root, client))
        finally:
            server.should_exit = True
            server.force_exit = True
            thread.join(WATCH_SECONDS)
    raise RunError("MLflow's server stopped.")
