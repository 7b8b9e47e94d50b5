import re
import subprocess
import sys

import search_spaces
from relvae.config import RunConfig
from sweeps.spec.spec import Spec
from tests.harness import REPOSITORY, relvae


def importers(package, modules):
    pattern = re.compile(rf"^\s*(from|import) ({modules})\b", re.MULTILINE)
    files = (REPOSITORY / package).rglob("*.py")
    return {str(path.parent.relative_to(REPOSITORY)) for path in files if pattern.search(path.read_text())}


def test_the_science_imports_no_orchestration():
    assert importers("relvae", "torch")
    assert not importers("relvae", "ray|optuna|mlflow|sweeps")


def test_only_tracking_imports_mlflow():
    assert importers("sweeps", "mlflow") == {"sweeps/tracking"}


def test_help_lists_the_presets_without_importing_a_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|ray|mlflow|optuna|numpy)$", done.stderr, re.MULTILINE)
    assert all(name in done.stdout for name in search_spaces.presets())


def test_the_manual_names_every_field_and_option():
    reference = (REPOSITORY / "docs/spec.md").read_text()
    assert [name for name in (*RunConfig.names(), *Spec.names()) if f"`{name}`" not in reference] == []
    manual = (REPOSITORY / "docs/commands.md").read_text()
    for command in ("sweep", "trials", "best", "report", "ui", "rerun", "train", "evaluate", "encode"):
        options = set(re.findall(r"--[a-z-]+", relvae(command, "--help").out)) - {"--help"}
        assert f"relvae {command}" in manual and [option for option in options if option not in manual] == []
