import os
from contextlib import closing

import pytest
from filelock import FileLock

from tests import harness

SPEC = {
    "base": {"evaluations": ["transductive", "inductive"], "learning_rate": 3e-3},
    "cells": {"context": [[], ["Eq", "Gr", "Su"]]},
    "search": harness.BETA | {"lambda": {"low": 5, "high": 100, "log": True}, "latent_size": {"choices": [4, 10]}},
    "trials": 6,
    "confirm_seeds": 2,
    "keep_best": 1,
}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One real sweep, shared by all test processes. Tests that change it work on a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"), closing(harness.Sweep(folder, **SPEC)) as sweep:
        if not sweep.root.exists():
            sweep.run()
    return sweep
