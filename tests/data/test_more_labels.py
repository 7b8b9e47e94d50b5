"""Labels and judgements that arrive in rounds."""

import numpy as np
import pytest

from relvae.data.changes import compare
from relvae.data.summary import splits_csv
from relvae.errors import InputError
from tests.data.conftest import in_source_order, line, load, load_quietly, split_by_name

CLASSES = ("mild", "severe")


def filled(path, rows, header="file,label"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path.name


def stored(dataset, folder):
    (folder / "splits.csv").write_bytes(splits_csv(dataset))
    return folder


def changes(before, after):
    return str(compare(before.prepared, after.prepared))


@pytest.fixture
def partly(save):
    """A folder in which the first 40 images have a label."""
    return save(path=lambda n: f"{CLASSES[n % 2]}/{n}.png" if n < 40 else f"{n}.png")


def test_filled_tables_add_their_labels_and_move_no_image(partly, tmp_path):
    first = filled(tmp_path / "1.csv", [(f"{n}.png", CLASSES[n % 2].upper() if n < 60 else "") for n in range(40, 65)])
    second = filled(tmp_path / "2.csv", [(CLASSES[n % 2], n) for n in range(30, 70)], "Label,File")
    before = load(partly)
    after = load_quietly(partly, more_labels=[first, second])
    assert in_source_order(after, "labels").tolist() == [0, 1] * 35 + [-1] * 50
    assert after.classes == CLASSES
    assert split_by_name(after) == split_by_name(before)
    assert "20 labels added from 1.csv, where 5 rows are empty; 'MILD' is read as 'mild'" in line(after)
    assert "10 labels added from 2.csv" in line(after)
    assert changes(before, after) == "30 labels were added"


def test_data_without_any_label_keeps_its_split_too(npz, tmp_path):
    path = npz(labels=None)
    table = filled(tmp_path / "1.csv", [(n, n % 2) for n in range(60)])
    before = load(path)
    after = load_quietly(path, more_labels=table)
    assert split_by_name(after) == split_by_name(before)
    assert after.classes == (0, 1)
    only_training = filled(tmp_path / "2.csv", [(n, n % 2) for n in before.splits["train"].names])
    with pytest.raises(InputError, match=r"0 of the \d+ val images have a label"):
        load(path, more_labels=only_training)


def test_a_table_may_state_a_new_labels_split(partly, tmp_path):
    table = filled(tmp_path / "1.csv", [(50, "test", "mild"), (51, "", "severe"), (52, "val", "")], "file,split,label")
    before = split_by_name(load(partly))
    after = split_by_name(load(partly, more_labels=[table]))
    assert after == before | {"50.png": "test"} != before


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(41, "mild"), (2, "severe")], r"2\.csv, row 3: 2 is 'severe' here, and 'mild' in .*data\."),
        ([(40, "severe")], r"2\.csv, row 2: 40 is 'severe' here, and 'mild' in .*1\.csv"),
        ([(400, "mild")], "row 2: there is no image '400'"),
    ],
    ids=range(3),
)
def test_a_contradiction_or_an_unknown_image_is_named(partly, tmp_path, rows, message):
    tables = [filled(tmp_path / "1.csv", [(40, "mild")]), filled(tmp_path / "2.csv", rows)]
    with pytest.raises(InputError, match=message):
        load(partly, more_labels=tables)


def test_a_list_of_pairs_is_read_as_one_table(npz, tmp_path):
    rows = [(a, b, "left") for a, b in np.random.default_rng(0).permutation(120).reshape(60, 2)]
    parts = {"1.csv": rows[:40], "2.csv": rows[40:], "empty.csv": [(1, 2, "")], "all.csv": rows}
    *rounds, whole = (filled(tmp_path / name, part, "left,right,winner") for name, part in parts.items())
    path = npz()
    assert load(path, pairs=rounds).hash == load(path, pairs=whole).hash
    first = load(path, pairs=rounds[:1])
    later = load(path, stored(first, tmp_path), pairs=rounds)
    assert changes(first, later) == "20 pairs were added"


def test_other_changes_are_counted(npz, grey, labels):
    before = load(npz(images=grey[:100], labels=labels[:100] % 2))
    after = load(npz(images=grey[1:102], labels=np.append(0, labels[2:102] % 2)))
    expected = "2 images were added, 1 image was removed, 2 labels were added, 1 label was changed"
    assert sorted(changes(before, after).split(", ")) == sorted(expected.split(", "))


def test_a_correction_names_the_label_that_it_replaces(partly, tmp_path):
    first = filled(tmp_path / "1.csv", [(40, "mild")])
    rows = [(2, "MILD", "severe"), (40, "mild", "severe"), (3, "severe", ""), (5, "severe", "severe")]
    corrections = filled(tmp_path / "2.csv", rows, "file,replaces,label")
    dataset = load_quietly(partly, more_labels=[first, corrections])
    assert in_source_order(dataset, "labels")[[2, 40, 3, 5]].tolist() == [1, 1, 1, 1]
    assert "2 labels corrected by 2.csv (2 from 'mild' to 'severe', 40 from 'mild' to 'severe')" in line(dataset)


@pytest.mark.parametrize("replaces", ["", "severe", "healthy"])
def test_a_correction_of_another_label_than_the_image_has_is_refused(partly, tmp_path, replaces):
    table = filled(tmp_path / "1.csv", [(2, replaces, "severe")], "file,replaces,label")
    with pytest.raises(InputError, match="if this row is a correction, write 'mild' in its column `replaces`"):
        load(partly, more_labels=table)
