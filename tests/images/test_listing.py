"""What relvae wrote is never data."""

import pytest
from PIL import Image

import relvae
from relvae.images import outputs, raster
from relvae.images.files import list_images
from relvae.runs import folders
from sweeps.record import journal, manifest, roots
from sweeps.tracking import store
from tests.backbones import tiny


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("model", [folders.INFO, folders.CONFIG, "figures/latents.png", "notes/mine.png"]),
        ("unfinished", [folders.CHECKPOINT, folders.PUZZLE]),
        ("copied-sweep", [manifest.FILE, journal.JOURNAL, "data/samples.png"]),
        ("runs", [roots.ROOT_ID, "demo/data/samples.png"]),
        (store.ARTIFACTS, ["demo/0/artifacts/figures/latents.png"]),
    ],
)
@pytest.mark.parametrize("parent", ["", "cats/"])
def test_a_folder_that_relvae_wrote_is_left_out_and_named(tmp_path, parent, name, files):
    make(tmp_path, ["cats/0.png", "dogs/0.png"])
    make(tmp_path / parent / name, files)
    listing = list_images(tmp_path)
    assert listing.images == ["cats/0.png", "dogs/0.png"]
    assert list(listing.left_out.values()) == [[parent + name]]


def test_a_users_folders_with_like_names_are_kept(tmp_path):
    images = ["cats/0.png", "figures/0.png", "runs/0.png", "train/dogs/0.png"]
    make(tmp_path, [*images, f"cats/{outputs.CHECKPOINT}", f"train/{outputs.CHECKPOINT}", "runs/config.yaml"])
    assert list_images(tmp_path).images == images


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_a_second_training_does_not_learn_the_figures_of_the_first(tmp_path):
    tiny.save_photographs(tmp_path)
    fields = {"dataset": str(tmp_path), "backbone": tiny.OWN, "image_size": 16, "steps": 2, "compile": "eager"}
    relvae.train(fields | {"evaluations": ["latents"]}, out=tmp_path / "model")
    assert list((tmp_path / "model").rglob("*.png"))
    assert relvae.train(fields | {"evaluations": []}).classes == tuple(tiny.COLOURS)


def test_a_huge_photograph_is_to_be_scaled_down(tmp_path, monkeypatch):
    Image.new("L", (2000, 1500)).save(tmp_path / "huge.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    with pytest.raises(relvae.InputError, match=r"huge\.png has over 2 million pixels\. Scale it down"):
        raster.header(str(tmp_path / "huge.png"))
