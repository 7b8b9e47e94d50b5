"""A run replaces no file of the user's, and runs no code that a stored folder has brought along."""

import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import typer

import relvae
from relvae import extensions, memory
from relvae.config import RunConfig
from relvae.errors import InputError
from relvae.runs import local
from sweeps.cli import commands
from tests import harness
from tests.runs.test_training import CPU, Impatient

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
TINY = {"steps": 2, "compile": "eager", "evaluations": []}
DECODER = """
import pathlib, torch
pathlib.Path("it-ran").touch()

class Spans(torch.nn.Linear):
    def forward(self, a, b):
        return super().forward(a - b)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    relvae.train(TINY, out=out)
    return out


@pytest.mark.parametrize("name", ["splits.csv", "metrics.json", "figures/latents.png", "checkpoint.pt", "notes.txt"])
def test_train_writes_into_no_folder_of_the_users(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("theirs")
    with pytest.raises(relvae.InputError, match="--out"):
        relvae.train(TINY, out=tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["theirs"]


def test_a_file_put_beside_an_unfinished_run_is_not_replaced(digits, tmp_path):
    checked = local.Checked(RunConfig.parse(TINY | {"steps": 60}), digits, {})
    with pytest.raises(KeyboardInterrupt):
        local.train(checked, tmp_path, CPU, Impatient())
    (tmp_path / "metrics.json").write_text("theirs")
    with pytest.raises(relvae.InputError, match=r"metrics\.json"):
        local.train(checked, tmp_path, CPU)


@pytest.mark.parametrize("name", ["meta.csv", "codes.npy", "codes.npz"])
def test_encode_replaces_only_what_it_wrote_and_nobody_edited(folder, digits, tmp_path, name):
    images = tmp_path / "images.npy"
    np.save(images, digits.splits["val"].images[:3])
    for _ in range(2):
        harness.relvae("encode", folder, images, "--out", tmp_path / name)
    edited = (tmp_path / name).read_bytes() + b"a note"
    (tmp_path / name).write_bytes(edited)
    assert "not replaced" in harness.relvae("encode", folder, images, "--out", tmp_path / name, code=2).err
    assert (tmp_path / name).read_bytes() == edited


def commands_that_write_a_file():
    for name, command in typer.main.get_command(commands.app).commands.items():
        if any("--out" in option.opts and option.metavar != "DIR" for option in command.params):
            yield name


@pytest.mark.parametrize("command", list(commands_that_write_a_file()))
def test_no_command_replaces_a_file_of_the_users(folder, digits, tmp_path, command):
    images = tmp_path / "images.npy"
    np.save(images, digits.splits["val"].images[:3])
    arguments = [folder, images] if command in ("encode", "predict") else [folder]
    names = ["keep.onnx", "keep.pt2"] if command == "export" else ["keep.csv"]
    for name in names:
        (tmp_path / name).write_text("theirs")
        refusal = "answers cannot be added to it" if command == "label" else "not replaced"
        assert refusal in harness.relvae(command, *arguments, "--out", tmp_path / name, code=2).err
        assert (tmp_path / name).read_text() == "theirs"


def test_a_file_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    (tmp_path / "notes").write_text("theirs")
    refusal = harness.relvae("predict", "no-model", "no-images", "--out", tmp_path / "notes/grades.csv", code=2)
    assert "not a writable folder" in refusal.err


@pytest.mark.parametrize(("module", "working_folder"), [("spans", "theirs"), ("theirs.spans", ".")])
def test_code_inside_a_run_folder_runs_only_once_it_is_included(tmp_path, monkeypatch, module, working_folder):
    def forget():
        for name in ("spans", "theirs", "theirs.spans"):
            sys.modules.pop(name, None)
        extensions._included.clear()

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spans.py").write_text(DECODER)
    relvae.train(TINY | {"decoder": "spans:Spans"}, out="theirs", include=["spans.py"])
    theirs = tmp_path / "theirs"
    shutil.move("spans.py", theirs)
    (theirs / "config.yaml").write_text((theirs / "config.yaml").read_text().replace("spans:", f"{module}:"))
    Path("it-ran").unlink()
    forget()
    monkeypatch.chdir(working_folder)
    sys.path.insert(0, str(Path.cwd()))
    for use in (relvae.load, relvae.train, lambda path: local.evaluate(path, [], {}, CPU)):
        with pytest.raises(relvae.InputError, match=r"lies inside it.*--include .*spans\.py"):
            use(theirs)
    assert not Path("it-ran").exists()
    relvae.load(theirs, include=[theirs / "spans.py"])
    forget()
    assert relvae.load(theirs).relations
    assert Path("it-ran").exists()
    forget()


def test_an_edit_to_a_module_that_the_users_code_imports_changes_its_hashes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "outer.py").write_text(
        "import numpy\nfrom inner import VALUE\ndef score(*_):\n    return {'mine': VALUE}"
    )
    for value in (1, 20):
        (tmp_path / "inner.py").write_text(f"VALUE = {value}")
        assert relvae.train(TINY | {"evaluations": ["outer:score"]}).metrics["val/mine"] == value
    assert list(extensions.own_modules(["outer:score"])) == ["inner", "outer"]


def test_a_limit_on_addresses_that_only_the_data_fits_is_refused_before_training(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    relvae.train({"steps": 1, "compile": "eager", "evaluations": []})  # All that loading needs is now imported.
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, limits[1]))
    try:
        with pytest.raises(InputError, match="`ulimit -v` leaves"):
            relvae.train({"steps": 1}, out=tmp_path / "run")
        with pytest.raises(RuntimeError) as of_torch:
            torch.empty(10**10)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert not (tmp_path / "run").exists()
    assert memory.is_exhausted(of_torch.value)
    assert not memory.is_exhausted(RuntimeError("shapes differ"))
