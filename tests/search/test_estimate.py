"""The time left, on a made-up worker whose runs take known times."""

import sys
import time

import pytest

from relvae import progress
from sweeps.display.live import Terminal
from sweeps.record.messages import Message, State, Update
from sweeps.search.estimate import HANDOVER_SECONDS, Estimator, StepSeconds
from tests.search.test_dispatch import dispatcher

SECONDS_A_STEP = 0.01


LONG_CONFIRMATIONS = {"trials": 3, "finalists": 2, "confirm_seeds": 2, "confirm": {"steps": 4000}, "asha": None}
RUNS = 2 * (3 + 4 + 2)
WORK_SECONDS = 2 * (7 * 400 + 2 * 4000) * SECONDS_A_STEP
WHOLE_SECONDS = WORK_SECONDS + RUNS * HANDOVER_SECONDS


@pytest.mark.parametrize("timed", [None, StepSeconds(0.5, 0.5)], ids=["not timed", "timed far too slow"])
def test_the_time_left_counts_the_final_and_long_confirmations_at_the_workers_speed(tmp_path, timed):
    driver = dispatcher(tmp_path, **LONG_CONFIRMATIONS)
    estimator = Estimator(driver.record, lambda: 1, timed and {"dc": timed, "ntn": timed})
    assert estimator.can_tell() == bool(timed)
    worked = 0
    for ended in range(1, RUNS + 1):
        steps = driver.next_job("slot").config["steps"]
        rows = {steps: {driver.spec.objective.val: 0.9}}
        driver.on_message("slot", Message("node", Update(steps, rows, steps * SECONDS_A_STEP, State.FINISHED)))
        worked += steps * SECONDS_A_STEP
        assert worked + ended * HANDOVER_SECONDS + estimator.seconds_left() == pytest.approx(WHOLE_SECONDS)
        assert estimator.share_done() == pytest.approx(worked / WORK_SECONDS)
    assert driver.next_job("slot") is None


def test_before_any_run_the_drivers_timings_tell_and_more_slots_cannot_skip_a_stage(tmp_path):
    record = dispatcher(tmp_path, **LONG_CONFIRMATIONS).record
    timed = dict.fromkeys(["dc", "ntn"], StepSeconds(SECONDS_A_STEP, SECONDS_A_STEP))
    assert Estimator(record, lambda: 1, timed).seconds_left() == pytest.approx(WHOLE_SECONDS)
    one_of_each_stage = (400 + 400 + 4000) * SECONDS_A_STEP + 3 * HANDOVER_SECONDS
    assert Estimator(record, lambda: 10_000, timed).seconds_left() == pytest.approx(one_of_each_stage, rel=0.01)


def test_a_slow_cell_is_judged_by_its_own_run_before_that_has_finished(tmp_path):
    driver = dispatcher(tmp_path, slots=2, trials=1, asha=None, confirm_seeds=0)
    steps = driver.next_job("quick").config["steps"]
    driver.next_job("slow")
    finished = Update(steps, {steps: {driver.spec.objective.val: 0.9}}, 1.0, State.FINISHED)
    driver.on_message("quick", Message("node", finished))
    driver.on_message("slow", Message("node", Update(steps // 4, seconds=100.0)))
    assert Estimator(driver.record, lambda: 2).seconds_left() == pytest.approx(300 + HANDOVER_SECONDS)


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
    with Terminal().following(driver.record, Estimator(driver.record, lambda: 1)):
        driver.next_job("slot")
        driver.on_message("slot", Message("node", Update(40, seconds=1.0)))
        assert wait_for("Running: dc #0 at 10% [")
