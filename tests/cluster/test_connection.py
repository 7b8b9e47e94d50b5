import sys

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


PROCESSES = """
import psutil
from sweeps.cluster import connection

with connection.connected(None, [], None):
    print(*(child.cmdline() for child in psutil.Process().children(recursive=True)))
"""


def test_a_local_ray_has_no_api_server_which_would_ask_the_clouds_metadata_addresses(tmp_path):
    started = harness.Process([sys.executable, "-c", PROCESSES], tmp_path / "log", {}).ends_with(0)
    assert "gcs_server" in started and "dashboard/dashboard.py" not in started
