"""No label is dropped, merged or respelled without a word, and no column of groups is passed over."""

import csv
import io
import warnings

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config.data import DataConfig
from relvae.errors import InputError, Notice
from relvae.ingest.annotations import read_annotations
from relvae.ingest.columns import Columns
from relvae.ingest.sources import npz
from relvae.ingest.sources.source import Source
from relvae.spreadsheets import csv_bytes

ROWS = 240
IMAGES = np.zeros((ROWS, 4, 4), np.uint8)
PATIENTS = np.arange(ROWS) // 8
LABEL_OF_PATIENT = np.random.default_rng(0).integers(2, size=30)[PATIENTS]


def from_python(labels=None, table=None, **fields):
    source = npz.from_memory("the arrays", npz.given_arrays(IMAGES, labels, table))
    return read_annotations(source, DataConfig.parse(fields), labelling=False)


def from_table(columns, labelling=False, **fields):
    """The annotations of a typed table, in which each column's values repeat until it is full."""
    values = {name: np.resize([str(cell) for cell in cells], ROWS).astype(object) for name, cells in columns.items()}
    table = Columns("table.csv", np.arange(ROWS) + 2, values, by_hand=True)
    images = npz.from_memory("images", {"images": IMAGES}).images
    source = Source(images, table, label=table.first_of("label"), split=table.first_of("split"), has_table=True)
    return read_annotations(source, DataConfig.parse(fields), labelling)


def first_labels(annotations, count):
    names = [*annotations.classes.names, None]
    return [names[label] for label in annotations.labels[:count]]


def remarks(annotations):
    return "; ".join(annotations.columns.remarks)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-", "+", "++"], ["-", "+", "++"]),
        (["-", "1+", "2+", ""], ["-", "1+", "2+", None]),
        (["0", "0", "0", "+", "++"], ["0", "0", "0", "+", "++"]),
        (["007", "012", "040"], ["007", "012", "040"]),
        (["2.10", "2.20"], ["2.10", "2.20"]),
        (["1.0", "2.0", "10"], [1, 2, 10]),
        (["-1.5", "0"], [-1.5, 0.0]),
        (["0,5", "1", "1,5"], [0.5, 1.0, 1.5]),
        (["True", "False"], [True, False]),
        (["TRUE", "FALSE", "NA"], ["TRUE", "FALSE", None]),
    ],
    ids=str,
)
def test_a_typed_label_comes_back_as_it_was_given(cells, expected):
    with warnings.catch_warnings(action="error", category=Notice):
        labels = first_labels(from_table({"label": cells}), len(cells))
    assert repr(labels) == repr(expected)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([False, True], [False, True]),
        ([False, True, None], [False, True, None]),
        ([0.25, 1.0, np.nan], [0.25, 1.0, None]),
        ([3, 10, None], [3, 10, None]),
        (["3", "10", None], ["3", "10", None]),
        (["True", "False"], ["True", "False"]),
        (["NA", "EU", "-"], ["NA", "EU", "-"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("container", [list, pandas.Series, pandas.Categorical])
def test_a_label_from_python_keeps_its_type(labels, expected, container):
    annotations = from_python(container(labels * (ROWS // len(labels))))
    assert repr(first_labels(annotations, len(labels))) == repr(expected)


def test_padded_codes_are_ordered_by_value_and_may_be_listed_in_classes():
    assert from_table({"label": ["040", "007", "100"]}).classes == (("007", "040", "100"), True)
    assert from_table({"label": ["040", "007"]}, classes=["040", "007"]).classes.names == ("040", "007")


@pytest.mark.parametrize(
    "cells", [["q", "Q", "r"], ["2.1", "2.10", "3.5"], ["AaBb", "aabb"], ["7", "007"], ["mild", "mild."]], ids=str
)
def test_names_that_may_differ_on_purpose_stay_apart_and_are_pointed_out(cells):
    with pytest.warns(Notice, match="are kept apart"):
        assert first_labels(from_table({"label": cells}), len(cells)) == cells


def test_typing_variants_become_the_commonest_spelling_unless_classes_lists_both():
    cells = ["mild", "mild", "Mild", "severe"]
    merged = from_table({"label": cells})
    assert first_labels(merged, 4) == ["mild", "mild", "mild", "severe"]
    assert "label 'Mild' is read as 'mild'" in remarks(merged)
    assert first_labels(from_table({"label": cells}, classes=["Mild", "mild", "severe"]), 4) == cells


@pytest.mark.parametrize("cells", [["NA", "EU", "AS"], ["Na", "K"], ["-", "mild"], ["null", "wt"]], ids=str)
def test_a_mark_that_may_be_a_class_is_asked_about(cells):
    table = {"label": [*cells, "other"]}
    with pytest.raises(InputError, match=f"does the label '{cells[0]}' mean that an image has none"):
        from_table(table)
    assert first_labels(from_table(table, unlabelled=False), 2) == cells[:2]
    assert first_labels(from_table(table, unlabelled=cells[0]), 2) == [None, cells[1]]


@pytest.mark.parametrize("mark", ["NA", "N/A", "#REF!", "unlabelled"])
def test_what_is_read_as_no_label_is_counted(mark):
    annotations = from_table({"label": ["mild", "severe", mark]})
    assert first_labels(annotations, 3) == ["mild", "severe", None]
    assert f"label '{mark}' is read as none in 80 rows" in remarks(annotations)


def test_a_factors_levels_are_read_as_labels_are():
    ((factor, values),) = from_table({"stain": ["-", "+", "++"]}, factors=["stain"]).factors.items()
    assert [factor.levels[int(value)] for value in values[:3]] == ["-", "+", "++"]


def test_a_declared_class_may_have_no_image_yet_but_a_typo_is_caught():
    annotations = from_table({"label": ["none", "mild"]}, classes=["none", "mild", "severe"])
    assert annotations.classes == (("none", "mild"), True)
    assert "no image has the class 'severe' yet" in remarks(annotations)
    with pytest.raises(InputError, match="no class 'mlid': did you mean 'mild'"):
        from_table({"label": ["none", "mild"]}, classes=["none", "mlid", "severe"])


def test_one_label_a_class_is_enough():
    annotations = from_table({"label": ["a", "b", *[""] * (ROWS - 2)]})
    assert first_labels(annotations, 3) == ["a", "b", None]


def test_an_id_is_no_label():
    with pytest.raises(InputError, match="If they are ids, set `label` to another column"):
        from_table({"label": [f"s{n}" for n in range(ROWS)]})


def test_label_false_means_that_there_are_none():
    with warnings.catch_warnings(action="error", category=Notice):
        annotations = from_table({"label": ["a", "b"], "grade": [1, 2]}, label=False)
    assert annotations.classes.names == ()
    assert (annotations.labels == -1).all()


def test_grades_under_another_name_are_asked_about_before_more_are_collected():
    with pytest.raises(InputError, match="set `label: grade`"):
        from_table({"grade": [1, 2, ""]}, labelling=True)
    with pytest.warns(Notice, match="To use one of rust, set `label`"):
        from_table({"rust": [1, 2, ""]}, labelling=True)


@pytest.mark.parametrize("read", [from_table, lambda table: from_python(table=table)], ids=["file", "python"])
@pytest.mark.parametrize("name", ["patient_id", "Subject", "PlantID", "group"])
def test_a_column_that_is_named_as_subjects_is_the_group(read, name):
    annotations = read({"label": LABEL_OF_PATIENT, name: PATIENTS, "lesion_id": np.arange(ROWS) // 4})
    assert annotations.group_column == name
    assert len(annotations.group_names) == 30


@pytest.mark.parametrize(
    "labels",
    [LABEL_OF_PATIENT, np.where(np.arange(ROWS) % 8 < 2, LABEL_OF_PATIENT.astype(str), ""), PATIENTS // 15],
    ids=["random", "partly labelled", "sorted"],
)
@pytest.mark.parametrize("values", [PATIENTS, [f"scan{n}.tif" for n in PATIENTS]], ids=["numbers", "names"])
def test_another_column_that_looks_like_groups_is_asked_about(labels, values):
    table = {"label": labels, "origin": values}
    with pytest.raises(InputError, match=r"set `group: origin`. Otherwise set `group: false`"):
        from_table(table)
    assert from_table(table, group=False).groups is None


def test_columns_that_are_no_groups_are_left_alone():
    percent = np.random.default_rng(1).integers(40, size=ROWS)
    grades = percent // 10
    table = {
        "label": grades,
        "percent": percent,
        "area": percent * 0.37,
        "finer": [f"kind {grade}{value % 2}" for grade, value in zip(grades, percent, strict=True)],
        "class_id": grades + 100,
        "image_id": np.arange(ROWS),
        "patient_id": np.arange(ROWS),
        "day": [f"day {n % 30}" for n in range(ROWS)],
    }
    assert from_table(table).group_column is None
    assert from_table({"label": PATIENTS, "subject": PATIENTS}).group_column is None


@pytest.mark.parametrize("text", ["+", "++", "-", "+/-", "-1.5", "+2", "-1e-05", "-ve"])
def test_a_grade_or_a_number_is_written_as_it_is(text):
    assert csv_bytes([[text]]).decode() == f"{text}\r\n"


@given(st.sampled_from("=+-@"), st.sampled_from(["1+1", "A1", "SUM(A1:A9)", "+B2", "1*2", "2e3+C4"]))
def test_a_formula_stays_text(start, rest):
    (row,) = csv.reader(io.StringIO(csv_bytes([[start + rest]]).decode()))
    assert row == [f"'{start}{rest}"]


@pytest.mark.parametrize("names", [[False, True], [0.5, 1.5], ["007", "012"], ["-", "+"]], ids=str)
def test_a_stored_model_predicts_the_labels_that_it_was_given(names, tmp_path):
    kinds = np.arange(120) % 2
    features = np.random.default_rng(0).normal(size=(120, 8)) + 10 * np.eye(8)[kinds]
    labels = np.array(names)[kinds]
    relvae.train({"steps": 20}, features=features, labels=labels, out=tmp_path / "model")
    model = relvae.load(tmp_path / "model")
    assert repr(sorted(model.classes)) == repr(sorted(names))
    assert model.predict(features).label.tolist() == labels.tolist()
