"""Runs whose files are in a store that needs a package, or credentials."""

import sqlite3
import sys
from contextlib import closing

import pytest

from relvae.errors import InputError, RunError
from sweeps.record.roots import store_uri
from sweeps.tracking import waiting_for_upload
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import check_version, open_store
from tests import harness
from tests.results.recorded import recorded
from tests.tracking.test_servers import answering

pytestmark = pytest.mark.xdist_group("artifacts")
DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    root = tmp_path_factory.mktemp("artifacts")
    made = recorded(root / "demo", lambda _: 0.9, weights=True, search={}, confirm_seeds=0)
    Mirror(made, store_uri(root, None)).catch_up(ended=False)
    return made


def error_of_rerun(record, location, out):
    """What `rerun` says once the runs' files are at this location."""
    root = record.folder.parent
    with closing(sqlite3.connect(root / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE runs SET artifact_uri = ? || run_uuid", [location])
    (run_id,) = record.run_ids.values()
    return harness.relvae("rerun", run_id, "--root", root, "--out", out, code=2).err


@pytest.mark.parametrize("missing", [["boto3"], ["boto3", "botocore", "botocore.exceptions"]], ids="+".join)
def test_artifacts_in_s3_without_boto3_name_the_package(record, tmp_path, monkeypatch, missing):
    for module in missing:
        monkeypatch.setitem(sys.modules, module, None)
    assert error_of_rerun(record, "s3://bucket/", tmp_path / "out").endswith("pip install boto3\n")
    with pytest.raises(RunError, match=r"pip install boto3$"):
        Mirror(record, store_uri(record.folder.parent, None)).catch_up(ended=True)


def test_artifacts_in_googles_store_name_its_package_and_not_its_module(record, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud", None)
    assert "pip install google-cloud-storage" in error_of_rerun(record, "gs://bucket/", tmp_path / "out")


@pytest.mark.parametrize("use", [check_version, open_store])
def test_a_missing_database_driver_names_a_package_that_needs_no_compiler(monkeypatch, use):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    with pytest.raises(InputError, match="pip install psycopg2-binary"):
        use(f"postgresql+psycopg2://127.0.0.1:{harness.free_port()}/mlflow")


@pytest.mark.cluster
@pytest.mark.parametrize(("has_keys", "cause"), [(False, "Unable to locate credentials"), (True, "Access Denied")])
def test_missing_or_wrong_credentials_for_s3_are_named(record, tmp_path, monkeypatch, has_keys, cause):
    boto3 = pytest.importorskip("boto3", reason="needs the `cluster` extra")
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)  # It remembers credentials.
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    if has_keys:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with answering((403, DENIED)) as endpoint:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", endpoint)
        message = error_of_rerun(record, "s3://bucket/", tmp_path / "out")
    assert cause in message
    assert "AWS_ACCESS_KEY_ID" in message


def test_a_large_model_gets_time_to_be_uploaded(tmp_path, monkeypatch):
    from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT as timeout

    monkeypatch.setenv(timeout.name, "20")
    with (tmp_path / "backbone.pickle").open("wb") as file:
        file.truncate(300_000_000)
    with waiting_for_upload(tmp_path):
        assert timeout.get() == 320
    assert timeout.get() == 20
