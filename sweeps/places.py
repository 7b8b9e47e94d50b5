"""The root folder and the MLflow store that a command works on."""

import os
import re
from pathlib import Path

from relvae.errors import InputError

DATABASE = "mlflow.db"
SCHEMES = ("sqlite", "postgresql", "mysql", "mssql", "http", "https", "databricks")


def default_root() -> Path:
    return Path(os.environ.get("RELVAE_ROOT") or "runs").expanduser().resolve()


def find_root(given: Path | None) -> Path:
    return given.expanduser().resolve() if given else default_root()


def named_tracking_uri(given: str | None) -> str | None:
    """The store that the user named, or None for the root's own."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and re.split(r"[:+]", uri)[0] not in SCHEMES:
        raise InputError(
            f"the tracking URI '{without_password(uri)}' is not a server or a database. "
            "Use http://HOST:PORT or sqlite:///PATH, or leave it out for the root's own store."
        )
    if uri and (path := sqlite_path(uri)):
        return f"sqlite:///{path}"
    return uri


def store_uri(root: Path, named: str | None) -> str:
    return named or f"sqlite:///{root / DATABASE}"


def sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///")).expanduser().resolve() if uri.startswith("sqlite:///") else None


def without_password(uri: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", uri)
