"""Runs relvae as a user does, and checks that a sweep's record, Optuna and MLflow agree."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import matplotlib
import optuna
import psutil
from optuna.storages.journal import JournalFileBackend, JournalStorage

from sweeps import cli
from sweeps.record.journal import Record
from sweeps.record.roots import store_uri
from sweeps.tracking.store import open_store

REPOSITORY = Path(__file__).parents[1]
RELVAE = [sys.executable, "-m", "sweeps"]
RELVAE_WITHOUT_RAY = [sys.executable, "-m", "tests.without_ray"]
QUICK = {"steps": 200, "baseline_steps": 30, "rows_steps": 30, "wren_steps": 10, "compile": "never"}
BETA = {"beta": {"low": 0.1, "high": 4, "log": True}}
FINISHED = {
    "base": {"evaluations": ["transductive", "inductive"], "learning_rate": 3e-3},
    "cells": {"context": [[], ["Eq", "Gr", "Su"]]},
    "search": BETA | {"lambda": {"low": 5, "high": 100, "log": True}, "latent_size": {"choices": [4, 10]}},
    "trials": 6,
    "confirm_seeds": 2,
    "keep_best": 1,
}


def isolate():
    """Nothing that a test starts may reach a developer's own cluster, store or bucket."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "MLFLOW_TRACKING")) or name in ("RAY_ADDRESS", "RELVAE_ROOT", "FORCE_COLOR"):
            del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1,localhost")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
    os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="relvae-state-")  # What this user wrote and included.
    os.environ["RELVAE_CACHE"] = tempfile.mkdtemp(prefix="relvae-cache-")
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112  Or the other test process starves a sweep's workers.
    # A shell starts its background jobs with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def relvae(*arguments, code=0):
    """A command that starts no Ray, in this process."""
    out = io.StringIO()
    err = io.StringIO()
    handler = signal.getsignal(signal.SIGTERM)
    argv = ["relvae", *map(str, arguments)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings():
        try:
            cli.main()
        except SystemExit as stop:
            outcome = Outcome(stop.code or 0, out.getvalue(), err.getvalue())
        finally:
            signal.signal(signal.SIGTERM, handler)
    assert outcome.code == code, outcome.out + outcome.err
    return outcome


def settings(**fields):
    return [word for key, value in fields.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while True:
        found = condition()
        if found:
            return found
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


class Process(subprocess.Popen):
    """The leader of a new session, by which all that it starts can be found, also after its death."""

    def __init__(self, command, log, env=None, **options):
        self.log = log
        with log.open("w") as file:
            options = {"stdout": file, "stderr": file, "cwd": log.parent} | options
            super().__init__(list(map(str, command)), env=os.environ | (env or {}), start_new_session=True, **options)

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, ProcessLookupError):
                if os.getsid(process.pid) == self.pid and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        return members

    def until(self, condition):
        def alive_and_true():
            assert self.poll() is None, self.output
            return condition()

        return wait_for(alive_and_true)

    def ends_with(self, code):
        assert self.wait(600) == code, self.output
        return self.output

    def close(self):
        if self.poll() is None:
            self.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.wait(30)
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.wait()


@contextmanager
def serving(command, log, ready, **options):
    process = Process(command, log, **options)
    try:
        process.until(ready)
        yield process
    finally:
        process.close()


@contextmanager
def mlflow_server(folder, port, store):
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", store, "--artifacts-destination", folder / "served"]
    uri = f"http://127.0.0.1:{port}"
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, folder / "mlflow.log", lambda: answers(f"{uri}/health"), env=env):
        yield uri


def watched_offline(folder):
    """What to put before a command so that it runs with no network, and `folder/network.json` tells what it tried.

    It gets an empty home, and none of the variables that tell Ray or MLflow to keep quiet. Where this user can make no
    network namespace, the command runs as it is.
    """
    confined = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"], capture_output=True).returncode:
        return []
    home = folder / "home"
    home.mkdir()
    kept = ("PATH", "PYTHONPATH", "OMP_NUM_THREADS", "RAY_worker_niceness")
    variables = [f"{name}={os.environ[name]}" for name in kept if name in os.environ]
    bare = ["env", "-i", f"HOME={home}", f"MPLCONFIGDIR={matplotlib.get_cachedir()}", *variables]
    return [*confined, *bare, sys.executable, REPOSITORY / "tests/cluster/offline.py", folder / "network.json"]


class Sweep:
    """A spec in a folder, with the root that it runs in and the drivers that have run it."""

    def __init__(self, folder, name="demo", base=None, **spec):
        self.name = name
        self.root = folder / "runs"
        self.file = folder / f"{name}.yaml"
        base = QUICK | {"evaluations": ["transductive"]} | (base or {})
        self.file.write_text(json.dumps({"base": base, "search": BETA, "resources": {"gpu": 0}} | spec))
        self.drivers = []

    @property
    def folder(self):
        return self.root / self.name

    def start(self, *arguments, program=RELVAE, **options):
        log = self.file.with_suffix(f".{len(self.drivers)}.log")
        self.drivers.append(Process([*program, "sweep", self.file, "--root", self.root, *arguments], log, **options))
        return self.drivers[-1]

    def run(self, *arguments, code=0, **options):
        return self.start(*arguments, **options).ends_with(code)

    def run_without_ray(self, *arguments, code=0):
        """`relvae sweep` in this process, which takes a fraction of the time. Returns its output."""
        from tests.without_ray import training_here

        with training_here():
            outcome = self.command("sweep", self.file, *arguments, code=code)
        return outcome.out + outcome.err

    def resume(self, *arguments, code=0, **options):
        log = self.file.with_suffix(f".{len(self.drivers)}.log")
        self.drivers.append(Process([*RELVAE, "resume", self.name, "--root", self.root, *arguments], log, **options))
        return self.drivers[-1].ends_with(code)

    def close(self):
        for driver in self.drivers:
            driver.close()

    def command(self, *arguments, code=0):
        return relvae(*arguments, "--root", self.root, code=code)

    def trials(self):
        return list(Record.read(self.folder).trials.values()) if (self.folder / "sweep.json").exists() else []

    def listed(self, command="trials"):
        return json.loads(self.command(command, self.name, "--json").out)

    def client(self, uri=None):
        return open_store(uri or store_uri(self.root, None))

    def runs(self, query="", uri=None):
        client = self.client(uri)
        return client.search_runs([client.get_experiment_by_name(self.name).experiment_id], query)

    def reproduces(self, run_id, *arguments):
        out = self.file.parent / f"rerun-{run_id}"
        output = self.command("rerun", run_id, "--out", out, "--device", "cpu", *arguments).out
        assert "Reproduced bit for bit" in output, output

    def audit(self, uri=None):
        """Exactly the trials asked for, each told to Optuna, with one MLflow run and one value a step."""
        record = Record.read(self.folder)
        client = self.client(uri)
        spec = record.manifest.spec
        runs = {run.info.run_id: run for run in self.runs(uri=uri)}
        assert not [run.info.run_name for run in runs.values() if run.info.status == "RUNNING"]
        kinds = Counter(run.data.tags["kind"] for run in runs.values())
        assert (kinds["sweep"], kinds["cell"]) == (1, len(record.manifest.cells))
        assert kinds["trial"] + kinds["final"] + kinds["confirmation"] == len(record.trials)
        storage = JournalStorage(JournalFileBackend(str(self.folder / "optuna.log")))
        told = {"finished": "COMPLETE", "pruned": "PRUNED", "unfit": "FAIL", "diverged": "FAIL", "failed": "FAIL"}
        for cell in record.manifest.cells:
            assert record.spent(cell) == record.budget(cell)
            states = [frozen.state.name for frozen in optuna.load_study(study_name=cell.name, storage=storage).trials]
            assert states == [told[trial.state] for trial in record.of(cell)]
        for key, trial in record.trials.items():
            run = runs[record.run_ids[key]]
            assert trial.settled
            assert run.data.tags["state"] == trial.state
            for metric in ("train/loss", spec.objective.val):
                logged = sorted(
                    (point.step, point.value) for point in client.get_metric_history(run.info.run_id, metric)
                )
                assert logged == sorted(trial.curve(metric).items())
        assert not [path for path in self.folder.rglob("checkpoint.pt*") if path.is_file()]
