"""The releases, their code from git history, and the archives of what they stored."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests import harness

HERE = Path(__file__).parent
RELEASES = ["9e9b77b", "e5f54dc", "8ef2d4f"]
MADE_IN = Path("/tmp/relvae-release")  # Each archive was made in a subfolder, which its configs name.

# The runs on a user's own data that each release stored.
RUNS = {
    "9e9b77b": ["folders"],
    "e5f54dc": ["folders"],  # It read tables with DuckDB, which is no longer installed.
    "8ef2d4f": ["table", "features", "backbone", "former"],
}
STOPPED = "study-inductive"  # The stopped sweep. It is a preset of all these releases, which relvae no longer has.


def inputs_of(run):
    """What a stored run was asked to encode, as a path in the archive."""
    return "data/features.npy" if run == "features" else "data/images.npy"


class Release:
    """A release's code and, in `stored`, a user's folder with their data and all that the release made of it."""

    def __init__(self, commit, folder):
        self.commit = commit
        self.folder = folder
        self.stored = folder / "stored"
        self.archive = HERE / "stored" / f"{commit}.tar.xz"
        self.env = {"PYTHONPATH": str(folder / "code")}

    @property
    def own_code(self):
        return self.stored / "tiny.py"

    @property
    def has_predictors(self):
        return RELEASES.index(self.commit) >= RELEASES.index("8ef2d4f")

    def unpack_code(self):
        command = ["git", "archive", self.commit, "relvae", "sweeps", "search_spaces"]
        archive = subprocess.run(command, cwd=harness.REPOSITORY, capture_output=True)
        assert archive.returncode == 0, f"{self.commit} is not in this clone: run `git fetch --unshallow`."
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(self.folder / "code", filter="data")
        assert self.python("-c", "import relvae; print(relvae.__file__)").startswith(str(self.folder))

    def unpack_stored(self):
        """Extract the archive. Its runs are told where their data now lies, and its sweeps are left as they were."""
        with tarfile.open(self.archive) as files:
            files.extractall(self.stored, filter="data")
        for run in RUNS[self.commit]:
            config = self.stored / "models" / run / "config.yaml"
            config.write_text(config.read_text().replace(str(MADE_IN / self.commit / "stored"), str(self.stored)))

    def start(self, *arguments, cwd=None):
        command = [sys.executable, *arguments]
        return harness.Process(command, self.folder / "last.log", self.env, cwd=cwd or self.folder)

    def python(self, *arguments, cwd=None):
        return self.start(*arguments, cwd=cwd).ends_with(0)

    def run(self, commands, cwd=None):
        """Run commands of this release. They share a process, since importing torch takes longer than they do."""
        words = [[str(word) for word in command] for command in commands]
        return self.python("-P", HERE / "commands.py", json.dumps(words), cwd=cwd)

    def expected(self, name):
        """The file that holds one of the release's own answers about what it had stored."""
        return self.stored / "expected" / name

    def listed(self, sweep, command):
        return json.loads(self.expected(f"{sweep}-{command}.json").read_text())

    def champion_folder(self):
        champion = self.listed("finished", "best")[0]
        return self.stored / "runs/finished/trials" / champion["cell"] / str(champion["trial"])

    def copy(self, name, target):
        """A copy of a stored folder, which a test may change."""
        return shutil.copytree(self.stored / name, target)
