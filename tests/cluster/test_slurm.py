"""The example of the manual, under a Slurm of one machine."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests import harness
from tests.harness import free_port, serving

pytestmark = [pytest.mark.cluster, pytest.mark.chaos]
SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
MpiDefault=none
NodeName={host} NodeAddr=127.0.0.1 CPUs=1 RealMemory=4096
PartitionName=all Nodes={host} Default=YES
"""
SLOW = """
import time
from relvae.models.decoders import DynamicComparator

class Slow(DynamicComparator):
    def forward(self, *codes):
        time.sleep(0.1)  # So that the trial outlasts the time limit on any machine.
        return super().forward(*codes)
"""


@pytest.fixture
def slurm(tmp_path):
    """The environment in which Slurm's commands reach it."""
    if not (shutil.which("slurmctld") and shutil.which("munged")):
        pytest.skip("needs Slurm and munge")
    try:
        socket.getaddrinfo("127.0.0.1", None, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    except socket.gaierror:
        pytest.skip("Slurm resolves nothing if 127.0.0.1 is the only address: ip address add 127.0.0.2/8 dev lo")
    with tempfile.TemporaryDirectory() as short:
        folder = Path(short)
        host = socket.gethostname().partition(".")[0]
        text = SETTINGS.format(folder=folder, host=host, user=getpass.getuser(), ports=[free_port(), free_port()])
        (folder / "slurm.conf").write_text(text)
        (folder / "key").write_bytes(secrets.token_bytes(64))
        env = {"SLURM_CONF": str(folder / "slurm.conf")}
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        munge = ["munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items())]

        def says(word, *command):
            return lambda: word in subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout

        with (
            serving(munge, tmp_path / "munge.log", (folder / "munge").exists),
            serving(["slurmctld", "-D"], tmp_path / "slurmctld.log", says("UP", "scontrol", "ping"), env=env),
            serving(["slurmd", "-D"], tmp_path / "slurmd.log", says("idle", "sinfo"), env=env),
        ):
            try:
                yield env
            finally:
                subprocess.run(["scancel", "--me"], env=os.environ | env)


def test_the_example_stops_at_its_time_limit_and_finishes_when_submitted_again(ray_home, slurm, new_sweep, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "slow.py").write_text(SLOW)
    sweep = new_sweep(base={"steps": 2000, "decoder": "slow:Slow", "compile": "eager"}, trials=1, resources={})

    def submit(minutes, code):
        size = ["--nodes=1", "--cpus-per-task=1", "--gpus-per-node=0", f"--time={minutes}", "--signal=B:TERM@30"]
        size.append("--mem=4G")
        script = harness.REPOSITORY / "docs/examples/sweep.sbatch"
        output = tmp_path / f"{minutes}.out"
        command = ["sbatch", "--wait", f"--output={output}", *size, script, sweep.file, "--include", "slow.py"]
        job = harness.Process(command, tmp_path / "sbatch.log", slurm)
        assert job.wait(60 * minutes + 120) == code, job.output + output.read_text()
        return output.read_text()

    assert "Interrupted, and saved." in submit(3, code=143)
    (trial,) = sweep.trials()
    assert trial.state == "interrupted"
    assert trial.step
    assert (sweep.folder / "trials/all/0/checkpoint.pt").exists()
    assert "1 go on" in submit(30, code=0)
    sweep.audit()
    assert [trial.state for trial in sweep.trials()] == ["finished"]
