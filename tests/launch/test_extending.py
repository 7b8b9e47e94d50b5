"""The examples of docs/extending.md, as they stand there."""

import re

import numpy as np
import pytest

from tests import harness

EXAMPLES = re.findall(r"```\w+\n# (\S+)\n(.*?)```", (harness.REPOSITORY / "docs/extending.md").read_text(), re.DOTALL)


def test_the_manuals_examples_go_through_sweep_rerun_and_encode(new_sweep, tmp_path):
    sweep = new_sweep(name="dials")
    for name, text in EXAMPLES:
        (tmp_path / name).write_text(text)
    own = [word for name, _ in EXAMPLES if name.endswith(".py") for word in ("--include", tmp_path / name)]
    assert len(own) == 10
    smaller = {f"base.{key}": value for key, value in harness.QUICK.items()} | {"trials": 1, "resources.cpu": 2}
    sweep.run(*own, "--device", "cpu", *harness.settings(**smaller))
    sweep.audit()
    (winner,) = [winner for winner in sweep.listed("best") if winner["cell"] == "gaps:Gaps"]
    assert "--include dials.py" in sweep.command("rerun", winner["run_id"], "--out", tmp_path / "out", code=2).err
    sweep.reproduces(winner["run_id"], *own)
    np.save(tmp_path / "new.npy", np.random.default_rng(0).random((3, 16, 16)))
    folder = tmp_path / f"rerun-{winner['run_id']}"
    harness.relvae("encode", folder, tmp_path / "new.npy", "--out", tmp_path / "z.npy", "--replica", 1, *own)
    assert np.load(tmp_path / "z.npy").shape == (3, 10)


FAULTY = """
from torch import nn

def always(a, b):
    return a >= 0

def scalar(a, b):
    return int(a) == int(b)

class Narrow(nn.Bilinear):
    def __init__(self, size, relations):
        super().__init__(size, size, 1)
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "faulty.py"
    path.write_text(FAULTY)
    return path


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("context=['faulty:always']", "both true and false pairs"),
        ("context=['faulty:scalar']", "two label tensors"),
        ("decoder=faulty:Narrow", "not [(7, 3)]"),
        ("decoder=faulty:Narow", "did you mean 'Narrow'"),
        ("architecture=faulty:Narrow", "must have encode"),
        ("dataset=faulty:always", "must return (images, labels)"),
    ],
)
def test_faulty_code_is_refused_before_training(faulty, tmp_path, setting, message):
    config = tmp_path / "run.yaml"
    config.write_text("steps: 10")
    assert (
        message
        in harness.relvae("train", config, "--out", tmp_path / "out", "--include", faulty, "--set", setting, code=2).err
    )
