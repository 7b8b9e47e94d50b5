"""Several Ray nodes on loopback."""

import os
import secrets
import tempfile
import time
from contextlib import contextmanager
from unittest.mock import patch

TOKEN = secrets.token_hex(32)  # One for all tests: Ray reads it once a process.


@contextmanager
def ray_home(folder):
    """The settings that keep Ray's own processes on loopback. Socket paths need a short folder."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        settings = {
            "HOME": str(folder),
            "RAY_TMPDIR": short,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
        }
        with patch.dict(os.environ, settings):
            yield


@contextmanager
def head():
    """A cluster whose head runs no trials."""
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "num_gpus": 0, "include_dashboard": False})
    try:
        yield cluster
    finally:
        cluster.shutdown()


def add(cluster, env=None, **resources):
    with patch.dict(os.environ, env or {}):
        return cluster.add_node(object_store_memory=100 << 20, **{"num_cpus": 1, "num_gpus": 0} | resources)


def drain(cluster, node, seconds):
    """As a cloud's notice of pre-emption does."""
    from ray._raylet import GcsClient
    from ray.core.generated.autoscaler_pb2 import DrainNodeReason

    reason = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
    deadline = int(1000 * (time.time() + seconds))
    accepted, _ = GcsClient(address=cluster.address).drain_node(node.node_id, reason, "pre-empted", deadline)
    assert accepted
