import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants, try_to_load_from_cache
from PIL import Image

from relvae.backbones import extraction
from relvae.backbones.backbone import Backbone, BackboneInfo, load_backbone, load_stored_backbone
from relvae.backbones.extraction import OnThisMachine, extract
from relvae.backbones.pretrained import Pretrained
from relvae.errors import InputError, Notice
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.ingest.given import open_images
from relvae.progress import SILENT
from tests.backbones import tiny

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELVAE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


@pytest.fixture
def paths(tmp_path):
    return tiny.save_photographs(tmp_path / "photos", each=4)


class Counting:
    """Computes features and counts them. With `die_after`, it kills its process after so many."""

    def __init__(self, cores=1, die_after=None):
        self.count = 0
        self.cores = cores
        self.die_after = die_after

    def __call__(self, backbone, readers):
        for row in OnThisMachine(CPU, self.cores)(backbone, readers):
            if self.count == self.die_after:
                os.kill(os.getpid(), signal.SIGKILL)
            self.count += 1
            yield row


def features(backbone, paths, compute=None):
    images = FileImages(list(map(str, paths)))
    return extract(backbone, images, np.arange(len(paths)), Scale(), compute=compute or Counting()).features


def as_timm_does(name, path, size, **arguments):
    model = timm.create_model(name, pretrained=True, num_classes=0, **arguments).eval()
    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, *size), "crop_pct": 1}
    transform = timm.data.create_transform(**settings | {"crop_mode": "squash"})
    with torch.no_grad():
        picture = Image.open(path)
        return model(transform(picture.resize((size[1], picture.height)))[None])[0].numpy()


def test_features_start_with_what_timm_gives_under_the_weights_own_preprocessing(tmp_path, paths):
    name = tiny.save_vit(tmp_path / "vit")
    ours = features(load_backbone(name), paths[:1])[0]
    assert len(ours) == 3 * 12
    assert ours[:12] == pytest.approx(as_timm_does(name, paths[0], (48, 48)), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "size", "arguments", "width"),
    [
        ("resnet18.a1_in1k", (64, 96), {}, 1472),
        ("vit_small_patch14_dinov2.lvd142m", (56, 84), {"img_size": (56, 84)}, 1920),
    ],
)
def test_real_weights_give_timms_features_on_oblong_images(paths, name, size, arguments, width):
    if not isinstance(try_to_load_from_cache(f"timm/{name}", "model.safetensors"), str):
        pytest.skip(f"needs the weights: hf download timm/{name}")
    ours = features(load_backbone(name, size), paths[:1])[0]
    theirs = as_timm_does(name, paths[0], size, **arguments)
    assert len(ours) == width
    assert ours[: len(theirs)] == pytest.approx(theirs, abs=1e-3)


def test_an_images_features_depend_on_no_other_image_no_core_count_and_no_cache(tmp_path, paths, cache):
    backbone = load_backbone(tiny.save_vit(tmp_path / "vit"), (32, 64))
    together = features(backbone, paths, Counting(cores=3))
    cached = features(backbone, paths)
    shutil.rmtree(cache)
    alone = np.concatenate([features(backbone, [path]) for path in paths])
    assert together.tobytes() == cached.tobytes() == alone.tobytes()
    assert len(np.unique(alone, axis=0)) == len(paths)


def test_arrays_give_the_features_of_their_files_and_grey_those_of_colour(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (3, 20, 30), np.uint8)
    backbone = load_backbone(tiny.OWN, (16, 16))
    for number, image in enumerate(grey):
        Image.fromarray(image).convert("RGB").save(tmp_path / f"{number}.png")
    of_arrays = extract(backbone, open_images(list(grey)).images, np.array([2, 0]), Scale())
    assert np.array_equal(of_arrays.features, features(backbone, [tmp_path / "2.png", tmp_path / "0.png"]))
    thumbnail = of_arrays.thumbnails([1])[1]
    assert thumbnail[:, 16:80].mean() == pytest.approx(grey[0].mean(), abs=2)
    assert thumbnail[:, :16].mean() > 250
    with pytest.raises(InputError, match="5 bands"):
        extract(backbone, open_images(np.ones((2, 5, 9, 9), np.uint8)).images, np.arange(2), Scale())


def test_only_a_new_content_new_weights_or_a_new_size_is_computed_again(tmp_path, paths):
    def computed(name, images, size=None):
        counting = Counting()
        features(load_backbone(name, size), images, counting)
        return counting.count

    name = tiny.save_vit(tmp_path / "vit")
    copy = shutil.copy(paths[0], tmp_path / "renamed.png")
    assert computed(name, [*paths[:5], copy]) == 5
    assert computed(tiny.save_vit(tmp_path / "moved"), [copy, *paths[:7]]) == 2
    shutil.copy(paths[-1], paths[0])
    assert computed(name, paths[:7]) == 1
    assert computed(name, paths[:3], (32, 32)) == 3
    assert computed(tiny.save_vit(tmp_path / "vit", seed=1), paths[:3]) == 3


def test_a_run_refuses_other_weights_under_the_same_name(tmp_path):
    name = tiny.save_vit(tmp_path / "vit")
    stored = load_backbone(name, (32, 40)).info
    assert load_stored_backbone(name, stored).info == stored
    with pytest.raises(InputError, match="not those that this run was trained on"):
        load_stored_backbone(tiny.save_vit(tmp_path / "vit", seed=1), stored)


def test_the_cache_is_sound_after_two_processes_were_killed_while_filling_it(paths, cache, monkeypatch):
    monkeypatch.setattr(extraction, "IMAGES_A_WRITE", 2)
    backbone = load_backbone(tiny.OWN, (16, 16))
    fork = multiprocessing.get_context("fork")
    processes = [
        fork.Process(target=features, args=(backbone, own, Counting(die_after=3))) for own in (paths, paths[::-1])
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [-signal.SIGKILL] * 2
    counting = Counting()
    resumed = features(backbone, paths, counting)
    shutil.rmtree(cache)
    assert counting.count == len(paths) - 4
    assert np.array_equal(resumed, features(backbone, paths))


def test_a_damaged_cache_costs_only_time(paths, cache):
    backbone = load_backbone(tiny.OWN, (16, 16))
    before = features(backbone, paths)
    next(cache.rglob("*.sqlite")).write_bytes(b"rubbish" * 1000)
    with pytest.warns(Notice, match="Delete that file"):
        assert np.array_equal(features(backbone, paths), before)


@pytest.mark.parametrize("column", ["features", "fingerprint", "sketch", "thumbnail"])
def test_a_damaged_row_of_the_cache_is_computed_again_and_mended(paths, cache, column):
    backbone = load_backbone(tiny.OWN, (16, 16))
    before = features(backbone, paths)
    with closing(sqlite3.connect(next(cache.rglob("*.sqlite")))) as database, database:
        database.execute(f"UPDATE images SET {column} = zeroblob(length({column})) WHERE rowid = 3")
    counting = Counting()
    with pytest.warns(Notice, match="1 of the rows"):
        assert np.array_equal(features(backbone, paths, counting), before)
    assert np.array_equal(features(backbone, paths, counting), before)
    assert counting.count == 1


def test_the_cache_keeps_the_sketches(paths):
    backbone = load_backbone(tiny.OWN, (16, 16))
    images = FileImages(list(map(str, paths)))
    rows = np.arange(len(paths))
    expected = images.decode(rows, (8, 8), Scale(), SILENT).sketches
    counting = Counting()
    for _ in range(2):
        assert np.array_equal(extract(backbone, images, rows, Scale(), compute=counting).sketches, expected)
    assert counting.count == len(paths)


def upgrade_the_library(monkeypatch, factor):
    """Make the same weights give features that are larger by this factor."""
    monkeypatch.setattr(torch.nn.Flatten, "forward", lambda self, values: values.flatten(1) * factor)


def test_a_library_that_changes_the_features_is_noticed_by_the_run_and_by_the_cache(paths, monkeypatch):
    original = load_backbone(tiny.OWN, (16, 16))
    stored = BackboneInfo.parse(json.loads(json.dumps(asdict(original.info))))
    before = features(original, paths)
    with monkeypatch.context() as patch:
        upgrade_the_library(patch, 1.2)
        with pytest.raises(InputError, match="other features for a fixed test pattern"):
            load_stored_backbone(tiny.OWN, stored)
        with pytest.raises(InputError, match="other features for a fixed test pattern"):
            original.check_unchanged()
        assert not np.allclose(features(load_backbone(tiny.OWN, (16, 16)), paths), before)
    counting = Counting()
    assert np.array_equal(features(original, paths, counting), before)
    assert counting.count == 0


def test_another_machines_rounding_is_accepted_and_shares_the_cache(paths, monkeypatch):
    original = load_backbone(tiny.OWN, (16, 16))
    features(original, paths)
    upgrade_the_library(monkeypatch, 1.001)
    elsewhere = load_stored_backbone(tiny.OWN, original.info)
    assert elsewhere.info.pattern_features != original.info.pattern_features
    counting = Counting()
    features(elsewhere, paths, counting)
    assert counting.count == 0


def test_few_images_are_read_ahead():
    taken = []

    def numbers():
        for number in range(1000):
            taken.append(number)
            yield -number

    results = extraction.in_threads(abs, numbers(), threads=2)
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    assert len(taken) < 10


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18.a1_in1kk", "did you mean 'resnet18.a1_in1k'"),
        ("test_vit.r160_in1k", r"hf download timm/test_vit.r160_in1k --local-dir weights.*local-dir:weights$"),
        ("hf-hub:someone/else", "hf download someone/else "),
        ("local-dir:nowhere", "has no config.json"),
        ("torch.nn:Linear", "must take no arguments"),
        ("builtins:object", "must take no arguments"),
        ("torch.nn:Module", r"must map images \(N, 3, 224, 224\)"),
    ],
)
def test_a_backbone_that_cannot_be_had_gets_one_short_message(name, message):
    with pytest.raises(InputError, match=message) as raised:
        load_backbone(name)
    assert len(str(raised.value)) < 320


@pytest.mark.parametrize("architecture", ["hiera_tiny_224", "sam2_hiera_tiny"])
def test_networks_that_cannot_normalise_their_early_layers_are_taken(architecture):
    model = timm.create_model(architecture, num_classes=0, embed_dim=8, stages=(1, 1, 1, 1)).eval()
    network = Pretrained(model)
    images = torch.rand(1, 3, 224, 224)
    pooled = model((images - network.mean) / network.std)
    torch.testing.assert_close(network(images)[:, : pooled.shape[1]], pooled)


def test_the_keys_that_stored_datasets_are_hashed_by_stay_as_they_are():
    backbone = Backbone(tiny.network(), BackboneInfo("weights", (16, 16), "bicubic"), "code")
    images = open_images(np.zeros((1, 3, 8, 8), np.uint8)).images
    (key,) = extract(backbone, images, np.arange(1), Scale(transparent=True)).keys
    assert key.hex()[:16] == "b812db466077d4ea"


def test_a_size_that_would_cut_off_an_edge_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"image_size: \[32, 48\]"):
        load_backbone(tiny.save_vit(tmp_path / "vit"), (30, 50))
