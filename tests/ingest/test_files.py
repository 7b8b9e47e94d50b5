"""Folders of image files, of every kind."""

import os
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from relvae.data.summary import splits_csv
from relvae.errors import InputError
from relvae.images import files, raster
from relvae.images.pixels import Scale
from relvae.ingest.given import open_images
from relvae.progress import SILENT
from tests.data.conftest import as_model_sees, in_source_order, line, load, load_quietly


def test_every_raster_format_is_read(save, grey, labels):
    endings = ["png", "tif", "BMP", "gif", "pgm", "tga", "pcx", "jp2", "sgi", "webp"]
    folder = save(path=lambda n: f"{labels[n]}/{n}.{endings[n % 10]}", lossless=True)
    (folder / "0/0.png").rename(folder / "0/0")
    (folder / "1/notes.txt").write_text("not an image")
    (folder / "1/figure.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    dataset = load_quietly(folder)
    assert np.array_equal(in_source_order(dataset)[:, 0], grey)
    assert "left out 2, not an image that relvae reads (1/figure.eps, 1/notes.txt)" in line(dataset)


@pytest.mark.parametrize(("white", "kind"), [(1023, "u2"), (4095, "u2"), (65535, "u2"), (1, "f4"), (10**6, "i4")])
def test_any_bit_depth_gives_the_same_pixels_also_to_encode(save, grey, labels, tmp_path, white, kind):
    deep = (grey / 255 * white + (0 if kind == "f4" else 0.5)).astype(kind)
    folder = save(lambda n: Image.fromarray(deep[n]), lambda n: f"{labels[n]}/{n:03}.tif")
    dataset = load_quietly(folder)
    assert np.array_equal(in_source_order(dataset)[:, 0], grey)
    Image.fromarray(deep[0] // 4 if white > 1 else deep[0] / 4).save(tmp_path / "dim.tif")
    np.testing.assert_allclose(as_model_sees(tmp_path / "dim.tif", dataset)[0, 0], grey[0] / 4, atol=1)


def deep_png(values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">2I5B", values.shape[1], len(values), 16, {2: 4, 3: 2, 4: 6}[values.shape[2]], 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def opaque(values):
    return np.dstack([values, np.full(values.shape[:2], 65535, np.uint16)])


DEEP_COLOUR = {
    "colour.png": deep_png,
    "transparent.png": lambda values: deep_png(opaque(values)),
    "grey-transparent.png": lambda values: deep_png(opaque(values[..., 0])),
    "binary.ppm": lambda values: b"P6\n# made here\n8 16\n65535\n" + values.astype(">u2").tobytes(),
    "plain.ppm": lambda values: b"P3 8 16 65535\n" + " ".join(map(str, values.ravel())).encode(),
    "colour.jp2": lambda values: imagecodecs.jpeg2k_encode(values, reversible=True),
}


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("name", DEEP_COLOUR)
def test_so_does_deep_colour(tmp_path, grey, white, name):
    colour = np.stack([grey, 255 - grey, grey // 2], axis=-1)[:12]
    for n, image in enumerate(colour):
        (tmp_path / f"{n}.{name}").write_bytes(DEEP_COLOUR[name](np.rint(image / 255 * white).astype(np.uint16)))
    expected = colour.transpose(0, 3, 1, 2)[:, : 1 if "grey" in name else 3]
    assert np.array_equal(in_source_order(load_quietly(tmp_path)), expected)


def test_masks_of_0_and_1_are_black_and_white(save, grey):
    folder = save(lambda n: Image.fromarray((grey[n] > 99).astype(np.uint8)))
    assert np.array_equal(in_source_order(load(folder))[:, 0], (grey > 99) * 255)


@pytest.mark.parametrize(("inks", "ground"), [((0, 33), 255), ((255, 200), 0), ((0, 255), 128), ((0, 0), 255)])
def test_all_drawings_get_one_ground_on_which_every_ink_shows(save, grey, tmp_path, inks, ground):
    folder = save(lambda n: Image.fromarray(np.dstack([np.full((16, 8, 3), inks[n % 2]), grey[n]]).astype(np.uint8)))
    dataset = load_quietly(folder)
    images = in_source_order(dataset)
    assert (images[:, 0][grey == 0] == ground).all()
    assert (np.ptp(images, axis=(1, 2, 3)) > 100).all()
    assert np.array_equal(as_model_sees(folder / "1/00001.png", dataset), images[1:2])


def test_a_large_transparent_image_takes_little_more_memory_than_its_pixels(tmp_path):
    path = str(tmp_path / "large.png")
    Image.new("RGBA", (3000, 3000), (10, 200, 30, 128)).save(path, compress_level=1)
    tracemalloc.start()
    try:
        image, *_ = raster.read_resized(path, Scale(), (4, 4), draft=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert image[:, 0, 0].tolist() == [5, 100, 15]
    assert peak < 4 * 3000 * 3000 * 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, grey, ending, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for kind in ("png", ending):
        Image.fromarray(grey[0]).save(tmp_path / f"turned.{kind}", exif=exif)
    path = str(tmp_path / f"turned.{ending}")
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "turned.png")))
    assert np.array_equal(raster.values(path)[0], expected)
    assert raster.header(path).size == expected.shape


def test_a_mistyped_exif_tag_does_not_stop_a_photograph(tmp_path, grey):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    path = str(tmp_path / "phone.jpg")
    Image.fromarray(np.rot90(grey[0])).save(path, exif=exif, quality=100)
    np.testing.assert_allclose(raster.values(path)[0].astype(int), grey[0], atol=3)


def test_heic_is_read_by_its_plugin(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), (200, 100, 50))).save(tmp_path / "IMG_1.HEIC")
    (tmp_path / "IMG_1.MOV").write_bytes(b"a live photo")
    images, names = open_images(tmp_path)
    assert names == ["IMG_1.HEIC"]
    assert images.shape(None, SILENT) == (3, 48, 64)
    np.testing.assert_allclose(raster.values(images.files[0])[:, 9, 9].astype(int), [200, 100, 50], atol=5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("extra/1.dcm", b"", r"1\.dcm is DICOM"),
        ("0/scan.nii.gz", b"", "is NIfTI"),
        ("0/IM0001", bytes(128) + b"DICM", "IM0001 is DICOM"),
        ("extra/1.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", r"1\.heic.*HEIC"),
        ("extra/1.svg", b"<svg/>", r"class folder .*extra has no images .* only extra/1\.svg"),
        ("9/notes.txt", b"", "class folder .*9 has no images"),
        ("0/cut.tif", b"II*\0\x08\0\0\0\x09", r"cut\.tif"),
        ("0/empty.png", b"", r"empty\.png is damaged"),
    ],
)
def test_what_is_not_read_is_refused_by_name_and_no_class_vanishes(save, name, content, message):
    folder = save()
    file = folder / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_originals_beside_their_conversions_and_folders_of_notes_are_only_counted(save):
    folder = save()
    (folder / "0/00000.dcm").write_bytes(b"")
    (folder / "annotations").mkdir()
    (folder / "annotations/boxes.xml").write_text("<boxes/>")
    assert "left out 2, not an image" in line(load_quietly(folder))


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
def test_a_photograph_is_turned_upright_before_it_is_measured(save, grey, labels, ending):
    sideways = Image.Exif()
    sideways[0x0112] = 6

    def turned(n):
        return Image.fromarray(np.rot90(grey[n]))

    options = {"quality": 100} if ending == "jpg" else {}
    dataset = load_quietly(save(turned, lambda n: f"{labels[n]}/{n}.{ending}", exif=sideways, **options))
    assert dataset.shape == (1, 16, 8)
    assert np.abs(in_source_order(dataset)[:, 0] - grey.astype(int)).max() <= 3


@pytest.mark.parametrize(
    "names",
    [
        ("train", "train", "val"),
        ("Training", "Training", "Testing"),
        ("seg_train/seg_train", "valid/images", "test_set"),
    ],
)
def test_split_folders_are_the_splits(save, labels, names):
    dataset = load_quietly(save(path=lambda n: f"wrapper/{names[n // 40]}/{labels[n]}/{n}.png"))
    given = dataset.splits["val" if names[2] == "val" else "test"]
    assert dataset.classes == tuple(range(6))
    assert len(given.names) == 40
    assert all(names[2] in name for name in given.names)
    assert (in_source_order(dataset, "labels") == labels).all()


def test_a_test_folder_without_labels_is_left_out(save, labels):
    dataset = load_quietly(save(path=lambda n: f"train/{labels[n]}/{n}.png" if n < 90 else f"test/{n}.png"))
    assert len(in_source_order(dataset)) == 90
    assert "left out the 30 images of the given test split" in line(dataset)


def test_a_few_images_beside_the_rest_decide_nothing(save, labels):
    assert load(save(path=lambda n: f"images/{labels[n]}/{n}.png" if n else "0.png")).classes == tuple(range(6))
    flat = load(save(path=lambda n: f"../flat/{n}.png" if n else "../flat/more/0.png").with_name("flat"))
    assert len(in_source_order(flat)) == 120
    assert not flat.classes


@pytest.mark.parametrize(
    ("place", "classes", "count"), [("", ("a", "b"), 40), ("no_label/", ("a", "b", "no_label"), 120)]
)
def test_images_beside_the_classes_or_in_no_label_have_none(save, place, classes, count):
    folder = save(path=lambda n: f"{'ab'[n % 2]}/{n}.png" if n < 40 else f"{place}{n}.png")
    assert in_source_order(load_quietly(folder), "labels").tolist() == [0, 1] * 20 + [-1] * 80
    stated = load_quietly(folder, unlabelled=False)
    assert stated.classes == classes
    assert len(in_source_order(stated)) == count


def test_folders_that_the_system_has_decoded_keep_their_names(save):
    classes = ("4°C", "25°C", "≥37°C")
    assert load_quietly(save(path=lambda n: f"{classes[n % 3]}/{n}.png"), classes=classes).classes == classes


def test_a_class_may_be_named_train(save):
    assert load(save(path=lambda n: f"{('bus', 'train')[n % 2]}/{n}.png")).classes == ("bus", "train")


def test_links_are_followed_loops_end_and_dangling_ones_are_named(save, grey, labels, tmp_path):
    folder = save(path=lambda n: f"{'../disk/' if n >= 40 else ''}{labels[n]}/{n}.png")
    for label in range(6):
        (folder / f"{label}/more").symlink_to(tmp_path / f"disk/{label}")
    (folder / "0/loop").symlink_to(folder)
    (tmp_path / "disk/1/up").symlink_to(tmp_path)
    (folder / "2/gone.png").symlink_to("nowhere")
    dataset = load(folder)
    assert np.array_equal(in_source_order(dataset)[:, 0], grey)
    assert "a link to nothing (2/gone.png)" in line(dataset)


def test_names_in_another_encoding_are_read_for_training_and_for_a_model(save):
    names = ["faible", os.fsdecode("élevé".encode("cp1252"))]
    folder = save(path=lambda n: f"{names[n % 2]}/{n}.png")
    dataset = load_quietly(folder, classes=["faible", "élevé"])
    assert "élevé/1.png" in splits_csv(dataset).decode()
    assert "élevé/1.png" in open_images(folder).names


def test_a_fourth_band_and_further_frames_are_not_lost_in_silence(save, grey):
    folder = save(lambda n: Image.fromarray(np.dstack([grey[n]] * 3 + [grey[n] // 8])))
    with pytest.raises(InputError, match="`alpha: false`"):
        load(folder)
    assert np.array_equal(in_source_order(load_quietly(folder, alpha=False))[:, 3], grey // 8)
    frames = [Image.fromarray(image) for image in grey[:2]]
    frames[0].save(folder / "0/film.gif", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match=r"film\.gif .it is an animation"):
        load(folder, alpha=True)


def test_decoding_on_all_cores_gives_the_same_dataset_and_names_a_broken_file(save, monkeypatch):
    folder = save()
    alone = load(folder).hash
    monkeypatch.setattr(files, "PARALLEL_WORK", 1)
    monkeypatch.setattr(files, "WORK_A_TASK", 7)
    assert load(folder).hash == alone
    broken = folder / "3/00003.png"
    broken.write_bytes(broken.read_bytes()[:60])
    with pytest.raises(InputError, match=r"3/00003\.png"):
        load(folder)
