import csv
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import relvae
from tests import harness

pytestmark = pytest.mark.xdist_group("trained")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("train")
    (base / "run.yaml").write_text(
        json.dumps(harness.QUICK | {"steps": 500, "replicas": 2, "reasoners": ["rows", "wren"]})
    )
    harness.relvae("train", base / "run.yaml", "--out", base / "my run", "--device", "cpu", "--set", "held_out=[4,5,6]")
    return base / "my run"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_a_run_folder_is_complete(folder):
    figures = {
        f"figures/{name}.png"
        for name in (
            "reconstructions",
            "traversals",
            "number_line",
            "relations",
            "puzzle",
            "errors",
            "order",
            "latents",
            "confusion",
            "mistakes",
        )
    }
    files = {str(path.relative_to(folder)) for path in folder.rglob("*.*")}
    assert (
        files
        == {"config.yaml", "model.safetensors", "metrics.json", "run.json", "splits.csv", "predictor.safetensors"}
        | {"dataset.json", "rows.parquet", "pairs.parquet"}
        | figures
    )
    metrics = json.loads((folder / "metrics.json").read_text())
    assert all(isinstance(value, float) for value in metrics.values())
    assert {"test/zero_shot_f1", "test/rpm_accuracy", "test/rpm_wren_accuracy", "val/mig"} <= metrics.keys()


def test_its_config_trains_the_same_run_again(folder, tmp_path):
    harness.relvae("train", folder / "config.yaml", "--out", tmp_path, "--device", "cpu")
    for name in ("model.safetensors", "metrics.json"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_evaluate_finds_the_same_scores(folder, copy):
    (copy / "metrics.json").unlink()
    harness.relvae("evaluate", copy, "--device", "cpu")
    before, after = (json.loads((path / "metrics.json").read_text()) for path in (folder, copy))
    assert after == {name: value for name, value in before.items() if not re.search("train/|health/", name)}


def test_evaluate_refuses_to_call_seen_digits_held_out(copy):
    assert "fixed by training" in harness.relvae("evaluate", copy, "--set", "held_out=[0,1]", code=2).err


def test_train_never_overwrites_a_run(folder):
    assert "another --out" in harness.relvae("train", folder / "config.yaml", "--out", folder, code=2).err


def test_a_diverged_run_exits_with_1(folder, tmp_path):
    said = harness.relvae("train", folder, "--out", tmp_path, "--set", "learning_rate=1e20", code=1).err
    assert "diverged" in said
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_encodes_decodes_and_relates(folder, digits):
    model = relvae.load(folder)
    val = digits.splits["val"]
    codes = model.encode(val.images)
    torch.testing.assert_close(model.encode(torch.tensor(val.images) / 255), codes)
    assert (model.decode(codes) - torch.tensor(val.images) / 255).abs().mean() < 0.2
    nines = val.images[val.labels == 9][:20]
    zeros = val.images[val.labels == 0][:20]
    assert model.relate("Gr", nines, zeros).mean() > 0.7 > 0.3 > model.relate("isGreater", zeros, nines).mean()
    assert not torch.equal(relvae.load(folder, replica=1).encode(val.images), codes)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda model: model.encode(np.zeros((2, 5, 8, 8), np.uint8)), "the model takes 1"),
        (lambda model: model.encode(np.full((2, 1, 8, 8), 255.0)), "floats in 0 to 1"),
        (lambda model: model.encode(np.full((2, 1, 8, 8), np.nan)), "NaN"),
        (lambda model: model.decode(np.zeros((2, 3))), r"not \(N, 10\)"),
        (lambda model: model.relate("Ls", np.zeros((2, 1, 8, 8)), np.zeros((2, 1, 8, 8))), "has Eq, Gr, Su"),
        (lambda model: model.relate("Eq", np.zeros((2, 1, 8, 8)), np.zeros((3, 1, 8, 8))), "equally many"),
    ],
)
def test_a_loaded_model_refuses_what_it_would_misread(folder, use, message):
    with pytest.raises(relvae.InputError, match=message):
        use(relvae.load(folder))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", b'{"format": 99}', "format version 99.*Upgrade"),
        ("run.json", b'{"form', "Restore it"),
        ("model.safetensors", b"\0" * 20, "truncated or corrupt"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(copy, name, content, message):
    (copy / name).write_bytes(content)
    with pytest.raises(relvae.InputError, match=message):
        relvae.load(copy)


def test_one_changed_bit_in_the_weights_is_noticed(copy):
    content = bytearray((copy / "model.safetensors").read_bytes())
    content[-1] ^= 1
    (copy / "model.safetensors").write_bytes(content)
    with pytest.raises(relvae.InputError, match="checksum is wrong"):
        relvae.load(copy)


def test_encode_gives_the_same_embeddings_in_every_format(folder, digits, tmp_path):
    images = digits.splits["test"].images[:3]
    expected = relvae.load(folder).encode(images).numpy()
    (tmp_path / "images").mkdir()
    for name, image in zip(("=a.png", "b.PNG", "c.png"), images, strict=True):
        Image.fromarray(image[0]).convert("RGB").save(tmp_path / "images" / name)
    np.save(tmp_path / "last.npy", images.transpose(0, 2, 3, 1) / 255)
    for source, out in (("images", "z.csv"), ("images", "z.npz"), ("last.npy", "z.npy")):
        harness.relvae("encode", folder, tmp_path / source, "--out", tmp_path / out, "--device", "cpu")
    _, *rows = csv.reader((tmp_path / "z.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["'=a.png", "b.PNG", "c.png"]
    in_csv = np.array([row[1:] for row in rows], np.float32)
    for found in (in_csv, np.load(tmp_path / "z.npy"), np.load(tmp_path / "z.npz")["embeddings"]):
        np.testing.assert_array_equal(found, expected)
