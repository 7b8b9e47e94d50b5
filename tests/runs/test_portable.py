"""Exported encoders, run where relvae cannot be imported."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.backbones import resizing
from relvae.backbones.backbone import BackboneInfo
from tests import harness
from tests.backbones import tiny

USER = """
import sys
sys.modules["relvae"] = sys.modules["sweeps"] = None
import numpy, onnxruntime, torch
images = numpy.load("images.npy")
session = onnxruntime.InferenceSession("encoder.onnx")
program = torch.export.load("encoder.pt2").module()
for size in (1, 2, 7, 64):
    numpy.save(f"onnx-{size}", session.run(["codes"], {"images": images[:size]})[0])
    numpy.save(f"pt2-{size}", program(torch.from_numpy(images[:size])).numpy())
"""


@pytest.mark.filterwarnings("ignore:the latents collapsed")
def test_the_files_scale_pixels_and_encode_as_relvae_does(tmp_path):
    images = np.random.default_rng(0).integers(0, 4096, (200, 3, 16, 16)).astype(np.uint16)
    fields = {"steps": 3, "context": [], "architecture": "conv", "latent_levels": 3}
    model = relvae.train(fields | {"compile": "eager"}, images=images, out=tmp_path / "run", device="cpu")
    for name in ("encoder.onnx", "encoder.pt2"):
        assert "from 0 (black) to 4095" in harness.relvae("export", tmp_path / "run", "--out", tmp_path / name).out
    np.save(tmp_path / "images", images.astype(np.float32))
    subprocess.run([sys.executable, "-c", USER], cwd=tmp_path, check=True)
    codes = model.encode(images).numpy()
    assert codes.std(axis=0).min() > 1e-4
    for size in (1, 2, 7, 64):
        for kind in ("onnx", "pt2"):
            np.testing.assert_allclose(np.load(tmp_path / f"{kind}-{size}.npy"), codes[:size], atol=1e-5)
    with pytest.raises(relvae.InputError, match="relvae export"), pytest.warns(Warning):
        torch.jit.trace(lambda batch: model.encode(batch), torch.rand(2, 3, 16, 16))


def test_another_kind_of_file_is_refused(tmp_path):
    assert ".onnx or .pt2" in harness.relvae("export", tmp_path, "--out", "encoder.pt", code=2).err


PHOTOGRAPHER = """
import json, sys
sys.modules["relvae"] = sys.modules["sweeps"] = sys.modules["timm"] = None
import numpy, onnxruntime, torch
from PIL import Image
session = onnxruntime.InferenceSession("model.onnx")
program = torch.export.load("model.pt2").module()
names = [one.name for one in session.get_outputs()]
images = [numpy.array(Image.open(path))[None] for path in sys.argv[1:]]
onnx = [dict(zip(names, session.run(None, {"images": image}))) for image in images]
pt2 = [program(torch.from_numpy(image)) for image in images]
for kind, answers in ("onnx", onnx), ("pt2", pt2):
    numpy.savez(kind, **{name: numpy.concatenate([one[name] for one in answers]) for name in names})
print(json.dumps(session.get_modelmeta().custom_metadata_map))
"""


def test_the_files_of_a_backbone_take_photographs_of_any_size_and_predict_as_relvae_does(tmp_path):
    paths = tiny.save_photographs(tmp_path / "photos")[::7]
    fields = {"dataset": str(tmp_path / "photos"), "backbone": tiny.save_vit(tmp_path / "vit"), "image_size": [40, 56]}
    fields |= {"classes": list(tiny.COLOURS), "steps": 20, "compile": "eager"}
    model = relvae.train(fields, out=tmp_path / "run", device="cpu")
    for name in ("model.onnx", "model.pt2"):
        assert "uint8 RGB images" in harness.relvae("export", tmp_path / "run", "--out", tmp_path / name).out
        for path in (tmp_path, harness.REPOSITORY, sys.prefix):
            assert str(path).encode() not in (tmp_path / name).read_bytes()
    done = subprocess.run([sys.executable, "-c", PHOTOGRAPHER, *paths], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    about = json.loads(done.stdout)
    table = model.predict(paths)
    assert json.loads(about["classes"]) == list(tiny.COLOURS)
    assert "bicubic" in about["resizing"]
    for kind in ("onnx", "pt2"):
        answers = np.load(tmp_path / f"{kind}.npz")
        np.testing.assert_allclose(answers["codes"], model.encode(paths), atol=1e-3)
        np.testing.assert_allclose(answers["probabilities"], table.filter(like="p_"), atol=1e-4)
        np.testing.assert_allclose(answers["score"], table.score, atol=1e-4)


@given(st.lists(st.integers(1, 200), min_size=4, max_size=4), st.sampled_from(list(resizing.KERNELS)))
def test_exported_resizing_is_pillows(sides, interpolation):
    image = np.random.default_rng(0).integers(0, 256, (*sides[:2], 3), np.uint8)
    size = tuple(sides[2:])
    ours = resizing.resize(torch.from_numpy(image)[None], size, interpolation)[0].numpy()
    assert np.array_equal(ours, BackboneInfo("", size, interpolation).resize(image.transpose(2, 0, 1)))
