"""A TIFF's own tags decide what its values mean."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from relvae.errors import InputError
from relvae.images import raster
from relvae.images.pixels import Scale
from tests.data.conftest import in_source_order, load, load_quietly

COLOUR = np.random.default_rng(0).integers(0, 256, (12, 3, 9, 7), dtype=np.uint8)
GREY = COLOUR[:, :1]
BANDS = np.concatenate([COLOUR, 255 - COLOUR[:, :2]], axis=1)
DEPTHS = {
    "8 bits": lambda values: values,
    "16 bits": lambda values: values * np.uint16(257),
    "floats": lambda values: values / np.float32(255),
}
PLANES = {"photometric": "rgb", "planarconfig": "separate"}
LAYOUTS = {  # The right pixels, how they are stored, and the tags.
    "planes": (COLOUR, lambda image: image, PLANES),
    "interleaved": (COLOUR, lambda image: image.transpose(1, 2, 0), {"photometric": "rgb", "byteorder": ">"}),
    "compressed tiles": (COLOUR, lambda image: image, PLANES | {"compression": "lzw", "tile": (16, 16)}),
    "white is zero": (GREY, lambda image: 255 - image[0], {"photometric": "miniswhite", "bigtiff": True}),
    "near infrared": (BANDS[:, :4], lambda image: image, PLANES | {"extrasamples": ["unspecified"]}),
    "two channels": (BANDS[:, :2], lambda image: image, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "pages": (BANDS, lambda image: image, {"photometric": "minisblack"}),
}


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_at_every_depth_gives_the_same_pixels(tmp_path, layout, depth):
    expected, stored, tags = LAYOUTS[layout]
    for number, image in enumerate(expected):
        tifffile.imwrite(tmp_path / f"{number}.tif", DEPTHS[depth](stored(image)), **tags)
    assert np.array_equal(in_source_order(load_quietly(tmp_path)), expected)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("1", {"compression": "group4"}), ("1", {}), ("P", {}), ("CMYK", {}), ("LA", {}), ("RGBA", {})],
)
def test_what_pillow_writes_is_read_as_pillow_reads_it(tmp_path, mode, options):
    path = str(tmp_path / "0.tif")
    Image.fromarray(BANDS[0, :4].transpose(1, 2, 0)).convert(mode).save(path, **options)
    expected = raster.pillow_values(Image.open(path))
    assert np.array_equal(raster.values(path), expected)
    assert raster.header(path) == ((9, 7), len(expected), False, mode.endswith("A"))


@pytest.mark.parametrize("steps", [(1, 3), (3, 1)], ids=["preview last", "preview first"])
def test_a_preview_is_passed_over_and_a_second_image_is_refused(tmp_path, steps):
    path = str(tmp_path / "0.tif")
    for step in steps:
        tifffile.imwrite(path, GREY[0, 0, ::step, ::step], append=True)
    assert np.array_equal(raster.values(path), GREY[0])
    tifffile.imwrite(path, GREY[1, 0], append=True)
    with pytest.raises(InputError, match="it holds 3 images"):
        raster.header(path)


def test_premultiplied_transparency_is_not_applied_twice(tmp_path):
    image = np.broadcast_to(np.uint8([100, 50, 20, 128]), (4, 5, 4))
    path = str(tmp_path / "0.tif")
    tifffile.imwrite(path, image, photometric="rgb", extrasamples=["assocalpha"])
    assert raster.read(path, Scale())[:, 0, 0].tolist() == [100, 50, 20]


@pytest.mark.parametrize(
    ("values", "tags", "message"),
    [
        (np.float32([[0.5, -9999]]), {"extratags": [(42113, "s", 0, "-9999")]}, r"odd\.tif .some pixels are -9999"),
        (np.zeros((40, 9, 7), np.uint8), {}, r"odd\.tif .it is a stack of shape \(40, 9, 7\)"),
        (np.zeros((5, 9, 7), np.uint8), {"photometric": "minisblack"}, r"odd\.tif has 5 bands, and .* has 1"),
    ],
    ids=range(3),
)
def test_what_is_no_plain_image_is_refused_with_the_cause(save, values, tags, message):
    folder = save()
    tifffile.imwrite(folder / "0/odd.tif", values, **tags)
    with pytest.raises(InputError, match=message):
        load(folder)
