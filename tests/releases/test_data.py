"""Data that a release read rightly gives the same split and bits. A run on data that it misread still works."""

import numpy as np
import pytest

import relvae
from tests import harness
from tests.releases.compare import read_json, weights
from tests.releases.datasets import ARRAYS, FOLDERS

pytestmark = [pytest.mark.xdist_group("releases"), pytest.mark.usefixtures("without_figures")]


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
@pytest.mark.parametrize("name", FOLDERS | ARRAYS)
def test_the_same_hash_and_the_same_bits(trained_then, tmp_path, name):
    relvae.train(trained_then / name, out=tmp_path, device="cpu")
    then = read_json(trained_then / name / "run.json")
    now = read_json(tmp_path / "run.json")
    assert now["environment"]["data_hash"] == then["environment"]["data_hash"]
    assert weights(tmp_path) == weights(trained_then / name)


def test_a_run_on_deep_images_encodes_as_it_did_and_is_not_scored_on_other_pixels(release, trained_then, tmp_path):
    run = trained_then / "twelve-bit"
    harness.relvae("encode", run, trained_then / "data/twelve-bit", "--out", tmp_path / "now.npy")
    np.testing.assert_allclose(np.load(tmp_path / "now.npy"), np.load(trained_then / "twelve-bit.npy"), atol=1e-6)
    if release.commit == "9e9b77b":  # It read them as nearly black.
        assert "read it differently" in harness.relvae("evaluate", run, code=2).err
