"""Each release's own code, taken from git history, and what it stores."""

import io
import json
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

from tests import harness

RELEASES = [
    "9e9b77b",
    "e5f54dc",
]

FINISHED = {
    "name": "finished",
    "base": {"evaluations": ["transductive", "latents"]},
    "cells": {"context": [[], ["Eq", "Gr", "Su"]]},
    "trials": 3,
    "confirm_seeds": 2,
    "resources": {"cpu": 2, "gpu": 0},
}
STOPPED = {"name": "stopped", "base": {"steps": 2500}, "trials": 1, "asha": None, "checkpoint_seconds": 0.2}
# Its products are too small for any kernel of ours, whose rounding may differ between releases.
RUN = harness.QUICK | {
    "steps": 1500,
    "batch_size": 32,
    "latent_levels": 4,
    "shift": 1,
    "context": ["Gr"],
    "replicas": 2,
}


class Release:
    def __init__(self, commit, folder):
        self.commit, self.folder = commit, folder
        self.env = {"PYTHONPATH": str(folder / "code")}

    def unpack(self):
        command = ["git", "archive", self.commit, "relvae", "sweeps", "search_spaces"]
        archive = subprocess.run(command, cwd=harness.REPOSITORY, capture_output=True)
        assert archive.returncode == 0, f"{self.commit} is not in this clone: run `git fetch --unshallow`."
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(self.folder / "code", filter="data")
        assert self.python("-c", "import relvae; print(relvae.__file__)").startswith(str(self.folder))

    def start(self, *arguments):
        return harness.Process([sys.executable, *arguments], self.folder / "last.log", self.env)

    def python(self, *arguments):
        return self.start(*arguments).ends_with(0)

    def store_sweeps(self):
        with closing(harness.Sweep(self.folder, **FINISHED)) as sweep:
            sweep.run(env=self.env)
        with closing(harness.Sweep(self.folder, **STOPPED)) as sweep:
            driver = sweep.start(env=self.env)
            driver.until((sweep.folder / "trials/all/0/checkpoint.pt").exists)
            driver.terminate()
            driver.ends_with(143)
        for name in ("finished", "stopped"):
            for command in ("trials", "best"):
                listing = self.python("-m", "sweeps", command, name, "--json")
                (self.folder / f"{name}-{command}.json").write_text(listing)

    def store_runs(self):
        (self.folder / "run.yaml").write_text(json.dumps(RUN))
        train = ["-m", "sweeps", "train", "run.yaml", "--device", "cpu", "--out"]
        with closing(self.start(*train, "cut")) as cut:
            cut.until((self.folder / "cut/checkpoint.pt").exists)
        assert not (self.folder / "cut/run.json").exists()
        self.python(*train, "whole")

    def listed(self, name, command):
        return json.loads((self.folder / f"{name}-{command}.json").read_text())


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    found = Release(request.param, tmp_path_factory.mktemp(f"release-{request.param}"))
    found.unpack()
    return found


@pytest.fixture(scope="session")
def stored_sweeps(release):
    release.store_sweeps()
    return release


@pytest.fixture(scope="session")
def stored_runs(release):
    release.store_runs()
    return release
