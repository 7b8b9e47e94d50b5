"""The table of answers loses nothing, whoever else writes to it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.backbones import tiny
from tests.data.conftest import line, load_quietly
from tests.labelling.conftest import colour_of
from tests.labelling.served import served


@pytest.fixture
def out(tmp_path):
    return tmp_path / "answers.csv"


@pytest.fixture
def client(leaves, out):
    with served(leaves, out) as client:
        yield client


def names_of(items):
    return [item["names"][0] for item in items]


def test_an_answer_is_on_disk_at_once_and_a_restart_goes_on(leaves, out):
    with served(leaves, out, judge="ana") as client:
        first = client.answer(5)
        skipped = client.state()["hand"][0]
        client.post(skipped, "")
        rows = client.rows()
        options = client.state()["options"]
    assert rows.file.tolist() == names_of([*first, skipped])
    assert rows.label.tolist() == [*map(colour_of, names_of(first)), ""]
    assert set(rows.judge) == {"ana"}
    assert set(rows.seconds) == {"1.5"}
    with served(leaves, out) as client:
        assert client.state()["options"] == options
        client.answer(5)
        assert client.rows().file.nunique() == 11


def test_an_answer_can_be_changed_and_taken_back(client):
    first, second, third = client.answer(3)
    client.post(first, "violet")
    client.post(second, None)
    assert client.rows().file.tolist() == names_of([first, third])
    assert [item["answer"] for item in client.get("history")["items"]] == [third["answer"], "violet"]
    assert client.post(third, "VIOLET").json()["written"] == ["violet"]


def test_two_tabs_get_other_images_and_neither_replaces_an_answer_unseen(client):
    mine = client.state("a")["hand"]
    assert not set(names_of(mine)) & set(names_of(client.state("b")["hand"]))
    client.post(mine[0], "blue", "b")
    assert client.post(mine[0], "red", "a").status_code == 409
    assert client.rows().label.tolist() == ["blue"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(client.answer, [15, 15], "ab"))
    assert client.rows().file.nunique() == 31


def test_two_judges_share_a_table_and_each_edits_their_own_rows(leaves, out):
    asking = {"pairs": True, "question": "Which is redder?"}
    with served(leaves, out, judge="ana", **asking) as ana, served(leaves, out, judge="ben", **asking) as ben:
        with ThreadPoolExecutor() as pool:
            of_ana, _ = pool.map(lambda client: client.answer(10), [ana, ben])
        ben.post(of_ana[0] | {"answer": None}, "tie")
        ben.post(of_ana[1] | {"answer": None}, None)
        assert ana.rows().judge.value_counts().to_dict() == {"ana": 10, "ben": 11}
        assert ana.get("history")["items"] == of_ana[::-1]


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_edits_in_a_spreadsheet_are_kept(client, out, separator, encoding):
    asked = client.answer(4)
    following = client.state()["hand"][0]["names"][0]
    edited = client.rows().drop(index=1, columns="split").rename(columns=str.title).assign(Note="=très, bien")
    edited.loc[0, "Label"] = "violet"
    edited.loc[9] = [following, "grey", "", "", ""]
    text = "My labels\n" + edited.to_csv(sep=separator, index=False)
    out.write_text(text.rstrip(), encoding=encoding)

    later = client.answer(1)
    rows = client.rows(sep=separator, skiprows=1)
    assert out.read_text().startswith("My labels\n")
    assert rows.File.tolist() == [*names_of([asked[0], *asked[2:]]), following, *names_of(later)]
    assert rows.Label[[0, 3]].tolist() == ["violet", "grey"]
    assert rows.Note.tolist() == ["=très, bien"] * 3 + ["", ""]
    assert client.state()["restored"] == 0


def test_saving_an_older_copy_keeps_its_edits_and_the_answers_given_since(client, out):
    first, second, _ = client.answer(3)
    opened = client.rows()
    client.post(second, "grey")
    *_, last = client.answer(4)
    client.post(last, None)
    expected = client.rows().set_index("file").label.to_dict() | {first["names"][0]: "violet"}
    opened.loc[0, "label"] = "violet"
    for _ in range(2):
        opened.to_csv(out, index=False)
        assert client.state()["restored"] > 0
        assert client.rows().set_index("file").label.to_dict() == expected


def test_a_table_that_is_gone_is_written_again_and_one_that_is_damaged_is_left_alone(client, out):
    client.answer(3)
    out.unlink()
    client.answer(1)
    whole = out.read_text()
    assert len(client.rows()) == 4

    item = client.state()["hand"][0]
    out.write_text(whole + '"001.png,blue')
    assert "a quote is not closed" in client.post(item, "blue").text
    assert out.read_text() == whole + '"001.png,blue'
    out.write_text(whole)
    assert client.post(item, "blue").ok


def test_names_and_classes_that_look_like_formulas_stay_text_and_go_back_in(leaves, tmp_path, out):
    folder = tmp_path / "odd"
    folder.mkdir()
    for number in range(30):
        shutil.copy(leaves / f"{number:03}.png", folder / f'={number},".png')
    with served(folder, out) as client:
        for number in range(30):
            client.post(client.state()["hand"][0], ["=A1", "@b"][number // 2 % 2])
        assert client.state()["hand"] == []
        assert {text[0] for text in [*client.rows().file, *client.rows().label]} == {"'"}
    assert load_quietly(folder, more_labels=out, image_size=8, backbone=tiny.OWN).classes == ("=A1", "@b")


def test_a_label_of_the_dataset_is_corrected_by_a_row_that_names_it(leaves, tmp_path, out):
    labels = {f"{number:03}.png": colour_of(f"{number:03}") for number in range(0, 300, 3)} | {"000.png": "red"}
    table = tmp_path / "labels.csv"
    table.write_text("file,label\n" + "".join(f"{leaves / name},{label}\n" for name, label in labels.items()))
    with served(table, out) as client:
        client.learn()
        doubted = client.get("doubtful")["items"]
        (wrong,) = [item for item in doubted[:5] if item["names"][0].endswith("000.png")]
        assert set(wrong) == {"images", "names", "answer"}
        client.post(wrong, "blue")
        assert client.rows()[["label", "replaces", "split"]].values.tolist() == [["blue", "red", ""]]
        assert "1 labels corrected by answers.csv" in line(load_quietly(table, more_labels=out, image_size=8))
        client.post(wrong | {"answer": "blue"}, "red")
        assert client.rows().empty
