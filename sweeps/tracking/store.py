"""Opening an MLflow store. An SQLite one is created whole, and follows its folder when that moves."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from relvae.errors import InputError
from sweeps.record.roots import sqlite_path

if TYPE_CHECKING:
    from mlflow import MlflowClient

ARTIFACTS = "mlartifacts"
FORMAT_TAG = "relvae.format"
LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def open_store(uri: str, create: bool = False) -> "MlflowClient":
    from mlflow import MlflowClient

    if database := sqlite_path(uri):
        if not database.exists() and not create:
            raise InputError(f"there is no MLflow store at {database}. Give the right --root or --tracking-uri.")
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):
            if not database.exists():
                _create(database)
            _relocate(database)
    return MlflowClient(uri, uri)


def artifact_location(uri: str, experiment: str) -> str | None:
    """Beside an SQLite file. A server decides for itself."""
    database = sqlite_path(uri)
    return (database.parent / ARTIFACTS / experiment).as_uri() if database else None


def _create(database: Path) -> None:
    """Under another name, since MLflow cannot open a store whose migrations were cut short."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    partial = database.with_name(f"{database.name}.partial")
    for leftover in database.parent.glob(f"{partial.name}*"):
        leftover.unlink()
    SqlAlchemyStore(f"sqlite:///{partial}", (database.parent / ARTIFACTS).as_uri()).engine.dispose()
    partial.replace(database)


def _relocate(database: Path) -> None:
    """MLflow stores absolute artifact locations, and has no call that changes them."""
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
