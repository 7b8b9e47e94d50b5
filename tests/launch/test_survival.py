import ipaddress
import os
import shlex
import signal
import socket
from contextlib import suppress

import psutil

from tests import harness

LONG = {"base": {"steps": 2500}, "trials": 1, "checkpoint_seconds": 0.2}


def step(sweep):
    return max((trial.step for trial in sweep.trials()), default=0)


def test_ctrl_c_and_sigterm_save_and_the_trial_ends_as_if_never_stopped(new_sweep):
    sweep, reached = new_sweep(**LONG | {"checkpoint_seconds": 1}), []
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)):
        before, driver = step(sweep), sweep.start()
        driver.until(lambda before=before: step(sweep) > before)
        send(driver.pid, number)
        output = driver.ends_with(128 + number)
        assert output.strip().endswith(shlex.join(["relvae", *driver.args[3:]])) and "Traceback" not in output
        assert harness.wait_for(lambda driver=driver: not driver.family(), 10)
        assert [trial["state"] for trial in sweep.listed()] == ["interrupted"]
        assert {run.info.status for run in sweep.runs()} == {"KILLED"}
        assert (sweep.folder / "trials/all/0/checkpoint.pt").exists()
        reached.append(sweep.listed()[0]["run_id"])
    sweep.command("report", "demo")
    assert "unfinished" in (sweep.folder / "report.html").read_text()
    assert "1 go on" in sweep.run()
    sweep.audit()
    assert reached == [sweep.listed()[0]["run_id"]] * 2
    sweep.reproduces(reached[0])


def addresses(driver):
    ends = set()
    for process in driver.family():
        with suppress(psutil.Error):
            ends |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in ends}


def test_a_killed_worker_a_second_driver_and_a_failed_checkpoint_cost_nothing(new_sweep):
    sweep = new_sweep(**LONG)
    driver, checkpoint = sweep.start(), sweep.folder / "trials/all/0/checkpoint.pt"
    driver.until(checkpoint.exists)
    (worker,) = [process for process in driver.family() if process.name().startswith("ray::Re")]
    worker.suspend()
    assert addresses(driver) and all(address.is_loopback for address in addresses(driver))
    assert "another driver" in sweep.command("sweep", sweep.file, code=2).err
    assert [trial["state"] for trial in sweep.listed()] == ["running"]
    worker.kill()
    driver.until(lambda: "restarts from its checkpoint" in driver.output)

    before = step(sweep)
    driver.until(lambda: step(sweep) > before)
    while not checkpoint.is_dir():  # No file can be renamed over a folder, whoever the user is.
        with suppress(OSError):
            checkpoint.unlink()
            checkpoint.mkdir()
    assert "a checkpoint could not be written" in driver.ends_with(0)
    sweep.audit()
    sweep.reproduces(sweep.listed()[0]["run_id"])


def test_a_stalled_mlflow_server_stops_nothing_and_is_caught_up(new_sweep, tmp_path):
    sweep = new_sweep(base={"learning_rate": 3e-3}, search={"beta": [0.1, 0.2]}, trials=2, resources={"cpu": 2})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        arguments = ("--tracking-uri", f"http://127.0.0.1:{port}")
        output = sweep.run(*arguments, env={"MLFLOW_HTTP_REQUEST_TIMEOUT": "2"})
    assert "Training goes on" in output and "MLflow is behind" in output and "relvae rerun demo/" in output
    before = sweep.trials()
    with harness.mlflow_server(tmp_path, port, f"sqlite:///{tmp_path}/server.db") as uri:
        assert "MLflow is behind" not in sweep.run(*arguments)
        sweep.audit(uri)
    assert sweep.trials() == before
