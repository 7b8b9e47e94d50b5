"""What makes features quicker to get leaves them nearly as they were, and never mixes two kinds."""

import imagecodecs
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scipy.ndimage import gaussian_filter

from relvae.backbones.backbone import BackboneInfo, load_backbone, load_stored_backbone
from relvae.config import RunConfig
from relvae.images import raster
from relvae.images.pixels import Scale
from relvae.migration import upgrade_config
from sweeps.cluster.features import InChildProcess
from tests.backbones import tiny
from tests.backbones.test_backbones import Counting, cache, features, paths  # noqa: F401

INFO = BackboneInfo("", (24, 32), "bicubic", jpeg_draft=True)


def scene(height, width):
    """Shapes of about the size of a resized pixel, under a fine grain."""
    random = np.random.default_rng(0)
    shapes = gaussian_filter(random.normal(size=(height, width, 3)), (height / 40, width / 40, 0))
    return (128 + 40 * shapes / shapes.std() + random.normal(0, 8, shapes.shape)).clip(0, 255).astype(np.uint8)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(192, 800), st.integers(192, 800), st.integers(1, 8), st.sampled_from(["RGB", "L", "CMYK"]))
def test_a_draft_is_smaller_and_resizes_to_nearly_the_same_pixels(tmp_path_factory, height, width, orientation, mode):
    path = str(tmp_path_factory.mktemp("draft") / "photo.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(scene(height, width)).convert(mode).save(path, quality=92, exif=exif)
    whole = raster.read(path, Scale())
    draft = raster.read(path, Scale(), INFO.least_side)
    assert INFO.least_side <= min(draft.shape[1:]) < 2 * INFO.least_side
    assert np.abs(INFO.resize(draft).astype(int) - INFO.resize(whole)).mean() < 0.6


@pytest.mark.parametrize("name", ["small.jpg", "large.png", "lossless.jpg"])
def test_other_images_are_decoded_whole(tmp_path, name):
    image = scene(150, 400) if name == "small.jpg" else scene(400, 400)
    if name == "lossless.jpg":
        (tmp_path / name).write_bytes(imagecodecs.jpeg8_encode(image[..., 0].copy(), lossless=True))
    else:
        Image.fromarray(image).save(tmp_path / name)
    path = str(tmp_path / name)
    assert np.array_equal(raster.read(path, Scale(), INFO.least_side), raster.read(path, Scale()))


def test_a_run_that_was_stored_without_drafts_goes_on_without_them(tmp_path):
    Image.fromarray(scene(400, 400)).save(tmp_path / "photo.jpg")
    today = load_backbone(tiny.OWN, (16, 16))
    stored = {"weights": today.info.weights, "size": [16, 16], "interpolation": "bicubic"}
    earlier = load_stored_backbone(tiny.OWN, BackboneInfo.parse(stored))
    Image.open(tmp_path / "photo.jpg").save(tmp_path / "photo.png")
    exact = features(today, [tmp_path / "photo.png"])
    drafted = features(today, [tmp_path / "photo.jpg"])
    assert not np.array_equal(drafted, exact)
    assert np.array_equal(features(earlier, [tmp_path / "photo.jpg"]), exact)
    assert RunConfig().jpeg_draft
    assert not upgrade_config({"format": 3})["jpeg_draft"]


@pytest.mark.filterwarnings("ignore:this machine has no bf16")
def test_bf16_features_are_near_and_are_cached_apart(tmp_path, paths):  # noqa: F811
    backbone = load_backbone(tiny.save_vit(tmp_path / "vit"))
    exact = features(backbone, paths)
    counting = Counting()
    lower = features(backbone.in_precision("bf16"), paths, counting)
    assert counting.count == len(paths)
    assert 0 < np.linalg.norm(lower - exact) < 0.1 * np.linalg.norm(exact - exact[::-1])
    assert np.array_equal(features(backbone, paths), exact)
    backbone.in_precision("bf16").check_unchanged()


def test_a_child_process_gives_the_same_features_and_then_ends(paths, monkeypatch, tmp_path):  # noqa: F811
    def workers():
        return [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]

    backbone = load_backbone(tiny.OWN, (16, 16))
    here = features(backbone, paths)
    before = workers()
    monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr("sweeps.cluster.features.GPU_BATCH", 2)
    np.testing.assert_allclose(features(backbone, paths, InChildProcess({})), here, atol=1e-5)
    assert set(workers()) <= set(before)
