"""Each release's code, what it stored, and what it trains on this machine."""

import json

import pytest

from relvae import extensions
from tests.releases import datasets
from tests.releases.history import RELEASES, RUNS, Release

# Its products are too small for any kernel of ours, whose rounding may differ between releases.
BUILT_IN = {
    "steps": 60,
    "batch_size": 32,
    "latent_levels": 4,
    "shift": 1,
    "context": ["Gr"],
    "replicas": 2,
    "baseline_steps": 30,
    "rows_steps": 8,
    "evaluations": ["transductive", "inductive", "latents"],
    "compile": "never",
}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    release = Release(request.param, tmp_path_factory.mktemp(f"release-{request.param}"))
    release.unpack_code()
    release.unpack_stored()
    return release


@pytest.fixture
def with_own_code(release):
    extensions.include([release.own_code])


@pytest.fixture(scope="session")
def trained_then(release):
    """A folder of runs that the release's own code has just trained.

    Another processor rounds differently, so stored weights cannot be compared bit for bit with those trained here.
    """
    folder = release.folder / "trained"
    release.copy("models/cut", folder / "cut")
    (folder / "built-in.yaml").write_text(json.dumps(BUILT_IN))
    sources = {run: release.stored / "models" / run for run in RUNS[release.commit]}
    sources["cut"] = release.stored / "cut.yaml"
    sources["built-in"] = folder / "built-in.yaml"
    sources |= datasets.write_all(folder / "data", states_alpha=release.commit != RELEASES[0])

    options = ["--device", "cpu", "--include", release.own_code]
    commands = [["train", source, "--out", folder / name, *options] for name, source in sources.items()]
    moved = f"dataset={release.stored / 'data/arrays.npz'}"
    commands.append(["train", release.champion_folder(), "--set", moved, "--out", folder / "champion", *options])
    commands.append(["encode", folder / "twelve-bit", folder / "data/twelve-bit", "--out", folder / "twelve-bit.npy"])
    images = release.stored / "data/images.npy"
    commands.append(["encode", folder / "built-in", images, "--replica", 1, "--out", folder / "built-in.npy"])
    release.run(commands)
    return folder


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing takes longer than training these runs."""
    monkeypatch.setattr("relvae.evaluation.figures.files", lambda *_: {})
