"""One trial that meets every kind of interruption in turn, since each launch takes long."""

import ipaddress
import os
import shlex
import signal
from contextlib import suppress

import psutil

from tests import harness

CHECKPOINT = "trials/all/0/checkpoint.pt"


def step(sweep):
    return max((trial.step for trial in sweep.trials()), default=0)


def wait_for_progress(sweep, driver):
    before = step(sweep)
    driver.until(lambda: step(sweep) > before)


def addresses(driver):
    ends = set()
    for process in driver.family():
        with suppress(psutil.Error):
            ends |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in ends}


def meet_a_second_driver_and_a_killed_worker(sweep, driver):
    driver.until((sweep.folder / CHECKPOINT).exists)
    (worker,) = [process for process in driver.family() if process.name().startswith("ray::Re")]
    worker.suspend()
    assert addresses(driver)
    assert all(address.is_loopback for address in addresses(driver))
    assert "another driver" in sweep.command("sweep", sweep.file, code=2).err
    assert [trial["state"] for trial in sweep.listed()] == ["running"]
    worker.kill()
    driver.until(lambda: "restarts from its checkpoint" in driver.output)
    wait_for_progress(sweep, driver)


def fail_a_checkpoint(sweep, driver):
    checkpoint = sweep.folder / CHECKPOINT
    while not checkpoint.is_dir():  # No file can be renamed over a folder, whoever the user is.
        with suppress(OSError):
            checkpoint.unlink()
            checkpoint.mkdir()
    driver.until(lambda: "a checkpoint could not be written" in driver.output)
    checkpoint.rmdir()
    driver.until(checkpoint.is_file)


def resume_and_interrupt(sweep, send, number):
    """Returns the trial's run in MLflow."""
    driver = sweep.start()
    wait_for_progress(sweep, driver)
    send(driver.pid, number)
    output = driver.ends_with(128 + number)
    assert "1 go on" in output
    assert output.strip().endswith(shlex.join(["relvae", *driver.args[3:]]))
    assert "Traceback" not in output
    assert harness.wait_for(lambda: not driver.family(), 10)
    (trial,) = sweep.listed()
    assert trial["state"] == "interrupted"
    assert {run.info.status for run in sweep.runs()} == {"KILLED"}
    assert (sweep.folder / CHECKPOINT).exists()
    return trial["run_id"]


def test_after_a_killed_worker_kill_9_ctrl_c_and_sigterm_a_trial_ends_as_if_never_stopped(new_sweep):
    sweep = new_sweep(base={"steps": 5000}, trials=1, checkpoint_seconds=0.2)
    driver = sweep.start()
    meet_a_second_driver_and_a_killed_worker(sweep, driver)
    fail_a_checkpoint(sweep, driver)
    driver.kill()
    driver.ends_with(-signal.SIGKILL)
    assert [trial["state"] for trial in sweep.listed()] == ["interrupted"]

    run_id = resume_and_interrupt(sweep, os.killpg, signal.SIGINT)
    assert resume_and_interrupt(sweep, os.kill, signal.SIGTERM) == run_id
    sweep.command("report", "demo")
    assert "unfinished" in (sweep.folder / "report.html").read_text()

    assert "1 go on" in sweep.run_without_ray()
    sweep.audit()
    assert sweep.listed()[0]["run_id"] == run_id
    sweep.reproduces(run_id)
