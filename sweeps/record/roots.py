"""The root folder and the MLflow store that a command works on."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from relvae.errors import InputError

DATABASE = "mlflow.db"
SCHEMES = ("sqlite", "postgresql", "mysql", "mssql", "http", "https", "databricks")


def default_root() -> Path:
    return Path(os.environ.get("RELVAE_ROOT") or "runs").expanduser().resolve()


def find_root(given: str | Path | None) -> Path:
    return Path(given).expanduser().resolve() if given else default_root()


def named_tracking_uri(given: str | None) -> str | None:
    """The store that the user named, or None for the root's own."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and (urlsplit(uri).scheme.partition("+")[0] or uri) not in SCHEMES:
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
    """`urlsplit` would end a database's password at a `#` or `?` in it, and show the rest."""
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", uri)
