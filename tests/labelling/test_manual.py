"""The commands of docs/labelling.md that need no browser, as they stand there, with a tiny backbone."""

import re
import shlex
import shutil

import pandas
import pytest

import relvae
from tests import harness
from tests.backbones import tiny
from tests.labelling.conftest import colour_of, winner_of

PAGE = (harness.REPOSITORY / "docs/labelling.md").read_text()
TINY = harness.settings(backbone=tiny.OWN, image_size=16, steps=40)


@pytest.fixture(autouse=True)
def folder(leaves, tmp_path, monkeypatch):
    shutil.copytree(leaves, tmp_path / "leaves")
    monkeypatch.chdir(tmp_path)


def run(heading):
    """Runs the commands of one section, and fills in the tables that `suggest` writes."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n## ")[0]
    for line in "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines():
        _, command, source, *rest = shlex.split(line)
        harness.relvae(command, source, *rest, *(TINY if source == "leaves" else []))
        if command == "suggest":
            answer(rest[-1])


def answer(path):
    table = pandas.read_csv(path)
    if "label" in table:
        table["label"] = table.file.map(colour_of)
    else:
        table["winner"] = [*map(winner_of, table.left, table.right)]
    table.to_csv(path, index=False)


def splits_of(folder):
    return pandas.read_csv(f"{folder}/splits.csv", index_col="image").sort_index()


def test_from_a_folder_with_no_labels_through_two_rounds_to_predictions():
    run("Without the page")
    harness.relvae("predict", "model2", "leaves", "--out", "predictions.csv")
    first = splits_of("model1")
    second = splits_of("model2")
    predictions = pandas.read_csv("predictions.csv")
    assert set(second.split) == {"train"}
    assert second.fold.count() == 48
    assert (first.label.count(), second.label.count()) == (60, 120)
    assert (predictions.label == predictions.file.map(colour_of)).mean() > 0.7


def test_of_two_rounds_of_pairs_all_train_and_those_that_were_chosen_do_not_score():
    for number, source in enumerate(["leaves", "order1"], 1):
        settings = TINY if source == "leaves" else []
        tables = harness.settings(pairs=["pairs1.csv", "pairs2.csv"][:number])
        harness.relvae("suggest", source, "--pairs", "--count", 100, "--out", f"pairs{number}.csv", *settings)
        answer(f"pairs{number}.csv")
        harness.relvae("train", source, *tables, "--out", f"order{number}", *settings)
    splits = splits_of("order2")
    pairs = pandas.read_csv("pairs2.csv")
    assert set(splits.split) == {"train"}
    assert set(pairs.split) == {"train"}
    assert splits.fold.count() > 0
    assert "relation_accuracy/Gr" in "".join(relvae.load("order2").metrics)


def test_a_wrong_label_is_listed_by_train_and_its_correction_gets_in():
    labels = pandas.DataFrame({"file": [f"{number:03}.png" for number in range(0, 300, 3)]})
    labels["label"] = labels.file.map(colour_of)
    labels.loc[0, "label"] = "red"
    labels.to_csv("answers.csv", index=False)
    harness.relvae("train", "leaves", "--set", "more_labels=[answers.csv]", "--out", "model", *TINY)
    doubtful = pandas.read_csv("model/doubtful.csv", index_col="file", dtype=str)
    assert doubtful[:5].loc["000.png"].tolist()[:2] == ["red", "blue"]
    doubtful.loc["000.png", "label"] = "blue"
    doubtful.to_csv("fixes.csv")
    run("Correct doubtful labels")
    assert splits_of("corrected").label["000.png"] == "blue"
