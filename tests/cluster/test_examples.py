"""The manual's job files, as far as they can be tried without Slurm or Kubernetes."""

import os
import re
import subprocess

import yaml

from tests.harness import REPOSITORY

EXAMPLES = REPOSITORY / "docs/examples"


def test_the_slurm_job_gives_ray_only_the_memory_that_it_asked_for(tmp_path):
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)
    (programs / "activate").write_text(f"PATH={programs}:$PATH")
    for name in ("ray", "relvae", "python", "openssl"):
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@"')
        (programs / name).chmod(0o755)
    script = EXAMPLES / "sweep.sbatch"
    (gigabytes,) = map(int, re.findall(r"#SBATCH --mem=(\d+)G", script.read_text()))
    slurm = {"SLURM_CPUS_PER_TASK": "8", "SLURM_JOB_NUM_NODES": "1", "SLURM_MEM_PER_NODE": str(gigabytes << 10)}
    calls = subprocess.check_output(["bash", script], cwd=tmp_path, env=os.environ | slurm, text=True)
    trials, store = map(int, re.findall(r"--(?:object-store-)?memory (\d+)", calls))
    assert 0.9 < (trials + store) / (gigabytes << 30) <= 1
    assert "relvae sweep paper-gpu" in calls


def test_the_kubernetes_job_ends_can_write_its_root_and_states_its_device():
    job = yaml.safe_load((EXAMPLES / "rayjob.yaml").read_text())["spec"]
    head = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    assert job["activeDeadlineSeconds"]
    assert head["securityContext"]["fsGroup"]
    assert "--device cuda" in job["entrypoint"]
