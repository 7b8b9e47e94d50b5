"""Pictures that were saved again or resized are linked, and distinct ones are not."""

import io

import numpy as np
import pytest
from PIL import Image

from relvae.images import copies
from relvae.images.arrays import Array, ArrayImages
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.progress import SILENT


def photograph(seed, contrast=50):
    """Smooth patches of colour with a grain, 160 px wide and 120 high."""
    random = np.random.default_rng(seed)
    patches = random.normal(128, contrast, (5, 6, 1)) + random.normal(0, contrast / 3, (5, 6, 3))
    smooth = Image.fromarray(patches.clip(0, 255).astype(np.uint8)).resize((160, 120))
    grain = random.normal(0, contrast / 8, (120, 160, 3))
    return Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8))


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return Image.open(file)


def links(pictures):
    images = [np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1) for picture in pictures]
    found = copies.near_copies(np.array([copies.sketch(image) for image in images]))
    return sorted(map(tuple, found.T.tolist()))


COPIES = {
    "the same": lambda picture: picture,
    "JPEG 50": lambda picture: saved(picture, "JPEG", quality=50),
    "WebP": lambda picture: saved(picture, "WEBP"),
    "a third": lambda picture: saved(picture.resize((53, 40)), "JPEG"),
    "enlarged": lambda picture: picture.resize((400, 300)),
    "square": lambda picture: saved(picture.resize((96, 96)), "JPEG"),
}


@pytest.mark.parametrize("contrast", [50, 8])
@pytest.mark.parametrize("change", COPIES)
def test_each_copy_is_linked_to_its_original_alone(change, contrast):
    originals = [photograph(seed, contrast) for seed in range(30)]
    assert links([*originals, *map(COPIES[change], originals)]) == [(row, row + 30) for row in range(30)]


def test_sprites_a_pixel_apart_are_distinct():
    sprites = np.zeros((6, 64, 64), np.uint8)
    for shift, sprite in enumerate(sprites):
        sprite[20:36, 20 + shift : 36 + shift] = 200
    assert links(sprites) == []


def test_a_small_defect_makes_another_image():
    sound = np.asarray(photograph(0))
    flawed = sound.copy()
    flawed[53:59, 72:78] = 0
    assert links([sound, flawed]) == []


def test_tiny_flat_and_noisy_images_get_no_links():
    tiny = photograph(0).resize((28, 28))
    assert links([tiny, tiny]) == []
    assert links(np.full((3, 64, 64), 90, np.uint8)) == []
    assert links(np.random.default_rng(0).integers(0, 256, (30, 200, 200), np.uint8)) == []


def test_many_views_of_one_scene_are_no_copies_but_a_pair_among_them_is():
    scene = np.asarray(photograph(0))
    noise = np.random.default_rng(0).normal(0, 4, (40, *scene.shape))
    views = (scene + noise).clip(0, 255).astype(np.uint8)
    other = photograph(1)
    assert links([*views, other, COPIES["JPEG 50"](other)]) == [(40, 41)]


def test_files_and_arrays_give_the_sketch_of_the_whole_image(tmp_path):
    pictures = [photograph(seed) for seed in range(3)]
    paths = [str(tmp_path / f"{row}.png") for row in range(3)]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    expected = [copies.sketch(np.asarray(pictures[row]).transpose(2, 0, 1)) for row in (2, 0)]
    for images in (FileImages(paths), ArrayImages(Array.in_memory(np.stack(pictures)))):
        assert np.array_equal(images.decode(np.array([2, 0]), (8, 8), Scale(), SILENT).sketches, expected)
