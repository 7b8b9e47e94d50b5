"""The commands of docs/labelling.md, as they stand there, with a tiny backbone."""

import re
import shlex

import pandas
import pytest

from tests import harness
from tests.backbones import tiny

PAGE = (harness.REPOSITORY / "docs/labelling.md").read_text()
TINY = harness.settings(backbone=tiny.OWN, image_size=16, steps=40)
COLOURS = list(tiny.COLOURS)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the page's blocks of one kind on 300 photographs, whose names' numbers tell their colours."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leaves").mkdir()
    for number, path in enumerate(tiny.save_photographs(tmp_path / "sorted", each=100)):
        path.rename(tmp_path / f"leaves/{number:03}.png")

    def blocks(kind):
        for line in "".join(re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)).splitlines():
            _, command, source, *rest = shlex.split(line.removeprefix("$ "))
            harness.relvae(command, source, *rest, *(TINY if source == "leaves" else []))
            if command == "suggest":
                answer(rest[-1])

    return blocks


def colour_of(names):
    return names.str[:3].astype(int) // 100


def answer(path):
    table = pandas.read_csv(path)
    if "label" in table:
        table["label"] = colour_of(table.file).map(COLOURS.__getitem__)
    else:
        table["winner"] = (
            (colour_of(table.left) - colour_of(table.right)).clip(-1, 1).map({1: "left", 0: "tie", -1: "right"})
        )
    table.to_csv(path, index=False)


def splits_of(folder):
    return pandas.read_csv(f"{folder}/splits.csv", index_col="image").sort_index()


def test_from_a_folder_with_no_labels_through_two_rounds_to_predictions(run):
    run("sh")
    first, second, predictions = splits_of("model1"), splits_of("model2"), pandas.read_csv("predictions.csv")
    assert first.split.equals(second.split) and (first.label.count(), second.label.count()) == (60, 120)
    assert (predictions.label == colour_of(predictions.file).map(COLOURS.__getitem__)).mean() > 0.7


def test_two_rounds_of_pairs_keep_the_split_and_waste_none(run):
    run("console")
    splits, pairs = splits_of("order2").split, pandas.read_csv("pairs2.csv")
    assert splits.equals(splits_of("order1").split) and list(splits[pairs.left]) == list(splits[pairs.right])
