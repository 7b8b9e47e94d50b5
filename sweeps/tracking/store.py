"""Opening an MLflow store. An SQLite one is created whole, and follows its folder when that moves."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from relvae.errors import InputError
from sweeps.record.roots import is_server, sqlite_path, sqlite_uri, without_password
from sweeps.tracking import FORMAT_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient

ARTIFACTS = "mlartifacts"
# The package that brings a database's driver, where it is not named as the module is.
DRIVERS = {"psycopg2": "psycopg2-binary", "psycopg": "'psycopg[binary]'", "MySQLdb": "mysqlclient"}
LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def open_store(uri: str, create: bool = False) -> "MlflowClient":
    """A client of the store. With `create`, an SQLite file that is not there is made."""
    from mlflow import MlflowClient

    database = sqlite_path(uri)
    if database:
        if not database.exists() and not create:
            raise InputError(f"there is no MLflow store at {database}. Give the right --root or --tracking-uri.")
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):
            if not database.exists():
                _create(database)
            check_version(uri)
            _relocate(database)
    try:
        return MlflowClient(uri, uri)
    except ModuleNotFoundError as error:
        raise _lacks_driver(uri, error) from error


def _lacks_driver(uri: str, error: ModuleNotFoundError) -> InputError:
    module = (error.name or "").partition(".")[0]
    package = DRIVERS.get(module, module)
    return InputError(f"to use {without_password(uri)}, install its database's driver: pip install {package}")


@contextmanager
def readable(uri: str) -> Iterator[str]:
    """The URI to read a store by. Opening one writes to it, so a read-only one is read through a copy."""
    database = sqlite_path(uri)
    if not (database and database.exists()) or all(os.access(path, os.W_OK) for path in (database, database.parent)):
        yield uri
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copyfile(database, Path(scratch, database.name))
        Path(scratch, ARTIFACTS).symlink_to(database.parent / ARTIFACTS)
        yield sqlite_uri(copy)


def check_version(uri: str) -> None:
    """Refuse a server that rejects us, or a database of another MLflow, which opening might upgrade.

    A store that does not answer passes: it is caught up later.
    """
    database = sqlite_path(uri)
    if is_server(uri):
        _check_credentials(uri)
    if is_server(uri) or (database and not database.exists()):
        return
    import mlflow
    import sqlalchemy
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from mlflow.store import db_migrations

    shown = without_password(uri)
    patience = {"connect_timeout": 10} if uri.startswith(("postgres", "mysql")) else {}
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=patience)
    except ModuleNotFoundError as error:
        raise _lacks_driver(uri, error) from error
    except (ImportError, ValueError, sqlalchemy.exc.ArgumentError) as error:
        raise InputError(f"cannot use {shown}: {error}. Check the URI, and install its database's driver.") from error
    try:
        with engine.connect() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
    except sqlalchemy.exc.DBAPIError:
        return
    if revision not in (None, ScriptDirectory(db_migrations.__path__[0]).get_current_head()):
        raise InputError(
            f"the store {shown} was made by another version of MLflow than this one, {mlflow.__version__}. If that "
            "was older, back the store up and run `mlflow db upgrade URI`. Or give another store, or the address of "
            "this one's own server, as --tracking-uri."
        )


def _check_credentials(uri: str) -> None:
    from mlflow.exceptions import MlflowException

    try:
        open_store(uri).search_experiments(max_results=1)
    except MlflowException as error:
        if error.get_http_status_code() in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(
                f"MLflow at {without_password(uri)} does not let you in. Set MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
            ) from error


def artifact_location(uri: str, root: Path, experiment: str) -> str | None:
    """Where an experiment's files go: beside an SQLite file, or else in the root. A server decides for itself."""
    if is_server(uri):
        return None
    database = sqlite_path(uri)
    folder = database.parent if database else root
    return (folder / ARTIFACTS / experiment).as_uri()


def _create(database: Path) -> None:
    """Make an empty store under another name, since MLflow cannot open one whose migrations were cut short."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    partial = database.with_name(f"{database.name}.partial")
    for leftover in database.parent.glob(f"{partial.name}*"):
        leftover.unlink()
    SqlAlchemyStore(sqlite_uri(partial), (database.parent / ARTIFACTS).as_uri()).engine.dispose()
    partial.replace(database)


def _relocate(database: Path) -> None:
    """Point a moved store's absolute artifact locations at its new folder.

    This is our only SQL. MLflow has no call that changes a location, and none that makes a run with a given id, so
    a store that was built anew would lose the ids in users' notes and commands.
    """
    here = (database.parent / ARTIFACTS).as_uri()
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            ours = connection.execute(
                "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?",
                [FORMAT_TAG],
            )
            for (location,) in ours.fetchall():
                old, _, name = location.rpartition("/")
                if old == here or not (old.startswith("file:") and old.endswith(f"/{ARTIFACTS}")):
                    continue
                for table, column in LOCATION_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": location, "new": f"{here}/{name}"},
                    )
    except sqlite3.Error as error:
        raise InputError(f"cannot open {database} as a writable MLflow store: {error}.") from error
