"""The only importer of MLflow, which is a view of the record and can always be caught up."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relvae.process import environment, log_level

FORMAT = 3
FORMAT_TAG = "relvae.format"
SWEEP_TAG = "relvae.sweep"
ROOT_TAG = "relvae.root"
NAME_TAG = "relvae.name"
RETRAINS_TAG = "retrains"  # On a final's or a confirmation's run, the number of the trial that it trains again.
TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own retries take minutes. The mirror tries again later instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    TIMEOUT: "20",
}
UPLOAD_BYTES_A_SECOND = 1_000_000  # The slowest link for which we wait.


@contextmanager
def settings() -> Iterator[None]:
    """The environment for all our use of MLflow. The user's own variables win."""
    with (
        warnings.catch_warnings(),
        environment(DEFAULTS | os.environ),
        log_level("mlflow", logging.ERROR),
        log_level("alembic", logging.ERROR),
    ):
        warnings.filterwarnings("ignore", module="mlflow")  # They are about our use of it.
        yield


@contextmanager
def waiting_for_upload(folder: Path) -> Iterator[None]:
    """Lengthen the timeout by the folder's size. A server may answer only once it has passed a whole file on."""
    size = sum(file.stat().st_size for file in folder.rglob("*"))
    usual = os.environ.get(TIMEOUT, DEFAULTS[TIMEOUT])
    os.environ[TIMEOUT] = str(int(usual) + size // UPLOAD_BYTES_A_SECOND)
    try:
        yield
    finally:
        os.environ[TIMEOUT] = usual
