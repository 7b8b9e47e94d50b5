import logging
import os
import shutil
import sys
from contextlib import closing

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings

from relvae.config import RunConfig
from relvae.ingest.loading import load_dataset
from tests import harness

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
harness.isolate()
torch.set_num_threads(1)
logging.getLogger("optuna").setLevel(logging.WARNING)


@pytest.fixture(autouse=True)
def forget_the_users_code(tmp_path_factory):
    """What one test includes must not take a module's name from a later test."""
    path = list(sys.path)
    modules = set(sys.modules)
    temporary = str(tmp_path_factory.getbasetemp())
    yield
    folders = tuple(entry for entry in set(sys.path) - set(path) if entry.startswith(temporary))
    sys.path[:] = [entry for entry in sys.path if entry not in folders]
    if not folders:
        return
    for name in sys.modules.keys() - modules:
        attributes = getattr(sys.modules[name], "__dict__", {})  # Asking a lazy module for its file would import it.
        if str(attributes.get("__file__")).startswith(folders):
            del sys.modules[name]


@pytest.fixture(scope="session")
def digits():
    return load_dataset(RunConfig())


@pytest.fixture(scope="session")
def mnist():
    if not os.environ.get("RELVAE_DATA"):
        pytest.skip("needs MNIST: set RELVAE_DATA to its folder")
    return load_dataset(RunConfig(dataset="mnist"))


@pytest.fixture
def new_sweep(tmp_path):
    made = []

    def make(**spec):
        made.append(harness.Sweep(tmp_path, **spec))
        return made[-1]

    yield make
    for sweep in made:
        sweep.close()


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One real sweep, shared by all test processes. Tests that change it work on a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"), closing(harness.Sweep(folder, **harness.FINISHED)) as sweep:
        if not sweep.root.exists():
            sweep.run(program=[*harness.watched_offline(folder), *harness.RELVAE])
    return sweep


@pytest.fixture
def moved(finished, new_sweep):
    """A copy of the shared sweep, in a root with an awkward name."""
    sweep = new_sweep(**harness.FINISHED)
    sweep.root = shutil.copytree(finished.root, sweep.root.with_name("données 100% moved"))
    return sweep
