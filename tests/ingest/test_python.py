"""Images and columns as Python callers hold them, for training and for a trained model."""

import numpy as np
import pandas
import pytest
import torch
from PIL import Image

from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.ingest.given import open_images
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources import npz as arrays_source
from relvae.relations import FactorKind
from tests.data.conftest import as_model_sees, in_source_order, load, split_by_name


@pytest.fixture
def of(tmp_path):
    """The dataset of a caller's arguments, which must be the same once they are saved."""

    def dataset_of(images, labels=None, table=None, **fields):
        arrays = arrays_source.given_arrays(images, labels, table)
        arrays_source.save(tmp_path / "saved.npz", arrays)
        dataset = load_dataset(DataConfig.parse(fields), arrays)
        assert load(tmp_path / "saved.npz", **fields).hash == dataset.hash
        return dataset

    return dataset_of


def in_mode(image, mode):
    if mode == "I;16":
        return Image.fromarray(image * np.uint16(257))
    if mode == "P":  # Its indices are not its greys.
        picture = Image.fromarray(255 - image)
        picture.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
        return picture
    return Image.fromarray(image).convert(mode)


FORMS = {
    **{mode: lambda grey, mode=mode: [in_mode(image, mode) for image in grey] for mode in ("P", "LA", "CMYK", "I;16")},
    "mixed modes": lambda grey: [in_mode(image, ("L", "RGB", "RGBA")[n % 3]) for n, image in enumerate(grey)],
    "mixed layouts": lambda grey: [(image, image[None], np.dstack([image] * 3))[n % 3] for n, image in enumerate(grey)],
    "a series": lambda grey: pandas.Series(list(grey), index=np.arange(len(grey))[::-1]),
    "tensors": lambda grey: list(torch.from_numpy(grey)[:, None] / 255),
    "a tensor": lambda grey: (torch.from_numpy(grey) / 255).requires_grad_(),
    "nested lists": lambda grey: grey.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_images_in_any_form_are_the_same_pixels(of, grey, form):
    images = FORMS[form](grey[:24])
    assert (in_source_order(of(images)) == grey[:24, None]).all()
    assert (as_model_sees(images, of(grey[:24])) == grey[:24, None]).all()


def test_images_of_mixed_sizes_are_scaled_to_the_commonest(of, grey):
    images = [Image.fromarray(image) for image in grey[:23]] + [Image.new("L", (30, 20), 77)]
    expected = [*grey[:23], np.full((16, 8), 77)]
    dataset = of(images)
    assert (in_source_order(dataset)[:, 0] == expected).all()
    assert (as_model_sees(images, dataset)[:, 0] == expected).all()


def test_a_dataset_gives_its_labels(of, save, grey, labels):
    from torchvision.datasets import ImageFolder

    clean = of(grey, labels).hash
    assert of(list(zip(grey, labels, strict=True))).hash == clean
    assert of(torch.utils.data.TensorDataset(torch.from_numpy(grey), torch.from_numpy(labels))).hash == clean
    dataset = of(ImageFolder(save(path=lambda n: f"{(2, 10)[n // 60]}/{n:03}.png")))
    assert dataset.classes == (2, 10)
    assert in_source_order(dataset, "labels").tolist() == [1] * 60 + [0] * 60  # 10 sorts first.


def test_a_tables_split_and_label_are_used_as_a_files_are(of, grey, labels):
    splits = np.resize(["train", "train", "val", "train", "test"], 120)
    dataset = of(grey, table=pandas.DataFrame({"Label": labels, "Split": splits}))
    assert split_by_name(dataset) == dict(enumerate(splits))
    assert (in_source_order(dataset, "labels") == labels).all()


def test_a_tables_types_are_kept_and_its_other_columns_do_no_harm(of, grey, labels):
    grades = pandas.Categorical.from_codes(labels % 3, ["none", "mild", "severe", "dead"], ordered=True)
    table = pandas.DataFrame({"stage": grades, "site": labels.astype(str), "x": 1, "y": 2, "images": "a.png"})
    table = table.assign(box=[[0] * n for n in labels], notes=[{"by": "me"}] * 120, day=pandas.Timestamp(0))
    dataset = of(grey, grades, table, factors=["site", "stage"])
    assert dataset.classes == ("none", "mild", "severe")
    assert dataset.ordered
    assert [factor.kind for factor in dataset.factors] == [FactorKind.CATEGORIES, FactorKind.ORDERED]
    assert (in_source_order(dataset, "labels") == labels % 3).all()


def test_new_images_keep_their_order_and_names(of, save, grey):
    folder = save(path=lambda n: f"{n // 60}/{n:03}.png")
    dataset = of(grey)
    (folder / "list.csv").write_text("file\n1/070.png\n003\n")
    paths = [folder / "1/070.png", str(folder / "0/003.png")]
    for given, names in ((folder / "list.csv", ["1/070.png", "003"]), (paths, list(map(str, paths)))):
        assert open_images(given).names == names
        assert (as_model_sees(given, dataset)[:, 0] == grey[[70, 3]]).all()
    assert open_images(folder).names[61] == "1/061.png"
    assert (as_model_sees(folder, dataset)[:, 0] == grey).all()
    assert (as_model_sees(Image.fromarray(grey[5]), dataset) == grey[5]).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((20, 30, 3), np.uint8), "may be one image"),
        ([], "no images"),
        (7, "must be an array or a sequence"),
        ([np.zeros(5)], r"image 0 is float64 \(5,\)"),
        ("nowhere", "does not exist"),
    ],
    ids=range(5),
)
def test_what_is_no_list_of_images_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        open_images(given)
