"""The exports of labelling tools, as they come."""

import io
import json

import pandas
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from relvae.errors import InputError, Notice
from tests.data.conftest import in_source_order, load, load_quietly, split_by_name

NUMBERS = range(120)
SPLIT_OF = ["train"] * 80 + ["valid"] * 20 + ["test"] * 20


def assert_read(dataset, grey, classes=("a", "b", "c")):
    """Image n has class n % 3, whatever it is called."""
    numbers = {image.tobytes(): number for number, image in enumerate(grey)}
    assert dataset.classes == classes
    assert len(split_by_name(dataset)) == 120
    for split in dataset.splits.values():
        assert [numbers[image.tobytes()] % 3 for image in split.images] == split.labels.tolist()


def test_label_studio(save, grey):
    folder = save(path=lambda n: f"leaf ({n}).png")
    rows = [(n + 1, 1, "abc"[n % 3], n + 1, f"/data/upload/3/{n * 7919:08x}-leaf_{n}.png") for n in NUMBERS]
    pandas.DataFrame(rows, columns=["annotation_id", "annotator", "choice", "id", "image"]).to_csv(
        folder / "export.csv", index=False
    )
    assert_read(load_quietly(folder / "export.csv"), grey)


def roboflow(save, marks=lambda n: [int(n % 3 == k) for k in range(3)]):
    folder = save(path=lambda n: f"{SPLIT_OF[n]}/{n}.rf.png")
    for split in set(SPLIT_OF):
        rows = [", ".join(map(str, [f"{n}.rf.png", *marks(n)])) for n in NUMBERS if SPLIT_OF[n] == split]
        (folder / split / "_classes.csv").write_text("\n".join(["filename, a, b, c", *rows]))
    return folder


def test_roboflow(save, grey):
    folder = roboflow(save)
    dataset = load_quietly(folder)
    assert_read(dataset, grey)
    assert all(name[:3] == split[:3] for name, split in split_by_name(dataset).items())
    assert load_quietly(folder / "train/_classes.csv").classes == ("a", "b", "c")
    assert list(dataset.splits["train"].table) == ["filename", "label", "split"]


def test_an_image_of_several_classes_is_refused(save):
    with pytest.raises(InputError, match="row 9: it has several classes"):
        load(roboflow(save, lambda n: [n % 2, 1 - n % 2, int(n == 7)]))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_hugging_face_folder_is_read_by_its_table_and_not_its_subfolders(save, grey, ending):
    folder = save(path=lambda n: f"train/{n // 50:03}/{n}.png")
    table = pandas.DataFrame(
        [{"file_name": f"{n // 50:03}/{n}.png", "label": "abc"[n % 3], "box": [n]} for n in NUMBERS]
    )
    write = {"csv": table.to_csv, "jsonl": lambda path: table.to_json(path, orient="records", lines=True)}
    write.get(ending, table.to_parquet)(folder / f"train/metadata.{ending}")
    assert_read(load_quietly(folder), grey)


def test_a_table_without_labels_leaves_them_to_the_folders_and_says_so(save, labels):
    folder = save()
    (folder / "metadata.csv").write_text(
        "file_name,text\n" + "".join(f"{labels[n]}/{n:05}.png,t{n % 2}\n" for n in NUMBERS)
    )
    with pytest.warns(Notice, match="the folders' names are the labels"):
        assert (in_source_order(load(folder), "labels") == labels).all()
    assert load_quietly(folder, label="text").classes == ("t0", "t1")


def test_hugging_face_parquet_holds_its_images_and_names_its_classes(tmp_path, grey):
    def cell(number):
        file = io.BytesIO()
        Image.fromarray(grey[number]).save(file, "png")
        return {"bytes": file.getvalue(), "path": None}

    features = {"info": {"features": {"label": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}}}
    for name, numbers in (("train", range(90)), ("test", range(90, 120))):
        columns = {"img": [cell(n) for n in numbers], "label": [n % 3 for n in numbers]}
        table = pyarrow.table(columns, metadata={"huggingface": json.dumps(features)})
        parquet.write_table(table, tmp_path / f"{name}-00000-of-00001.parquet")
    dataset = load_quietly(tmp_path)
    assert_read(dataset, grey)
    assert len(dataset.splits["test"].labels) == 30
    assert len(split_by_name(load_quietly(tmp_path / "train-00000-of-00001.parquet"))) == 90
    plain = {"png": [cell(n)["bytes"] for n in NUMBERS], "label": [b"abc"[n % 3 : n % 3 + 1] for n in NUMBERS]}
    parquet.write_table(pyarrow.table(plain), tmp_path / "plain.parquet")
    assert_read(load_quietly(tmp_path / "plain.parquet"), grey)
