import numpy as np
import pytest
from PIL import Image

from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.errors import InputError
from relvae.runs.checks import check_run
from tests.data.conftest import load

NOISE = np.random.default_rng(0).random((12, 8, 8))


def folder_of(root, names, count=6):
    for index, name in enumerate(names):
        (root / name).mkdir()
        for number in range(count):
            Image.new("L", (12, 10), 40 * index + number).save(root / name / f"{number}.png")
    return root


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_every_kind_of_image_file_gives_the_same_pixels(tmp_path):
    grey = Image.new("L", (12, 10), 100)
    own = folder_of(tmp_path, ["0", "1"]) / "2"
    own.mkdir()
    for mode in ("L", "LA", "RGB", "RGBA", "P"):
        grey.convert(mode).save(own / f"{mode}.png")
    Image.fromarray(np.full((10, 12), 100 * 257, np.uint16)).save(own / "deep.PNG")
    grey.resize((30, 31)).convert("RGB").save(own / "large.JPEG")
    for stray in (own / "notes.txt", own / "._0.png", tmp_path / ".DS_Store", tmp_path / "README"):
        stray.write_text("not an image")
    (tmp_path / "__MACOSX").mkdir()
    dataset = load(tmp_path)
    images = np.concatenate([split.images[split.labels == 2] for split in dataset.whole_splits.values()])
    assert images.shape == (7, 1, 10, 12)
    assert (images == 100).all()


def test_numbers_order_classes_by_value_and_other_names_need_an_order(tmp_path):
    dataset = load(folder_of(tmp_path, ["10", "2", "-2"]))
    train = dataset.splits["train"]
    assert dataset.classes == (-2, 2, 10)
    assert (train.images[train.labels == 2] < 6).all()
    folder_of(tmp_path, ["many"])
    with pytest.raises(InputError, match="lowest first"):
        check_run(RunConfig(held_out=[]), load(tmp_path))
    with pytest.raises(InputError, match="List every class"):
        load(tmp_path, classes=["many", 2, 10])
    assert load(tmp_path, classes=["Many", 10, 2, -2]).classes == ("many", "10", "2", "-2")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((12, 64))}, "Reshape"),
        ({"images": np.where(NOISE < 0.1, np.nan, NOISE)}, "NaN or infinite"),
        ({"images": np.zeros((12, 500, 500), np.uint8)}, "Set image_size"),
        ({"labels": np.arange(5)}, "one value each"),
        ({"labels": np.array([None] * 12)}, "plain arrays"),
        ({"images": np.zeros((12, 8, 8))}, "of which only 1 differ"),
        ({}, "no class '2'"),
    ],
)
def test_unusable_data_is_refused_with_the_reason(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **{"images": NOISE, "labels": np.arange(12) % 2} | arrays)
    with pytest.raises(InputError, match=message):
        check_run(RunConfig(held_out=[2]), load(tmp_path / "data.npz"))


def test_too_few_classes_for_a_puzzle_and_a_broken_image_are_named(tmp_path):
    with pytest.raises(InputError, match="puzzle needs 6 classes"):
        check_run(RunConfig(held_out=[0, 1]), load(folder_of(tmp_path, "0123")))
    (broken := tmp_path / "3/0.png").write_bytes(broken.read_bytes()[:45])
    with pytest.raises(InputError, match=r"3/0\.png"):
        load(tmp_path)


def test_false_and_lists_survive_a_config_file(tmp_path):
    (tmp_path / "run.yaml").write_text("group: false\nunlabelled: False\nalpha: true\nimage_size: [4, 6]\n")
    config = parse_config(read_document(tmp_path / "run.yaml"))
    assert config.group is False
    assert config.unlabelled is False
    assert config.alpha is True
    assert config.size == (4, 6)
