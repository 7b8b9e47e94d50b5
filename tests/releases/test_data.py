"""Data that a release read rightly gives the same split and bits. A run on data that it misread still works."""

import json

import numpy as np
import pytest
from PIL import Image

import relvae
from tests import harness

pytestmark = pytest.mark.xdist_group("releases")
BASE = {"steps": 4, "held_out": [0, 1], "evaluations": ["latents"]}
COMMANDS = """
import json, sys
from sweeps.cli import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""
RANDOM = np.random.default_rng(0)
COLOUR, LABELS = RANDOM.integers(0, 256, (40, 9, 7, 4), dtype=np.uint8), np.arange(40) % 4
GREY = COLOUR[..., 0]
FOLDERS = {
    "grey": (lambda n: Image.fromarray(GREY[n]), "png", {}),
    "mixed": (
        lambda n: Image.fromarray(COLOUR[n]).convert("RGB" if n > 9 else "L").resize((7 + n // 30, 9)),
        "jpg",
        {},
    ),
    "scaled": (lambda n: Image.fromarray(COLOUR[n]).convert("RGB").convert("P"), "png", {"image_size": 5}),
    "cut-out": (lambda n: Image.fromarray(COLOUR[n]), "png", {}),
    "black-ink": (lambda n: Image.fromarray(COLOUR[n] * np.uint8([0, 0, 0, 1])), "png", {}),
    "sixteen-bit": (lambda n: Image.fromarray(GREY[n] * np.uint16(250) + COLOUR[n, ..., 1]), "png", {}),
}
ARRAYS = {
    "unit": ({"images": RANDOM.random((40, 3, 9, 7)), "labels": LABELS * 1.0}, {"image_size": 6}),
    "floats": ({"x": COLOUR[..., :3] * 0.9, "y": LABELS[:, None], "split": LABELS}, {}),
    "alpha": (
        {"arr_0": COLOUR, "arr_1": np.array(["0", "1", "few", "many"])[LABELS]},
        {"classes": [0, 1, "few", "many"]},
    ),
    "binary": ({"data": GREY > 99, "target": LABELS}, {}),
}
MISREAD = {"twelve-bit": (lambda n: Image.fromarray(GREY[n] * np.uint16(16)), "png", {})}


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder, configs = tmp_path_factory.mktemp("data"), {}
    for name, (picture, ending, fields) in (FOLDERS | MISREAD).items():
        for n, label in enumerate(LABELS):
            (folder / name / str(label)).mkdir(parents=True, exist_ok=True)
            picture(n).save(folder / name / str(label) / f"{n}.{ending}")
        configs[name] = {"dataset": name} | fields
    for name, (arrays, fields) in ARRAYS.items():
        np.savez(folder / f"{name}.npz", **arrays)
        configs[name] = {"dataset": f"{name}.npz"} | fields
    commands = []
    for name, config in configs.items():
        (folder / f"{name}.yaml").write_text(json.dumps(BASE | config))
        commands.append(["train", f"{folder}/{name}.yaml", "--out", f"{folder}/{name}-run", "--device", "cpu"])
    commands.append(["encode", f"{folder}/twelve-bit-run", f"{folder}/twelve-bit", "--out", f"{folder}/then.npy"])
    release.python("-c", COMMANDS, json.dumps(commands))
    return folder


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
@pytest.mark.parametrize("name", FOLDERS | ARRAYS)
def test_the_same_hash_and_the_same_bits(stored, tmp_path, name):
    relvae.train(stored / f"{name}-run", out=tmp_path, device="cpu")
    then, now = (json.loads((folder / "run.json").read_text()) for folder in (stored / f"{name}-run", tmp_path))
    assert now["environment"]["data_hash"] == then["environment"]["data_hash"]
    assert now["weights_sha256"] == then["weights_sha256"]


def test_a_run_on_deep_images_encodes_as_it_did_and_is_not_scored_on_other_pixels(release, stored, tmp_path):
    harness.relvae("encode", stored / "twelve-bit-run", stored / "twelve-bit", "--out", tmp_path / "now.npy")
    np.testing.assert_allclose(np.load(tmp_path / "now.npy"), np.load(stored / "then.npy"), atol=1e-6)
    if release.commit == "9e9b77b":  # It read them as nearly black.
        assert "now read differently" in harness.relvae("evaluate", stored / "twelve-bit-run", code=2).err
