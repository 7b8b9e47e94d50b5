"""The root folder and the MLflow store that a command works on."""

import os
import re
import uuid
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock

from relvae import atomic
from relvae.errors import InputError

DATABASE = "mlflow.db"
ROOT_ID = ".root-id"
SCHEMES = ("sqlite", "postgresql", "mysql", "mssql", "http", "https")


def default_root() -> Path:
    return Path(os.environ.get("RELVAE_ROOT") or "runs").expanduser().resolve()


def find_root(given: str | Path | None) -> Path:
    return Path(given).expanduser().resolve() if given else default_root()


def named_tracking_uri(given: str | None) -> str | None:
    """The store that the user named, or None for the root's own."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and uri.startswith("databricks"):
        raise InputError(
            "relvae cannot log to Databricks, which needs paths as experiment names, and whose workspace registry has "
            "no aliases. Give an MLflow server as --tracking-uri, or leave that and MLFLOW_TRACKING_URI out."
        )
    if uri and urlsplit(uri).scheme.partition("+")[0] not in SCHEMES:
        raise InputError(
            f"the tracking URI '{without_password(uri)}' is not a server or a database. "
            "Use http://HOST:PORT or sqlite:///PATH, or leave it out for the root's own store."
        )
    return uri and _spelled_one_way(uri)


def store_uri(root: Path, named: str | None) -> str:
    return _spelled_one_way(named) if named else sqlite_uri(root / DATABASE)


def _spelled_one_way(uri: str) -> str:
    path = sqlite_path(uri)
    return sqlite_uri(path) if path else uri


def is_server(uri: str) -> bool:
    return uri.startswith("http")


def sqlite_uri(path: Path) -> str:
    """The URI of an SQLite file, quoted. SQLAlchemy decodes `%20` in a path, and ends the path at a `?`."""
    return "sqlite:///" + re.sub(r"\?|%(?=[0-9A-Fa-f]{2})", lambda match: quote(match[0]), str(path))


def sqlite_path(uri: str) -> Path | None:
    if not uri.startswith("sqlite:///"):
        return None
    return Path(unquote(uri.removeprefix("sqlite:///"))).expanduser().resolve()


def root_id(root: Path) -> str:
    """What tells roots apart in a shared store. Paths cannot: a root may move, and two hosts may have one path."""
    with FileLock(root / f"{ROOT_ID}.lock"):
        if not (root / ROOT_ID).exists():
            atomic.write(root / ROOT_ID, uuid.uuid4().hex.encode())
    return (root / ROOT_ID).read_text()


def without_password(uri: str) -> str:
    """The URI as it may be shown. `urlsplit` would end a password at a `#` or `?` in it, and show the rest."""
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", uri)
