"""A table as spreadsheets save it gives the same run as a clean one, or a message that names the row."""

import io

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from relvae.errors import InputError, Notice
from relvae.ingest import tables
from relvae.ingest.columns import Columns
from relvae.relations import FactorKind
from tests.data.conftest import in_source_order, line, load, load_quietly

FIELDS = {"factors": ["angle", "site"], "group": "subject"}
CLEAN = "file,label,angle,site,subject\n" + "".join(
    f"png/{n:05}.png,{n % 3 if n % 4 else ''},{n * 0.75 - 20},{('Köln', 'Genève')[n % 2]},{n // 3}\n"
    for n in range(120)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, grey):
    png = tmp_path_factory.mktemp("table") / "png"
    png.mkdir()
    for n, image in enumerate(grey):
        Image.fromarray(image).save(png / f"{n:05}.png")
    return png.parent


def written(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def as_frame(**options):
    return pandas.read_csv(io.StringIO(CLEAN), **options)


def workbook(frame, **options):
    buffer = io.BytesIO()
    with pandas.ExcelWriter(buffer) as book:
        pandas.DataFrame({"About": ["Scans of 2026"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Scans", **options)
    return buffer.getvalue()


EUROPEAN = as_frame().to_csv(sep=";", decimal=",", index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
VARIANTS = {
    "semicolons.csv": EUROPEAN,
    "windows.csv": EUROPEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "title.csv": f"Scans, 2026\nExported by me\n\n{EUROPEAN}",
    "padded.csv": f"sep=;\nScans;;;;\n;;;;\n{EUROPEAN};;;;\n",
    "empty-rows.csv": CLEAN.replace("\n", "\n\n", 9),
    "capitals.csv": HEADER.upper() + "".join(LINES).replace("Köln", "KÖLN", 5).replace("png/", "PNG/"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "no-endings.csv": CLEAN.replace("png/", "").replace(".png", ""),
    "other-machine.csv": CLEAN.replace("png/", "C:\\Users\\me\\png\\"),
    "reversed.csv": HEADER + "".join(reversed(LINES)),
    "joined.csv": HEADER + "".join(LINES[:50]) + HEADER + "".join(LINES[50:]),
    "total.csv": CLEAN + "Total,,12,,\n",
    "pandas.csv": as_frame().to_csv(na_rep="NA", quoting=1),
    "title.xlsx": workbook(as_frame(), startrow=2, startcol=1, index=False),
    "zeros-dropped.xlsx": workbook(as_frame().assign(file=range(120)), index=False),
    "table.jsonl": as_frame().to_json(orient="records", lines=True),
    "r.tsv": as_frame().set_axis(range(1, 121)).to_csv(sep="\t", index_label=False, quoting=2),
    "r.txt": as_frame().set_axis(range(1, 121)).to_csv(sep=" ", index_label=False, na_rep="NA"),
    "converted.csv": as_frame().to_csv().replace(".png", ".dcm"),
    "addresses.csv": CLEAN.replace("png/0", "https://example.org/bucket/png/%30").replace(".png", ".png?key=1"),
    "local-files.csv": CLEAN.replace("png/", "/data/local-files/?d=scans/png/"),
    "commas-in-every-row.csv": "".join(row + ";weight, g\n" for row in EUROPEAN.splitlines()),
    "semicolons-in-every-row.csv": "".join(row + ",a;b;c;d;e;f;g\n" for row in CLEAN.splitlines()),
    "quotes.tsv": "".join(row.replace(",", "\t") + '\t"big" one\n' for row in CLEAN.splitlines()),
    "inches.tsv": "".join(
        row.replace(",", "\t") + ('\t"big\n', '\t5"\n')[n % 2] for n, row in enumerate(CLEAN.splitlines(), 1)
    ),
    "long-note.csv": HEADER.replace("\n", ",note\n") + "".join(LINES).replace("\n", f",{'x' * 140_000}\n", 1),
    "table.parquet": as_frame().to_parquet(),
}


def test_a_clean_table(folder, grey):
    dataset = load_quietly(written(folder, CLEAN), **FIELDS)
    assert (in_source_order(dataset)[:, 0] == grey).all()
    assert in_source_order(dataset, "labels").tolist() == [n % 3 if n % 4 else -1 for n in range(120)]
    assert [factor.kind for factor in dataset.factors] == [FactorKind.CONTINUOUS, FactorKind.CATEGORIES]
    for split in dataset.splits.values():
        numbers = split.table.file.str[4:9].astype(int)
        assert (split.factors["angle"] == numbers * 0.75 - 20).all()
        assert (split.table.angle == numbers * 0.75 - 20).all()
        assert (split.factors["site"] == (split.table.site == "Köln")).all()


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_to_save_it_gives_the_same_data(folder, name):
    clean = load(written(folder, CLEAN), **FIELDS)
    assert load_quietly(written(folder, VARIANTS[name], name), **FIELDS).hash == clean.hash


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (CLEAN.replace("00007", "00700"), {}, "row 9: there is no image 'png/00700.png'"),
        (CLEAN.replace("00000", "00700"), {}, "row 2: there is no image"),
        ("Title\n\n" + CLEAN.replace("00007", "00005"), {}, "row 11: 'png/00005.png' is in row 9 too"),
        (CLEAN + "See also,,12,,\n", {}, "row 122: there is no image 'See also'"),
        (CLEAN.replace("png/00007.png", ""), {}, "row 9: file is empty"),
        (CLEAN.replace(",-17.0,", ",-17 deg,"), FIELDS, "row 6: angle is '-17 deg'"),
        (CLEAN.replace(",-17.0,", ",-17,0,"), FIELDS, "row 6: it has 6 values, and the header 5"),
        (CLEAN.replace(",-17.0,", ',"-17,0",'), FIELDS, "row 6: .* another decimal mark"),
        (CLEAN.replace(",-17.0,", ',"-17,'), FIELDS, "a quote is not closed"),
        (CLEAN.replace("05.png,2", "05.png,?"), {}, r"row 7: label is '\?'.*`unlabelled`"),
        (CLEAN.replace(",1\n", ",\n"), FIELDS, "row 5: subject is empty"),
        (CLEAN.replace("site", "split"), {}, "row 2: split is 'Köln'"),
        (CLEAN.replace("site", "Label"), {}, "two columns"),
        ("".join(LINES), {}, "has no header"),
        (as_frame().to_csv().replace("png/", "jpg/"), {}, "no column of .* names images"),
        (as_frame().assign(mask=as_frame().file[::-1].values).to_csv(), {}, "'file' and 'mask' name different images"),
        (CLEAN, {"label": "lable"}, "did you mean 'label'"),
        (CLEAN, {"factors": ["label"]}, "is the label already"),
        (CLEAN, {"factors": ["site=Köln<Bonn"]}, "row 3: site is 'Genève', which is not among its levels"),
        (CLEAN.replace(",K", " mm,K").replace(",G", " mm,G"), FIELDS, "120 levels.*as plain numbers"),
        (CLEAN, {"group": "site"}, "in 2 groups"),
        (CLEAN, {"image_column": "files"}, "did you mean 'file'"),
        (CLEAN.replace("png/", "").replace(".png", "x.dcm"), {}, "00000x.dcm is DICOM"),
        (CLEAN.replace("png/00007.png", "7x.nii.gz"), {}, "row 9: .*is NIfTI"),
        (as_frame().drop(columns="file").to_csv(), {}, "row numbers"),
        (as_frame().assign(file=lambda rows: "scan " + rows.index.astype(str)).to_csv(index_label="id"), {}, "row num"),
        (HEADER, {}, "no rows under its header"),
        (as_frame().assign(angle="1.234", mass="1.234,5").to_csv(sep="\t"), FIELDS, "a fraction or over a thousand"),
        ("", {}, "is empty"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_named_with_its_row(folder, content, fields, message):
    with pytest.raises(InputError, match=message):
        load(written(folder, content), **fields)


def test_images_may_be_elsewhere_and_those_not_listed_are_counted(folder, tmp_path):
    table = written(tmp_path, HEADER + "".join(LINES[:100]).replace("png/", ""))
    assert "left out 20, not in the table" in line(load(table, image_folder=str(folder / "png")))


def test_a_name_that_two_images_have_is_refused(save, tmp_path):
    folder = save(path=lambda n: f"{n // 60}/{n % 60}.png")
    with pytest.raises(InputError, match=r"row 2: '0.png' may be 0/0.png or 1/0.png"):
        load(written(folder, "file\n" + "".join(f"{n}.png\n" for n in range(60))))


def test_a_label_column_of_another_name_is_pointed_out(folder):
    with pytest.warns(Notice, match="To use one of grade, angle, site, set `label`"):
        assert not load(written(folder, CLEAN.replace("label", "grade"))).classes


def test_none_is_a_grade_and_na_is_one_if_listed(folder):
    grades = as_frame().assign(label=np.resize(["None", "mild", "NA", ""], 120))
    assert load(written(folder, grades.to_csv())).classes == ("mild", "None")
    assert load(written(folder, grades.to_csv()), classes=["none", "mild", "NA"]).classes == ("None", "mild", "NA")


@pytest.mark.parametrize("name", ["≥10", "4°C", "Größe", "œ", "葉"])
def test_utf8_is_read_as_utf8(folder, name):
    table = as_frame().assign(label=np.resize(["few", name], 120)).to_csv(index=False)
    dataset = load_quietly(written(folder, table))
    assert set(dataset.classes) == {"few", name}
    assert "UTF-8" not in line(dataset)


def test_the_line_names_the_columns_and_an_assumed_encoding(folder):
    data_line = line(load(written(folder, CLEAN.encode("cp1252"))))
    assert "images from the column file, labels from the column label" in data_line
    assert "table.csv is not UTF-8 and was read as windows-1252" in data_line
    assert "save it as CSV UTF-8" in data_line


def test_row_names_do_not_name_numbered_files(folder):
    table = as_frame().iloc[::-1].reset_index(drop=True).to_csv().replace("png/", "").replace(".png", ".dcm")
    assert load_quietly(written(folder, table), **FIELDS).hash == load(written(folder, CLEAN), **FIELDS).hash


def test_merged_cells_hold_for_all_their_rows_and_a_sheet_of_codes_lists_no_images(folder):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [("Scans",), ("label", "id"), *((n // 4 % 3, n) for n in range(120))]:
        sheet.append(row)
    for cells in ["A1:B1", *(f"A{row}:A{row + 3}" for row in range(3, 123, 4))]:
        sheet.merge_cells(cells)
    key = book.create_sheet("Key")
    for row in [("code", "means"), *enumerate("abc")]:
        key.append(row)
    book.save(folder / "merged.xlsx")
    assert in_source_order(load_quietly(folder / "merged.xlsx"), "labels").tolist() == [n // 4 % 3 for n in range(120)]


def sheet_of_labels():
    book = openpyxl.Workbook()
    for row in [("file", "label", "twice"), *((f"png/{n:05}.png", n % 3, f"=B{n + 2}*2") for n in range(120))]:
        book.active.append(row)
    return book


def test_a_formula_without_a_value_is_refused_if_its_column_is_used(folder):
    sheet_of_labels().save(folder / "formulas.xlsx")
    assert load_quietly(folder / "formulas.xlsx").classes == (0, 1, 2)
    with pytest.raises(InputError, match="row 2: twice is a formula without a stored value"):
        load(folder / "formulas.xlsx", label="twice")


def test_formatting_in_a_sheets_last_cell_adds_no_rows(folder):
    book = sheet_of_labels()
    book.active["XFD1048576"].number_format = "0.00"
    book.save(folder / "formatted.xlsx")
    (sheet,) = tables.read_sheets(folder / "formatted.xlsx", fits=bool)
    assert len(sheet.rows) == 121
    assert sheet.rows[1] == ["file", "label", "twice"]


def test_parquet_keeps_its_types(folder):
    grades = pandas.Categorical.from_codes(np.arange(120) % 3, ["none", "mild", "severe"], ordered=True)
    table = as_frame().assign(label=grades, stage=grades[::-1], site=np.resize(["01", "02", "10"], 120))
    dataset = load_quietly(written(folder, table.to_parquet(), "t.parquet"), factors=["site", "stage"], group="subject")
    assert dataset.classes == ("none", "mild", "severe")
    assert dataset.ordered
    assert [factor.kind for factor in dataset.factors] == [FactorKind.CATEGORIES, FactorKind.ORDERED]
    assert dataset.factors[1].levels == dataset.classes
    assert isinstance(dataset.splits["val"].table.subject[0], str)


def test_a_table_too_large_for_memory_is_called_so(folder, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(tables, "_read_text", exhausted)
    with pytest.raises(InputError, match="too large for the memory"):
        load(written(folder, CLEAN))


def numbers(texts, semicolons=False):
    columns = Columns("t", np.arange(len(texts)), {"x": np.array(texts, dtype=object)}, True, semicolons)
    return columns.numbers("x", "").tolist()


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_numbers_are_read_under_any_marks(hundredths, marks):
    texts = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in hundredths]
    assert numbers(texts) == [n / 100 for n in hundredths]


def test_a_mark_that_may_mean_either_is_refused():
    assert numbers(["1.234", "12"]) == [1.234, 12]
    assert numbers(["1,234", "0,500"]) == [1.234, 0.5]
    for texts, semicolons in ((["1,234", "12"], False), (["1.234", "12"], True)):
        with pytest.raises(InputError, match="a fraction or over a thousand"):
            numbers(texts, semicolons)
