"""The stores that hold runs' files, such as S3, and what to do when one cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from relvae.errors import InputError

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

# By a URI's scheme. The first module that MLflow misses, such as botocore, is seldom all that it needs.
PACKAGES = {
    "s3": "boto3",
    "r2": "boto3",
    "b2": "boto3",
    "gs": "google-cloud-storage",
    "wasbs": "azure-storage-blob azure-identity",
    "abfss": "azure-storage-file-datalake azure-identity",
    "sftp": "pysftp",
}
DENIED = ("PERMISSION_DENIED", "UNAUTHENTICATED")


class UnusableStore(InputError):
    """The store of a run's files needs a package or credentials that are not there."""


@contextmanager
def repository(artifact_uri: str, tracking_uri: str) -> Iterator["ArtifactRepository"]:
    """A run's files. While they are in use, an error that the user can mend says how."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    scheme = urlsplit(artifact_uri).scheme
    try:
        yield get_artifact_repository(artifact_uri, tracking_uri)
    except ImportError as error:
        if scheme not in PACKAGES:
            raise
        raise UnusableStore(
            f"the runs' files are in a {scheme}:// store, whose client is missing. Run: pip install {PACKAGES[scheme]}"
        ) from error
    except Exception as error:
        if PACKAGES.get(scheme) != "boto3" or not _is_from_s3(error):
            raise
        raise UnusableStore(
            f"the runs' files in S3 cannot be reached ({error}). Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE. Name an S3 server of your own in MLFLOW_S3_ENDPOINT_URL."
        ) from error


def _is_from_s3(error: Exception) -> bool:
    """Whether S3's client raised it, or MLflow passed on S3's refusal. The client may not be there to import."""
    package = type(error).__module__.partition(".")[0]
    return package in ("boto3", "botocore") or getattr(error, "error_code", None) in DENIED
