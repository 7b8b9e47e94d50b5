"""The model behind the page: what it chooses, what it shows, and which answers score it."""

import numpy as np
import pandas
import pytest

import relvae
from relvae.labelling.doubts import doubtful_labels
from tests.data.conftest import load_quietly
from tests.labelling.conftest import COLOURS, colour_of
from tests.labelling.served import TINY, served

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")


def test_chosen_and_confirmed_images_only_train_and_no_other_was_in_the_grid(leaves, tmp_path):
    out = tmp_path / "answers.csv"
    with served(leaves, out) as client:
        client.answer(20)
        assert client.state()["scores"] == []
        assert client.get("grid")["items"] == []
        guessed = {}
        for _ in range(3):
            client.learn()
            grid = client.get("grid")["items"]
            guesses = [item["guess"] for item in grid]
            assert guesses == sorted(guesses)
            assert min(map(guesses.count, COLOURS)) >= 5
            guessed |= {item["names"][0]: item["guess"] for item in grid}
            client.post(grid[0], guesses[0])
            client.answer(20)
        client.learn()
        state = client.state()
        rows = client.rows()

    random = set(rows.file[rows.split == ""])
    assert np.mean([colour_of(name) == guess for name, guess in guessed.items()]) > 0.8
    assert not random & guessed.keys()
    assert 20 < len(random) < 50
    assert [score["answers"] for score in state["scores"]] == [20, 41, 62, 83]
    last = state["scores"][-1]
    assert last["scored"] == len(random)
    assert 0.4 < last["low"] < last["value"] <= last["high"]

    model = relvae.train(leaves, set=[*TINY, f"more_labels={out}", "steps=20"], out=tmp_path / "model", progress=False)
    splits = pandas.read_csv(tmp_path / "model/splits.csv")
    assert set(splits.image[splits.fold.notna()]) == random
    assert splits.label.count() == 83
    assert model.classes == tuple(COLOURS)


def test_pairs_come_on_random_sides_and_are_scored(leaves, tmp_path):
    with served(leaves, tmp_path / "votes.csv", pairs=True, question="Which is redder?") as client:
        client.answer(40)
        client.learn()
        client.answer(40)
        state = client.state()
        rows = client.rows()
    is_chosen = rows.split == "train"
    assert state["question"] == "Which is redder?"
    assert state["scores"][-1]["scored"] == (rows.winner[:40] != "tie").sum()
    assert state["scores"][-1]["value"] > 0.6
    assert not {*rows.left[is_chosen], *rows.right[is_chosen]} & {*rows.left[~is_chosen], *rows.right[~is_chosen]}
    assert (rows.winner[is_chosen] == "tie").mean() > (rows.winner[~is_chosen] == "tie").mean()
    assert 0.2 < (rows.left < rows.right).mean() < 0.8


def test_given_test_images_are_never_asked_about_and_copies_once(leaves, tmp_path):
    names = [f"{number:03}.png" for number in range(0, 300, 10)]
    (tmp_path / "000 copy.png").write_bytes((leaves / "000.png").read_bytes())
    files = [tmp_path / "000 copy.png", *(leaves / name for name in names)]
    table = pandas.DataFrame({"file": files, "split": ["train"] * 21 + ["test"] * 10})
    table.to_csv(tmp_path / "images.csv", index=False)
    with served(tmp_path / "images.csv", tmp_path / "answers.csv") as client:
        client.learn()
        while client.state()["hand"]:
            client.post(client.state()["hand"][0], "any")
        asked = [name.rpartition("/")[2] for name in client.rows().file]
    assert sorted(name.replace(" copy", "") for name in asked) == names[:20]


def test_grades_keep_their_order_and_take_no_other_class(leaves, tmp_path):
    with served(leaves, tmp_path / "answers.csv", classes=COLOURS[::-1], ordered=True) as client:
        client.answer(30)
        client.learn()
        state = client.state()
        assert "no place among the grades" in client.post(state["hand"][0], "violet").text
    assert [option["answer"] for option in state["options"]] == COLOURS[::-1]
    assert state["scores"][-1]["name"] == "kappa"
    assert """--set 'classes=["red", "green", "blue"]'""" in state["commands"][0]
    assert """--set 'base.classes=["red", "green", "blue"]'""" in state["commands"][1]


@pytest.mark.parametrize("are_grades", [False, True])
def test_the_labels_that_were_made_wrong_are_doubted_most(tmp_path, are_grades):
    random = np.random.default_rng(0)
    truth = np.arange(200) % 4
    signal = 2 * np.outer(truth, np.ones(8)) if are_grades else 5 * np.eye(8)[truth]
    labels = truth.copy()
    labels[:8] = (truth[:8] + 2) % 4
    path = tmp_path / "data.npz"
    np.savez(path, features=(signal + random.normal(size=(200, 8))).astype(np.float32), labels=labels)
    dataset = load_quietly(path, features=path)
    doubted = [dataset.splits["train"].names[doubtful.image] for doubtful in doubtful_labels(dataset)]
    assert set(doubted[:8]) == set(range(8))
