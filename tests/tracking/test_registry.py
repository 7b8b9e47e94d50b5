"""A registered model, where relvae is not installed."""

import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import sweeps
from sweeps.record.journal import Record
from sweeps.record.roots import store_uri
from sweeps.tracking.mirror import Mirror

USER = """
import importlib.metadata, importlib.util, json, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
assert importlib.util.find_spec("relvae") is None
import mlflow.pyfunc, numpy
numpy.save("codes", mlflow.pyfunc.load_model(sys.argv[1]).predict(numpy.load("images.npy")))
owners = importlib.metadata.packages_distributions()
ours = [module for name, module in sys.modules.items() if name.split(".")[0] == "relvae"]
used = {getattr(v, "__module__", None) or getattr(v, "__name__", "") for m in ours for v in vars(m).values()}
print(json.dumps(sorted({owners[top][0] for name in used if (top := str(name).split(".")[0]) in owners})))
"""


def test_a_model_loads_from_what_it_ships_and_names_all_that_it_needs(finished, digits, tmp_path):
    source = unquote(urlsplit(finished.client().get_model_version_by_alias("demo", "champion").source).path)
    images = digits.splits["test"].images / np.float32(255)
    np.save(tmp_path / "images", images)
    done = subprocess.run([sys.executable, "-I", "-c", USER, source], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = sweeps.open("demo", root=finished.root).load().encode(images)
    np.testing.assert_allclose(np.load(tmp_path / "codes.npy"), expected, atol=1e-5)
    named = {Requirement(line).name for line in Path(source, "requirements.txt").read_text().splitlines()}
    brought = {Requirement(line).name for name in named for line in importlib.metadata.requires(name) or ()}
    needed = set(map(canonicalize_name, json.loads(done.stdout))) - {"relvae"}
    assert "relvae" not in named
    assert needed <= set(map(canonicalize_name, named | brought))


def test_descriptions_follow_a_moved_root_but_the_users_own_stay(moved):
    client = moved.client()
    first, second = (winner["run_id"] for winner in moved.listed("best"))
    client.set_tag(first, "mlflow.note.content", "For the paper.")
    Mirror(Record.read(moved.folder), store_uri(moved.root, None)).catch_up(ended=True)
    own, ours = (client.get_run(run_id).data.tags["mlflow.note.content"] for run_id in (first, second))
    assert own == "For the paper."
    assert f"--root '{moved.root}'" in ours
    moved.audit()
