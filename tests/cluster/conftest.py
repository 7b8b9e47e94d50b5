import os
import secrets
import tempfile
from unittest.mock import patch

import pytest

TOKEN = secrets.token_hex(32)  # One for all tests: Ray reads it once a process.


@pytest.fixture
def ray_home(tmp_path):
    """The settings that keep Ray's own processes on loopback. Socket paths need a short folder."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        settings = {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
        }
        with patch.dict(os.environ, settings):
            yield


@pytest.fixture
def cluster(ray_home):
    from ray.cluster_utils import Cluster

    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "num_gpus": 0, "include_dashboard": False})
    yield nodes
    nodes.shutdown()
