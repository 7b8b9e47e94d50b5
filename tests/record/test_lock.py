"""Another host's driver, whose file lock this host cannot see."""

import subprocess
import sys
import time

import pytest

from relvae.errors import Notice, RunError
from sweeps.record import lock
from sweeps.record.journal import driving
from tests import harness
from tests.search.test_dispatch import dispatcher, play

ELSEWHERE = """
import pathlib, sys, time
from sweeps.record import lock
lock.HOST, lock.LOCK, lock.BEAT_SECONDS = "elsewhere", "its-own.lock", 0.1
with lock.held(pathlib.Path(sys.argv[1])):
    time.sleep(600)
"""


def test_it_is_known_by_its_heartbeat_until_it_is_killed(tmp_path, monkeypatch):
    other = subprocess.Popen([sys.executable, "-c", ELSEWHERE, tmp_path], cwd=harness.REPOSITORY)
    try:
        harness.wait_for((tmp_path / lock.HEARTBEAT).exists)
        assert lock.has_driver(tmp_path)
        with pytest.warns(Notice), pytest.raises(lock.Busy, match="another driver on elsewhere"), driving(tmp_path):
            pass
    finally:
        other.kill()
        other.wait()
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.5)
    with pytest.warns(Notice, match="to see if it still lives"), driving(tmp_path):
        assert "elsewhere" not in (tmp_path / lock.HEARTBEAT).read_text()
    assert not lock.has_driver(tmp_path)


def test_a_driver_that_was_replaced_writes_no_more(tmp_path):
    driver = dispatcher(tmp_path)
    (tmp_path / lock.HEARTBEAT).write_text(f"elsewhere {time.time()}")
    with pytest.raises(RunError, match="elsewhere has taken over"):
        play(driver)
    assert not (tmp_path / "optuna.log").exists()


def test_a_driver_whose_laptop_changes_its_name_is_still_itself(tmp_path, monkeypatch):
    with driving(tmp_path):
        monkeypatch.setattr("socket.gethostname", lambda: "on-another-network")
        lock.check_not_replaced(tmp_path)
    assert not lock.has_driver(tmp_path)
