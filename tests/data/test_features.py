"""Features in place of pixels: a backbone's, or the user's own."""

import numpy as np
import pytest
import torch
from PIL import Image

from relvae.config.data import DataConfig
from relvae.data.inputs import Features
from relvae.data.summary import samples
from relvae.errors import InputError
from relvae.images import raster
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import given_arrays
from tests.data.conftest import in_source_order, line, load, load_quietly, split_by_name

BACKBONE = {"backbone": f"{__name__}:flatten", "image_size": [16, 8]}
FEATURES = np.random.default_rng(0).normal(size=(120, 5)).astype(np.float32)


def flatten():
    return torch.nn.Flatten()


def test_a_backbone_has_the_pixels_split_and_reads_its_cache(save, grey, tmp_path, monkeypatch):
    monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / "cache"))
    folder = save()
    for number in range(0, 120, 6):
        Image.fromarray(grey[number]).save(folder / f"0/{number:05}.bmp")
    cold = load_quietly(folder, **BACKBONE, folds=0)
    assert split_by_name(cold) == split_by_name(load(folder))
    assert cold.backbone.size == (16, 8)
    for split in cold.splits.values():
        numbers = [int(name[2:7]) for name in split.names]
        np.testing.assert_allclose(split.images[:, :128], grey[numbers].reshape(-1, 128) / 255, atol=1e-6)
    decoded = []
    decode = raster.values
    monkeypatch.setattr(raster, "values", lambda file, least_side: decoded.append(file) or decode(file))
    warm = load_quietly(folder, **BACKBONE, folds=0)
    assert len(decoded) == 1  # It shows that the images are not masks.
    val = warm.splits["val"]
    assert warm.hash == cold.hash
    assert len(samples(warm)) == 6
    pictures = val.inputs.pictures(range(len(val.labels)))
    brightness = pictures[..., 24:72].mean(axis=(1, 2, 3))  # The narrow image stands in the middle of a square.
    np.testing.assert_allclose(brightness, 255 * val.images.mean(axis=1), atol=4)


def test_own_features_follow_the_tables_rows_with_or_without_its_images(save, labels, tmp_path):
    folder = save()
    order = np.random.default_rng(0).permutation(120)
    np.save(tmp_path / "own.npy", FEATURES[order])
    text = "file,label\n" + "".join(f"{labels[n]}/{n:05}.png,{labels[n]}\n" for n in order)
    (folder / "table.csv").write_text(text)
    dataset = load_quietly(folder / "table.csv", features="../own.npy")
    assert isinstance(dataset.splits["train"].inputs, Features)
    assert "5 features of your own" in line(dataset)
    assert (in_source_order(dataset) == FEATURES).all()
    assert len(samples(dataset)) == 6
    (tmp_path / "alone").mkdir()
    (tmp_path / "alone/table.csv").write_text(text)
    alone = load_quietly(tmp_path / "alone/table.csv", features="../own.npy")
    assert (in_source_order(alone) == FEATURES[order]).all()
    assert (in_source_order(alone, "labels") == labels[order]).all()


def test_own_features_follow_a_folders_sorted_paths(save, labels, tmp_path):
    np.savez(tmp_path / "own.npz", embeddings=FEATURES[np.argsort(labels, kind="stable")], names=labels)
    assert (in_source_order(load_quietly(save(), features="own.npz")) == FEATURES).all()


def test_features_from_python_need_no_images_and_their_copies_stay_together(labels):
    arrays = given_arrays(None, labels, None, torch.from_numpy(np.tile(FEATURES[:60], (2, 1))))
    splits = split_by_name(load_dataset(DataConfig(features="dataset.npz"), arrays))
    assert len(splits) == 120
    assert all(splits[row] == splits[row + 60] for row in range(60))


@pytest.mark.parametrize(
    ("features", "fields", "message"),
    [
        (FEATURES[:100], {}, "100 rows for 120 images"),
        (FEATURES[:, 0], {}, r"shape \(images, features\)"),
        (np.where(np.arange(120)[:, None] == 7, np.nan, FEATURES), {}, "row 7 of the features"),
        (FEATURES, {"backbone": "resnet18"}, "takes the place of a backbone"),
        (FEATURES, {"image_size": [3, 4, 5]}, "height and width"),
        (FEATURES, {"image_size": [3, 0]}, "image_size.*greater than or equal to 1"),
    ],
    ids=range(6),
)
def test_unusable_features_are_refused(npz, tmp_path, features, fields, message):
    np.save(tmp_path / "own.npy", features)
    with pytest.raises(InputError, match=message):
        load(npz(), features="own.npy", **fields)
