"""Folders of image files, of every kind."""

import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import relvae
from relvae.data.summary import summary
from relvae.errors import InputError, Notice
from relvae.reading import files
from tests import harness
from tests.data.conftest import in_source_order, load, load_quietly


def test_every_raster_format_is_read(save, grey, labels):
    endings = ["png", "tif", "BMP", "gif", "pgm", "tga", "pcx", "jp2", "sgi", "webp"]
    folder = save(path=lambda n: f"{labels[n]}/{n}.{endings[n % 10]}", lossless=True)
    (folder / "0/0.png").rename(folder / "0/0")
    (folder / "1/notes.txt").write_text("not an image")
    (folder / "1/figure.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    Image.fromarray(grey[0]).save(folder / "preview.jfif")
    dataset = load_quietly(folder)
    assert np.array_equal(in_source_order(dataset)[:, 0], grey)
    line = summary(dataset, relvae.config.RunConfig())
    assert "left out 2, not an image that Pillow reads (1/figure.eps, 1/notes.txt)" in line
    assert "left out 1, outside the folders of the classes or splits (preview.jfif)" in line


@pytest.mark.parametrize(("white", "kind"), [(1023, "u2"), (4095, "u2"), (65535, "u2"), (1, "f4"), (10**6, "i4")])
def test_any_bit_depth_gives_the_same_pixels_also_to_encode(save, grey, labels, tmp_path, white, kind):
    deep = (grey / 255 * white + (0 if kind == "f4" else 0.5)).astype(kind)
    folder = save(lambda n: Image.fromarray(deep[n]), lambda n: f"{labels[n]}/{n:03}.tif")
    assert np.array_equal(in_source_order(load_quietly(folder))[:, 0], grey)
    model = relvae.train({"dataset": folder, "steps": 1, "evaluations": []}, out=tmp_path / "run")
    Image.fromarray(deep[0] // 4 if white > 1 else deep[0] / 4).save(tmp_path / "dim.tif")
    harness.relvae("encode", tmp_path / "run", tmp_path / "dim.tif", "--out", tmp_path / "z.npy")
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), model.encode(grey[:1] / 1020), atol=1e-3)


def deep_colour_png(values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">2I5B", values.shape[1], len(values), 16, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("white", [4095, 65535])
def test_so_does_deep_colour(tmp_path, grey, white):
    colour = np.stack([grey, 255 - grey, grey // 2], axis=-1)
    for n, image in enumerate(colour):
        (tmp_path / f"{n}.png").write_bytes(deep_colour_png(np.rint(image / 255 * white)))
    assert np.array_equal(in_source_order(load_quietly(tmp_path)), colour.transpose(0, 3, 1, 2))


def test_masks_of_0_and_1_are_black_and_white(save, grey):
    folder = save(lambda n: Image.fromarray((grey[n] > 99).astype(np.uint8)))
    assert np.array_equal(in_source_order(load(folder))[:, 0], (grey > 99) * 255)


@pytest.mark.parametrize(("inks", "ground"), [((0, 33), 255), ((255, 200), 0), ((0, 255), 128), ((0, 0), 255)])
def test_all_drawings_get_one_ground_on_which_every_ink_shows(save, grey, tmp_path, inks, ground):
    folder = save(lambda n: Image.fromarray(np.dstack([np.full((16, 8, 3), inks[n % 2]), grey[n]]).astype(np.uint8)))
    images = in_source_order(load_quietly(folder))
    assert (images[:, 0][grey == 0] == ground).all() and (np.ptp(images, axis=(1, 2, 3)) > 100).all()
    model = relvae.train({"dataset": folder, "steps": 1, "evaluations": []}, out=tmp_path / "run")
    harness.relvae("encode", tmp_path / "run", folder / "1/00001.png", "--out", tmp_path / "z.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), model.encode(images[1:2]))


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
def test_a_photograph_is_turned_upright_before_it_is_measured(save, grey, labels, ending):
    (sideways := Image.Exif())[0x0112] = 6
    turned, options = (lambda n: Image.fromarray(np.rot90(grey[n]))), {"quality": 100} if ending == "jpg" else {}
    dataset = load_quietly(save(turned, lambda n: f"{labels[n]}/{n}.{ending}", exif=sideways, **options))
    assert dataset.shape == (1, 16, 8) and np.abs(in_source_order(dataset)[:, 0] - grey.astype(int)).max() <= 3


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (("train", "train", "val"), [62, 40, 18]),
        (("Training", "Training", "Testing"), [62, 18, 40]),
        (("seg_train/seg_train", "valid/images", "test_set"), [40, 40, 40]),
    ],
)
def test_split_folders_are_the_splits(save, labels, names, sizes):
    dataset = load_quietly(save(path=lambda n: f"wrapper/{names[n // 40]}/{labels[n]}/{n}.png"))
    assert dataset.classes == tuple(range(6)) and [len(split.labels) for split in dataset.splits.values()] == sizes
    given = dataset.splits["val" if names[2] == "val" else "test"]
    assert all(names[2] in name for name in given.names) and (in_source_order(dataset, "labels") == labels).all()


def test_a_test_folder_without_labels_is_left_out(save, labels):
    with pytest.warns(Notice, match="30 images of the given test split have no labels"):
        dataset = load(save(path=lambda n: f"train/{labels[n]}/{n}.png" if n < 90 else f"test/{n}.png"))
    assert [len(split.labels) for split in dataset.splits.values()] == [54, 18, 18]


def test_a_few_images_beside_the_rest_decide_nothing(save, labels):
    assert load(save(path=lambda n: f"images/{labels[n]}/{n}.png" if n else "0.png")).classes == tuple(range(6))
    flat = load(save(path=lambda n: f"../flat/{n}.png" if n else "../flat/more/0.png").with_name("flat"))
    assert len(in_source_order(flat)) == 120 and not flat.classes


def test_a_class_may_be_named_train(save):
    assert load(save(path=lambda n: f"{('bus', 'train')[n % 2]}/{n}.png")).classes == ("bus", "train")


def test_links_are_followed_loops_end_and_dangling_ones_are_named(save, grey, labels, tmp_path):
    folder = save(path=lambda n: f"{'../disk/' if n >= 40 else ''}{labels[n]}/{n}.png")
    for label in range(6):
        (folder / f"{label}/more").symlink_to(tmp_path / f"disk/{label}")
    (folder / "0/loop").symlink_to(folder)
    (tmp_path / "disk/1/up").symlink_to(tmp_path)
    (folder / "2/gone.png").symlink_to("nowhere")
    with pytest.warns(Notice, match="2/gone.png: the link leads nowhere"):
        assert np.array_equal(in_source_order(load(folder))[:, 0], grey)


def test_names_in_another_encoding_go_through_training_and_encode(save, tmp_path):
    names = ["faible", os.fsdecode("élevé".encode("cp1252"))]
    folder = save(path=lambda n: f"{names[n % 2]}/{n}.png")
    config = {"dataset": folder, "classes": ["faible", "élevé"], "steps": 1, "evaluations": []}
    assert relvae.train(config, out=tmp_path / "run").classes == ("faible", "élevé")
    harness.relvae("encode", tmp_path / "run", folder, "--out", tmp_path / "z.csv")
    assert all("élevé/1.png" in (tmp_path / name).read_text() for name in ("z.csv", "run/splits.csv"))
    said = harness.relvae("encode", tmp_path / "run", folder, "--out", tmp_path / "z.npy").out
    assert "rows are the images sorted by path, as text: faible/0.png, faible/10.png" in said
    np.testing.assert_array_equal(
        np.load(tmp_path / "z.npy")[0],
        relvae.load(tmp_path / "run").encode(np.asarray(Image.open(folder / "faible/0.png"))[None].repeat(120, axis=0))[
            0
        ],
    )


def test_a_fourth_band_and_further_frames_are_not_lost_in_silence(save, grey):
    folder = save(lambda n: Image.fromarray(np.dstack([grey[n]] * 3 + [grey[n] // 8])))
    with pytest.warns(Notice, match="`alpha: false`"):
        load(folder)
    assert np.array_equal(in_source_order(load_quietly(folder, alpha=False))[:, 3], grey // 8)
    frames = [Image.fromarray(image) for image in grey[:2]]
    frames[0].save(folder / "0/stack.tif", save_all=True, append_images=frames[1:])
    with pytest.warns(Notice) as said:
        load(folder)
    assert "stack.tif: only the first frame" in str(said[0].message)


def test_decoding_on_all_cores_gives_the_same_dataset_and_names_a_broken_file(save, monkeypatch):
    folder = save()
    alone = load(folder).hash
    monkeypatch.setattr(files, "PARALLEL_WORK", 1)
    monkeypatch.setattr(files, "WORK_A_TASK", 7)
    assert load(folder).hash == alone
    (broken := folder / "3/00003.png").write_bytes(broken.read_bytes()[:60])
    with pytest.raises(InputError, match=r"3/00003\.png"):
        load(folder)
