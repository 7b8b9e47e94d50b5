"""A sweep as a Ray job, with MLflow on PostgreSQL and checkpoints on S3."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import harness
from tests.cluster import nodes
from tests.harness import answers, free_port, serving

pytestmark = pytest.mark.cluster
BIN = Path(sys.executable).parent


@pytest.fixture
def postgres(tmp_path):
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        pytest.skip("needs PostgreSQL")
    programs = Path(initdb).resolve().parent
    port = str(free_port())
    with tempfile.TemporaryDirectory() as data:
        user = {"user": pwd.getpwnam("nobody").pw_uid, "cwd": data} if os.geteuid() == 0 else {}  # It refuses root.
        os.chown(data, user.get("user", -1), -1)
        subprocess.run([initdb, "-U", "mlflow", "-A", "trust", "-N", data], check=True, capture_output=True, **user)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
        with serving(command, tmp_path / "postgres.log", lambda: not subprocess.call(probe), **user):
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


def s3_ports():
    parts = ("master", "volume", "filer", "s3")
    return {f"-{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}


@contextmanager
def s3_server(folder, ports):
    """A client, and the environment that reaches the server."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    boto3 = pytest.importorskip("boto3")
    url = f"http://127.0.0.1:{ports['-s3.port']}"
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += [
        "-s3",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
        "-volume.preStopSeconds=0",
    ]
    command += [f"{flag}={port}" for flag, port in ports.items()]
    with serving(command, folder / "log", lambda: answers(f"{url}/healthz"), env=keys) as server:
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, **{key.lower(): value for key, value in keys.items()}
        )
        yield client, keys | {"AWS_ENDPOINT_URL": url}
        server.kill()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """With the bucket `sweeps`."""
    with s3_server(tmp_path_factory.mktemp("s3"), s3_ports()) as (client, access):
        client.create_bucket(Bucket="sweeps")
        yield client, access


def test_a_submitted_job_reruns_from_the_tracking_uri_and_run_id_alone(ray_home, postgres, s3, new_sweep, tmp_path):
    client, access = s3
    sweep = new_sweep(trials=4, confirm_seeds=1, keep_best=1)
    upload = tmp_path / "upload"
    upload.mkdir()
    shutil.copy(sweep.file, upload)
    port = free_port()
    dashboard = f"http://127.0.0.1:{port}"
    head = [BIN / "ray", "start", "--head", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    head += [f"--dashboard-port={port}", f"--port={free_port()}", f"--ray-client-server-port={free_port()}"]
    head += [f"--dashboard-agent-listen-port={free_port()}", "--object-store-memory=200000000"]
    log = tmp_path / "head.log"
    with (
        harness.mlflow_server(tmp_path, free_port(), postgres) as uri,
        serving(head, log, lambda: "runtime started" in log.read_text(), env=access | {"PYTHONUNBUFFERED": "1"}),
    ):
        job = [
            BIN / "relvae",
            "sweep",
            "demo.yaml",
            "--root",
            sweep.root,
            "--tracking-uri",
            uri,
            "--storage",
            "s3://sweeps/team",
        ]
        submit = [BIN / "ray", "job", "submit", "--address", dashboard, "--working-dir", upload, "--", *job]
        output = harness.Process(submit, tmp_path / "job.log").ends_with(0)
        assert "1 slots" in output, output
        assert "warning:" not in output, output
        sweep.audit(uri)
        names = [Path(item["Key"]).name for item in client.list_objects_v2(Bucket="sweeps")["Contents"]]
        assert names.count("model.safetensors") == 2
        assert "checkpoint.pt" not in names

        (winner,) = sweep.listed("best")
        shutil.rmtree(sweep.root)
        laptop = tmp_path / "laptop"
        laptop.mkdir()
        command = [
            BIN / "relvae",
            "rerun",
            winner["run_id"],
            "--tracking-uri",
            uri,
            "--out",
            "again",
            "--device",
            "cpu",
        ]
        assert "Reproduced bit for bit" in harness.Process(command, laptop / "log").ends_with(0)
        assert json.loads((laptop / "again/metrics.json").read_text())["val/zero_shot_f1"] == winner["objective"]


@pytest.mark.chaos
def test_a_late_node_without_the_storage_is_left_out_and_a_databases_artifacts_go_in_the_root(
    cluster, s3, postgres, new_sweep, tmp_path
):
    _, access = s3
    sweep = new_sweep(trials=3, asha=None, base={"steps": 1500})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        sound = nodes.add(cluster, access)
        arguments = ("--storage", "s3://sweeps/other", "--tracking-uri", postgres)
        driver = sweep.start(*arguments, env=access | {"RAY_ADDRESS": cluster.address})
        driver.until(sweep.trials)
        late = nodes.add(cluster, access | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        output = driver.ends_with(0)
    assert f"{late.node_id[:8]}) cannot use the storage" in output
    assert sound.node_id[:8] not in output
    sweep.audit(postgres)
    assert [trial.state for trial in sweep.trials()] == ["finished"] * 3
    assert list(sweep.root.glob("mlartifacts/demo/*/artifacts/model"))
    assert not (tmp_path / "mlruns").exists()


@pytest.mark.chaos
def test_a_minute_without_s3_is_ridden_out(new_sweep, tmp_path_factory):
    s3_folder = tmp_path_factory.mktemp("s3")
    sweep = new_sweep(trials=3, asha=None, base={"steps": 1500})
    ports = s3_ports()
    with s3_server(s3_folder, ports) as (client, access):
        client.create_bucket(Bucket="sweeps")
        driver = sweep.start("--storage", "s3://sweeps/team", env=access)
        driver.until(lambda: any(trial.step for trial in sweep.trials()))
    time.sleep(60)
    driver.until(lambda: "Waiting for it to come back" in driver.output)  # A trial has ended, with nowhere to go.
    with s3_server(s3_folder, ports):
        driver.ends_with(0)
    sweep.audit()
    for trial in sweep.listed():
        sweep.reproduces(trial["run_id"])
