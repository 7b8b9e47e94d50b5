"""The Ray that a sweep starts on this machine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import harness

LITTERING = """
import threading, time
from sweeps.cluster import connection
import ray

def litter(references):
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        _ = [[] for _ in range(2000)]  # Enough to start a collection.
        time.sleep(0.001)

with connection.connected(None, [], None):
    threading.Thread(target=litter, args=[[ray.put(n) for n in range(3000)]], daemon=True).start()
    time.sleep(0.1)
print("survived")
"""


def test_garbage_that_another_thread_collects_does_not_end_the_driver_as_ray_shuts_down(tmp_path):
    assert "survived" in harness.Process([sys.executable, "-c", LITTERING], tmp_path / "log", {}).ends_with(0)


def test_a_local_sweep_contacts_nothing_outside_and_listens_on_loopback_alone(new_sweep, tmp_path):
    """With an empty home and none of the variables that tell Ray or MLflow to keep quiet."""
    confined = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace of its own")
    (home := tmp_path / "home").mkdir()
    paths = [f"{name}={os.environ[name]}" for name in ("PATH", "PYTHONPATH") if name in os.environ]
    bare = ["env", "-i", f"HOME={home}", *paths]
    watched = [sys.executable, Path(__file__).with_name("offline.py")]
    sweep = new_sweep(trials=1, confirm_seeds=0)
    command = [*confined, *bare, *watched, *harness.RELVAE, "sweep", sweep.file, "--root", sweep.root]
    output = harness.Process(command, tmp_path / "log").ends_with(0)
    assert json.loads(output.splitlines()[-1]) == {"code": 0, "attempts": 0, "listeners": []}, output
