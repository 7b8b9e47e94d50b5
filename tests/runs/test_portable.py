"""Exported encoders, run where relvae cannot be imported."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import relvae
from tests import harness

USER = """
import sys
sys.modules["relvae"] = sys.modules["sweeps"] = None
import numpy, onnxruntime, torch
images = numpy.load("images.npy")
session, program = onnxruntime.InferenceSession("encoder.onnx"), torch.export.load("encoder.pt2").module()
for size in (1, 2, 7, 64):
    numpy.save(f"onnx-{size}", session.run(["codes"], {"images": images[:size]})[0])
    numpy.save(f"pt2-{size}", program(torch.from_numpy(images[:size])).numpy())
"""


@pytest.mark.filterwarnings("ignore:the latents collapsed")
def test_the_files_scale_pixels_and_encode_as_relvae_does(tmp_path):
    images = np.random.default_rng(0).integers(0, 4096, (200, 3, 16, 16)).astype(np.uint16)
    fields = {"steps": 3, "context": [], "architecture": "conv", "standardise": True, "latent_levels": 3}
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
