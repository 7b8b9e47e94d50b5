"""What a folder's subfolders and tables mean, and which images the names in a table find."""

import shutil

import numpy as np
import pytest

import relvae
from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.ingest.annotations import read_annotations
from relvae.ingest.given import open_images
from relvae.ingest.sources.choice import open_source
from relvae.progress import SILENT

NUMBERS = range(120)


def read(path, **fields):
    """The source and its annotations, for which no image is decoded."""
    config = DataConfig.parse({"dataset": str(path)} | fields)
    source = open_source(config, {}, SILENT, None)
    return source, read_annotations(source, config, labelling=False)


def labels_by_name(path, **fields):
    source, annotations = read(path, **fields)
    names = [*annotations.classes.names, None]
    return {name: names[label] for name, label in zip(source.names, annotations.labels, strict=True)}


def write_table(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def test_a_folders_rows_are_its_paths_sorted_as_text(save):
    folder = save(path=lambda n: f"{('rust', 'rust-severe')[n % 2]}/{n}.png")
    as_text = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.png"))
    assert open_images(folder).names == as_text
    source, _ = read(folder)
    assert [as_text[row] for row in source.user_rows] == source.names
    write_table(folder / "labels.csv", "file,label", [(name, name[:5]) for name in reversed(as_text)])
    source, _ = read(folder)
    assert [as_text[row] for row in source.user_rows] == source.names


@pytest.mark.parametrize(
    "names",
    [("DCIM/100CAM", "DCIM/101CAM"), ("100CANON", "101_PANA"), ("batch1", "Batch 2"), ("2024-05-01", "20240502")],
    ids=str,
)
def test_folders_of_a_camera_a_batch_or_a_day_are_asked_about(save, names):
    folder = save(path=lambda n: f"{names[n % 2]}/{n}.png")
    with pytest.raises(InputError, match=r"set `label: false`. If they are, set `label: folder`"):
        read(folder)
    assert list(labels_by_name(folder, label=False).values()) == [None] * 120
    assert labels_by_name(folder, label="folder")[f"{names[0]}/0.png"] == names[0].removeprefix("DCIM/")
    assert len(read(folder, label=False, group="folder")[1].group_names) == 2


def test_labels_may_be_added_to_folders_that_are_no_classes(save, tmp_path):
    folder = save(path=lambda n: f"{('north', 'south')[n % 2]}/{n}.png")
    write_table(tmp_path / "round.csv", "file,label", [(n, "abc"[n % 3]) for n in range(30)])
    labels = labels_by_name(folder, label=False, more_labels="round.csv")
    assert labels["south/1.png"] == "b"
    assert labels["south/31.png"] is None


def test_a_table_of_labels_in_the_folder_wins_or_is_asked_about(save):
    folder = save(path=lambda n: f"{('north', 'south')[n // 60]}/{n}.png")
    expected = {f"{('north', 'south')[n // 60]}/{n}.png": "abc"[n % 3] for n in NUMBERS}
    table = write_table(folder / "Labels.csv", "file,label", expected.items())
    assert labels_by_name(folder) == expected
    assert set(labels_by_name(folder, label="folder").values()) == {"north", "south"}

    write_table(table, "file,grade", expected.items())
    assert labels_by_name(folder, label="grade") == expected
    table.rename(folder / "my sheet.csv")
    with pytest.raises(InputError, match=r"does the column grade of .*my sheet\.csv hold the labels"):
        read(folder)

    write_table(folder / "my sheet.csv", "file,label,confidence,p_a", [(*row, 1, 1) for row in expected.items()])
    assert set(labels_by_name(folder).values()) == {"north", "south"}


def test_a_run_folder_among_the_classes_is_no_data(save):
    folder = save()
    before = labels_by_name(folder)
    relvae.train({"dataset": str(folder), "steps": 2}, out=folder / "7")
    assert list((folder / "7").rglob("*.png"))
    assert labels_by_name(folder) == before
    assert open_images(folder).names == sorted(before)


def test_pairs_and_more_labels_may_name_images_from_their_own_folder(save, tmp_path):
    folder = save(path=lambda n: f"p{n}.png")
    write_table(tmp_path / "pairs.csv", "a,b", [("data/p12.png", "data\\p3.png")])
    more = write_table(tmp_path / "rounds/1.csv", "file,grade", [(f"../data/p{n}.png", n % 2) for n in range(20)])
    source, annotations = read(folder, pairs="pairs.csv", more_labels=str(more))
    assert [source.names[image] for image in annotations.links().ravel()] == ["p12.png", "p3.png"]
    assert annotations.labels[source.find("p13.png")] == 1
    assert "20 labels added from 1.csv (its column grade)" in annotations.columns.remarks


def test_more_labels_keep_the_datasets_spelling_and_tell_what_was_skipped(save, tmp_path):
    folder = save(path=lambda n: f"{('007', 'NA')[n % 2]}/{n}.png" if n < 40 else f"{n}.png")
    write_table(tmp_path / "1.csv", "file,label", [(40, 7), (41, "NA"), (42, ""), (43, "N/A"), (44, ""), (0, "")])
    write_table(tmp_path / "2.csv", "file,label", [(44, "007")])
    rounds = ["1.csv", "2.csv"]
    labels = labels_by_name(folder, more_labels=rounds)
    assert [labels[f"{n}.png"] for n in range(40, 45)] == ["007", "NA", None, None, "007"]
    source, annotations = read(folder, more_labels=rounds)
    assert [source.names[image] for image in np.flatnonzero(annotations.added.is_skipped)] == ["42.png", "43.png"]


def test_a_new_table_never_finds_training_images_of_the_same_names(save, tmp_path):
    folder = save(path=lambda n: f"{('train', 'test')[n // 60]}/{n % 60}.png")
    names = [(f"{n}.png",) for n in range(60)]
    training = write_table(folder / "train.csv", "file", names)
    config = DataConfig(dataset=str(training), image_folder=str(folder / "train"))

    def first_file(table):
        return open_images(table, config).images.files[0]

    assert first_file(training) == str(folder / "train/0.png")
    assert first_file(write_table(folder / "test/list.csv", "file", names)) == str(folder / "test/0.png")
    with pytest.raises(InputError, match=r"may be test/0.png or train/0.png"):
        first_file(write_table(folder / "test.csv", "file", names))
    with pytest.raises(InputError, match="move the table to its images"):
        first_file(write_table(tmp_path / "elsewhere/test.csv", "file", names))
    shutil.rmtree(folder / "test")
    with pytest.raises(InputError, match=r"fits only train/0.png, which is in the model's own dataset"):
        first_file(folder / "test.csv")
    assert first_file(write_table(folder / "some.csv", "file", [("train/5.png",)])) == str(folder / "train/5.png")
