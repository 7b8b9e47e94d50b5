"""What is asked for next, and that its answers go back in."""

import csv
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relvae.config.data import DataConfig
from relvae.errors import InputError
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import given_arrays
from relvae.labelling.choice import choose_pairs
from relvae.progress import Progress
from relvae.runs.suggesting import suggest
from tests.backbones import tiny
from tests.data.conftest import load, split_by_name

RANDOM = np.random.default_rng(0)
KINDS = np.arange(600) // 60
CLUSTERS = (9 * np.eye(12)[KINDS] + RANDOM.normal(size=(600, 12))).astype(np.float32)
PLACES = RANDOM.uniform(-1, 1, 600)
LINE = (np.outer(PLACES, np.ones(12)) + 0.1 * RANDOM.normal(size=(600, 12))).astype(np.float32)
PART = np.resize(["train", "train", "train", "val", "test"], 600)


class Transcript(Progress):
    text = ""

    def say(self, message):
        self.text += message + "\n"


def ask(features, labels=None, table=None, fields=(), **options):
    output = Transcript()
    frame = suggest(dict(fields), arrays=given_arrays(None, labels, table, features), progress=output, **options)
    return frame, output.text


def splits_of(features, labels=None, table=None, **fields):
    config = DataConfig.parse({"features": "dataset.npz", "dataset": "dataset.npz"} | fields)
    return split_by_name(load_dataset(config, given_arrays(None, labels, table, features)))


def test_before_any_training_label_every_kind_is_found():
    labels = np.where(PART == "train", np.nan, KINDS)
    frame, output = ask(CLUSTERS, labels, {"part": PART}, {"split": "part"}, count=10)
    rows = frame.file.astype(int)
    assert list(frame) == ["file", "label"]
    assert rows.nunique() == 10
    assert set(PART[rows]) == {"train"}
    assert set(KINDS[rows]) == set(range(10))
    assert "too few" not in output


def test_with_labels_the_doubtful_are_chosen_whatever_the_other_splits_hold():
    labels = np.where((PART != "train") | (np.arange(600) < 60), PLACES > 0, np.nan)
    features = LINE + 2 * RANDOM.normal(size=LINE.shape).astype(np.float32) * (np.arange(12) == 0)
    frame, _ = ask(features, labels, {"part": PART}, {"split": "part"}, count=12)
    rows = frame.file.astype(int)
    assert np.isnan(labels[rows]).all()
    assert np.abs(PLACES[rows]).mean() < 0.25
    others = np.where((PART == "train")[:, None], features, -features), np.where(PART == "train", labels, 1 - labels)
    assert ask(*others, {"part": PART}, {"split": "part"}, count=12)[0].equals(frame)


@pytest.mark.parametrize("given_split", [False, True])
def test_validation_and_test_images_without_labels_are_drawn_without_a_look_at_them(given_split):
    labels = np.where((PART == "train") & (np.arange(600) < 60), KINDS % 2, np.nan) if given_split else None
    table, fields = ({"part": PART}, {"split": "part"}) if given_split else (None, {"folds": 0})
    frame, output = ask(CLUSTERS, labels, table, fields, count=25)
    splits = PART if given_split else splits_of(CLUSTERS, folds=0)
    assert sorted(splits[int(row)] for row in frame.file) == ["test"] * 5 + ["train"] * 15 + ["val"] * 5
    assert "The val images have 0 labels, which is too few to judge a model by, so 5 more are drawn at random" in output


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_where_all_unlabelled_images_train_whole_groups_are_moved_to_be_scored(tmp_path):
    labels = np.where(np.arange(600) < 60, np.arange(600) % 2, np.nan)
    table = {"group": np.arange(600) // 3}
    frame, _ = ask(LINE, labels, table, {"folds": 0}, count=20)
    assert list(frame) == ["file", "split", "label"]
    assert sorted(frame.split) == [""] * 12 + ["test"] * 4 + ["val"] * 4
    frame.assign(label=1).to_csv(tmp_path / "next.csv", index=False)
    before = splits_of(LINE, labels, table, folds=0)
    after = splits_of(LINE, labels, table, folds=0, more_labels=tmp_path / "next.csv")
    assert [after[int(row)] for row in frame.file] == [split or "train" for split in frame.split]
    assert sum(before[row] != after[row] for row in before) == 8 * 3


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_with_folds_every_answer_teaches_and_only_random_ones_score(tmp_path):
    fields = {"more_labels": []}
    for number, random_rows in enumerate([24, 24, 2, 0]):
        frame, _ = ask(CLUSTERS, fields=fields, count=60)
        assert (frame.split == "").sum() == random_rows
        assert (frame.split == "train").sum() == 60 - random_rows
        frame.assign(label=KINDS[frame.file.astype(int)]).to_csv(tmp_path / f"{number}.csv", index=False)
        fields["more_labels"].append(tmp_path / f"{number}.csv")
    config = DataConfig.parse({"features": "dataset.npz", "dataset": "dataset.npz"} | fields)
    dataset = load_dataset(config, given_arrays(None, None, None, CLUSTERS))
    assert (dataset.splits["train"].labels >= 0).sum() == 240
    assert len(dataset.splits["val"].labels) == 50


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_a_skipped_image_is_not_asked_for_again(tmp_path):
    first, _ = ask(CLUSTERS, count=300)
    first.assign(label=[*"abab", *[""] * 296]).to_csv(tmp_path / "first.csv", index=False)
    second, _ = ask(CLUSTERS, fields={"more_labels": [tmp_path / "first.csv"]}, count=400)
    assert sorted(map(int, [*first.file, *second.file])) == list(range(600))


def test_pairs_lie_within_a_split_and_later_ones_are_new_and_close(tmp_path):
    table = {"part": PART}
    fields = {"split": "part", "pairs": []}
    gaps = []
    asked = set()
    for number in range(2):
        frame, output = ask(LINE, None, table, fields, count=50, pairs=True)
        left = frame.left.astype(int)
        right = frame.right.astype(int)
        assert list(frame) == ["left", "right", "winner"]
        assert (PART[left] == PART[right]).all()
        assert sorted(PART[left]) == ["test"] * 10 + ["train"] * 30 + ["val"] * 10
        assert ("no order is known" in output) == (number == 0)
        asked |= {*left, *right}
        gaps.append([np.abs(PLACES[left] - PLACES[right])[PART[left] == name].mean() for name in ("train", "test")])
        frame.assign(winner=np.where(PLACES[left] > PLACES[right], "left", "right")).to_csv(tmp_path / f"{number}.csv")
        fields["pairs"].append(tmp_path / f"{number}.csv")
    assert len(asked) == 200
    assert gaps[1][0] < 0.3
    assert min(gaps[0][0], gaps[1][1]) > 0.4


@given(st.integers(2, 9), st.integers(1, 40), st.booleans())
def test_among_few_images_every_pair_is_asked_once_at_most(images, count, ordered):
    places = np.arange(images) if ordered else None
    pairs = choose_pairs(np.zeros(images), places, {frozenset((0, 1))}, count, np.random.default_rng(count))
    distinct = {frozenset(pair) for pair in pairs if pair[0] != pair[1]} - {frozenset((0, 1))}
    assert len(pairs) == len(distinct) == min(count, images * (images - 1) // 2 - 1)


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_the_page_holds_its_images_and_names_stay_text_and_go_back_in(tmp_path):
    (folder := tmp_path / "new").mkdir()
    for number, path in enumerate(tiny.save_photographs(tmp_path / "old", each=6)):
        path.rename(folder / f'={number}"><b>.png')
    out = tmp_path / "next.csv"
    config = {"dataset": folder, "image_size": 8, "classes": ["<i>", "b"]}
    frame = suggest(config, count=30, out=out)
    page = out.with_suffix(".html").read_text()
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["file", "label"]
    assert [name for name, _ in rows] == [f"'{name}" for name in frame.file]
    assert len(re.findall(r'src="data:image/', page)) == len(rows) == 18
    assert "//" not in re.sub('base64,[^"]*', "", page)
    assert '"><b>' not in page
    assert "<i>" not in page
    assert "&lt;i&gt;" in page
    with out.open("w", newline="") as file:
        csv.writer(file).writerows([header, *((name, "ab"[n % 2]) for n, (name, _) in enumerate(rows))])
    assert all((split.labels >= 0).all() for split in load(folder, more_labels=out).splits.values())
    with pytest.raises(InputError, match="is not as relvae wrote it"):
        suggest(config, count=5, out=out)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"count": 0}, "Ask for 1 to 2,000"), ({"count": 5, "seed": -1}, "seed"), ({"count": 5}, "has a label already")],
)
def test_what_cannot_be_asked_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ask(CLUSTERS, KINDS, **options)
