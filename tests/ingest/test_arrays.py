"""Arrays: their scale, their names, and the memory that they take."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae import memory
from relvae.config import RunConfig
from relvae.errors import InputError
from relvae.ingest.loading import load_dataset
from tests import harness
from tests.data.conftest import as_model_sees, in_source_order, load, load_quietly

RANGES = {
    "uint8": lambda x: x,
    "int64": lambda x: x.astype("int64"),
    "0 to 1": lambda x: x / 255,
    "0 to 255": lambda x: x.astype("float32"),
    "0 to 16": lambda x: x / 255 * 16,
    "12 bits": lambda x: np.rint(x / 255 * 4095).astype(">u2"),
    "-1 to 1": lambda x: x / 127.5 - 1,
    "signed": lambda x: x.astype("int16") * 8 - 1000,
}


@given(st.sampled_from([1, 3, 5]), st.integers(7, 9), st.booleans(), st.sampled_from(list(RANGES)))
def test_arrays_in_any_range_and_layout_are_the_same_images(channels, size, last, kind):
    images = np.random.default_rng(size).integers(0, 256, (12, channels, size, 6), dtype=np.uint8)
    images[:, 0, 0, :2] = 0, 255
    written = RANGES[kind](images.transpose(0, 2, 3, 1) if last else images)
    assert np.array_equal(in_source_order(load_dataset(RunConfig(), {"images": written})), images)


@pytest.mark.parametrize("kind", [*RANGES, "binary"])
def test_new_images_get_the_training_scale_whatever_stands_beside_them(npz, grey, kind):
    expected = ((grey > 99) * np.uint8(255) if kind == "binary" else grey)[:, None]
    written = expected // 255 if kind == "binary" else RANGES[kind](expected)
    path = npz(images=written)
    dataset = load(path)
    for images in (written, path, expected):
        assert np.array_equal(as_model_sees(images, dataset), expected)
    assert np.array_equal(as_model_sees(expected / 255, dataset, dataset.scale.with_unit_floats()), expected)
    bright = np.maximum(written[:1], written.dtype.type(0.6 * written.max()))
    beside_others = as_model_sees(np.concatenate([bright, written]), dataset)
    assert np.array_equal(as_model_sees(bright, dataset), beside_others[:1])


def test_a_mask_is_read_alike_beside_a_grey_image(npz, grey):
    masks = (grey > 99).astype(np.uint8)
    dataset = load(npz(images=masks))
    assert np.array_equal(as_model_sees([masks[0], grey[1]], dataset)[:, 0], [masks[0] * 255, grey[1]])


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        ("uint8", "0 to 255"),
        ("uint8", "-1 to 1"),
        ("uint8", "12 bits"),
        ("12 bits", "0 to 255"),
        ("0 to 1", "0 to 255"),
        ("0 to 255", "0 to 1"),
        ("0 to 16", "0 to 1"),
        ("-1 to 1", "0 to 16"),
        ("int64", "signed"),
    ],
)
def test_images_plainly_on_another_scale_are_refused(npz, grey, trained, new):
    with pytest.raises(InputError, match=r"images run from .* and this model takes"):
        as_model_sees(RANGES[new](grey), load(npz(images=RANGES[trained](grey))))


def test_a_value_for_no_data_that_would_blank_the_other_images_is_named(npz, grey):
    images = grey / 255
    images[::5, 0, 0] = -9999
    with pytest.raises(InputError, match="run from -9999 to 1"):
        load(npz(images=images))


@pytest.mark.filterwarnings("ignore:.*clipped")
@pytest.mark.parametrize("stray", [1.0000001, 1.2, -0.1, 37])
def test_a_stray_value_is_clipped_and_darkens_nothing(stray):
    images = np.random.default_rng(0).integers(0, 256, (400, 1, 4, 4))
    written = images / 255
    written[:2, 0, 0, 0] = stray
    images[:2, 0, 0, 0] = 255 * (stray > 0)
    assert np.array_equal(in_source_order(load_dataset(RunConfig(), {"images": written})), images)


def test_the_scale_is_chosen_on_training_images_alone(npz, grey):
    split = np.repeat(["train", "val", "test"], 40)
    images = np.where((split == "test")[:, None, None], 60_000, RANGES["12 bits"](grey))
    assert load(npz(images=images, part=split), split="part").scale.white == 4095


@pytest.mark.parametrize(
    ("form", "splits", "sizes"),
    [
        (("x_{}", "y_{}"), ("train", "train", "test"), range(12, 30)),
        (("{}_images", "{}_labels"), ("train", "val", "test"), [40]),
    ],
)
def test_keras_and_medmnist_files_keep_their_splits(npz, grey, labels, form, splits, sizes):
    part = np.repeat(splits, 40)
    pairs = zip(form, (grey, labels[:, None]), strict=True)
    arrays = {key.format(name): values[part == name] for key, values in pairs for name in reversed(splits)}
    dataset = load_quietly(npz(images=None, labels=None, **arrays))
    assert len(dataset.splits["val"].labels) in sizes
    assert sorted(dataset.splits["test"].names) == list(range(80, 120))
    assert (in_source_order(dataset)[:, 0] == grey).all()
    assert (in_source_order(dataset, "labels") == labels).all()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("an array was unpickled",)


def test_arrays_that_are_not_needed_and_the_order_in_memory_change_nothing(npz, grey):
    clean = load(npz()).hash
    assert load_quietly(npz(images=np.asfortranarray(grey), notes=np.array(Trap()), mean=grey[0])).hash == clean


def test_unknown_labels(npz, labels):
    known = np.arange(120) < 72
    dataset = load_quietly(npz(labels=np.where(known, labels, np.nan)))
    assert (in_source_order(dataset, "labels") == np.where(known, labels, -1)).all()
    assert (dataset.splits["train"].labels < 0).sum() == 48
    assert load_quietly(npz(labels=np.where(known, labels, -1)), unlabelled=-1).hash == dataset.hash
    assert load_quietly(npz(labels=np.where(known, labels.astype(str), "Unlabeled"))).hash == dataset.hash


@pytest.mark.parametrize("name", [-1, "unknown", "?"])
def test_a_label_that_may_mean_none_must_be_stated(npz, labels, name):
    path = npz(labels=[(0, 1, name)[n % 3] for n in labels])
    with pytest.raises(InputError, match="mean that an image has none"):
        load(path)
    assert load_quietly(path, unlabelled=name).classes == (0, 1)
    assert name in load_quietly(path, unlabelled=False).classes
    expected = (name, 0, 1) if name == -1 else (name, "0", "1")
    assert load_quietly(path, classes=[name, 0, 1]).classes == expected


def test_a_fourth_channel_is_a_band_unless_it_is_opaque_or_said_to_be_transparency(npz, grey):
    bands = np.stack([grey, grey, grey, grey // 8], axis=-1)
    dataset = load_quietly(npz(images=bands))
    assert np.array_equal(in_source_order(dataset), bands.transpose(0, 3, 1, 2))
    assert np.array_equal(as_model_sees(bands, dataset), bands.transpose(0, 3, 1, 2))
    assert load_quietly(npz(images=bands), alpha=True).shape[0] == 3
    assert np.array_equal(in_source_order(load_quietly(npz(images=bands | np.uint8([0, 0, 0, 255]))))[:, 2], grey)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_labels_as_bytes_are_text(npz, labels, encoding):
    path = npz(labels=np.where(labels < 3, b"faible", "élevé".encode(encoding)))
    assert set(load_quietly(path).classes) == {"faible", "élevé"}
    assert (in_source_order(load(path, classes=["faible", "élevé"]), "labels") == (labels >= 3)).all()


def test_false_comes_before_true_unasked(npz, labels):
    dataset = load(npz(labels=labels > 2))
    assert dataset.ordered
    assert (in_source_order(dataset, "labels") == (labels > 2)).all()


def test_the_advised_order_is_the_natural_one(npz, labels):
    with pytest.raises(InputError, match=r"classes: \[stage7, stage8, stage9, stage10, stage11, stage12\]"):
        relvae.train({"dataset": npz(labels=[f"stage{label + 7}" for label in labels]), "context": ["Gr"]})


def test_floats_load_in_under_two_bytes_a_value(npz):
    images = np.random.default_rng(0).random((20_000, 32, 32), dtype=np.float32)
    path = npz()
    np.savez(path, images=images)
    tracemalloc.start()
    try:
        load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert images.size < peak < 2 * images.size


@pytest.mark.parametrize(("count", "message"), [(10**6, "past the limit"), (10**5, "need 2.0 GB of memory, and 1.0")])
def test_too_much_is_refused_from_the_header(tmp_path, monkeypatch, count, message):
    monkeypatch.setattr(memory, "free", lambda: 10**9)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"shape": (count, 100, 100), "fortran_order": False, "descr": "<f4"})
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with pytest.raises(InputError, match=message):
        load(tmp_path / "data.npz")


@pytest.mark.parametrize(
    "fields",
    [
        {"image_size": 256, "replicas": 256},
        {"decoder": "ntn", "latent_size": 1024, "ntn_slices": 64, "replicas": 64},
        {"architecture": "conv", "image_size": 128, "batch_size": 1024, "replicas": 256},
    ],
)
def test_a_model_or_a_batch_that_cannot_fit_is_refused_by_a_dry_run_too(tmp_path, fields):
    (tmp_path / "run.yaml").write_text(json.dumps(fields))
    (tmp_path / "spec.yaml").write_text(json.dumps({"base": fields, "resources": {"gpu": 0}}))
    train = ["train", tmp_path / "run.yaml", "--device", "cpu", "--out", tmp_path / "out"]
    for command in (train, ["sweep", tmp_path / "spec.yaml", "--dry-run", "--root", tmp_path]):
        assert "GB is free" in harness.relvae(*command, code=2).err
