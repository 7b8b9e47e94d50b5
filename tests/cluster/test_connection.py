"""The Ray that a sweep starts on this machine."""

import json
import os
import sys
from contextlib import closing

import pytest

from tests import harness

LITTERING = """
import threading, time
from sweeps.cluster import connection, slots
import ray

def litter(references):
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        _ = [[] for _ in range(2000)]  # Enough to start a collection.
        time.sleep(0.001)

with connection.connected(None, [], None):
    print("cores:", [node.cpu for node in slots.nodes()])
    threading.Thread(target=litter, args=[[ray.put(n) for n in range(3000)]], daemon=True).start()
    time.sleep(0.1)
print("survived")
"""


@pytest.fixture(scope="module")
def littered(tmp_path_factory):
    """The output of a script that starts Ray on one allowed core, with a TMPDIR that is too long for a socket."""
    folder = tmp_path_factory.mktemp("long" * 7) / ("long" * 20)
    folder.mkdir()
    core = min(os.sched_getaffinity(0))
    script = harness.Process(
        [sys.executable, "-c", LITTERING],
        folder / "log",
        {"TMPDIR": str(folder)},
        preexec_fn=lambda: os.sched_setaffinity(0, [core]),
    )
    with closing(script):
        return script.ends_with(0)


@pytest.mark.xdist_group("littered")
def test_garbage_that_another_thread_collects_does_not_end_the_driver_as_ray_shuts_down(littered):
    assert "survived" in littered


@pytest.mark.xdist_group("littered")
def test_ray_starts_under_any_tmpdir_and_counts_only_the_allowed_cores(littered):
    assert "cores: [1.0]" in littered


def test_a_local_sweep_contacts_nothing_outside_and_listens_on_loopback_alone(finished):
    if not finished.file.with_name("home").exists():
        pytest.skip("needs a network namespace of its own")
    assert json.loads(finished.file.with_name("network.json").read_text()) == {"attempts": 0, "listeners": []}
