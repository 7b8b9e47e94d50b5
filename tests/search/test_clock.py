"""The time left, on a made-up worker whose runs take known times."""

import sys
import time

import pytest

from relvae import progress
from sweeps.display.live import Terminal
from sweeps.record.messages import Message, State, Update
from sweeps.search.clock import Clock
from tests.search.test_dispatch import dispatcher

SECONDS_A_STEP = 0.01


def readings(driver, monkeypatch):
    """After each run, the time and the clock's reading. The first run waits a minute for its worker."""
    clock, now, seen = Clock(driver.record), 60.0, []
    monkeypatch.setattr(time, "time", lambda: now)
    while job := driver.next_job("slot"):
        steps = job.config["steps"]
        now += steps * SECONDS_A_STEP
        rows = {steps: {driver.spec.objective.val: 0.9}}
        driver.on_message("slot", Message("node", Update(steps, rows, steps * SECONDS_A_STEP, State.FINISHED)))
        seen.append((now, *clock.reading()))
    return seen


def test_the_time_left_counts_the_final_and_long_confirmations_and_not_the_start(tmp_path, monkeypatch):
    driver = dispatcher(tmp_path, trials=3, finalists=2, confirm_seeds=2, confirm={"steps": 4000}, asha=None)
    seen = readings(driver, monkeypatch)
    end, whole = seen[-1][0], 2 * (7 * 400 + 2 * 4000) * SECONDS_A_STEP
    assert end == pytest.approx(60 + whole)
    for now, share, left in seen:
        assert now + left == pytest.approx(end) and share == pytest.approx((now - 60) / whole)


def test_a_log_gets_lines_while_a_long_run_goes_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # Another test may have imported it.

    def wait_for(words):
        for _ in range(6000):
            if words in "".join(capsys.readouterr()):
                return True
            time.sleep(0.01)
        return False

    with progress.Printed().counting("training", 12_000) as done:
        done(50)
        done(1500)
        assert wait_for("training: 1,500 of 12,000 after")
    driver = dispatcher(tmp_path)
    with Terminal().following(driver.record):
        driver.next_job("slot")
        driver.on_message("slot", Message("node", Update(40, seconds=1.0)))
        assert wait_for("Running: dc #0 at 10% [")
