"""The split: it stays as data is added, and nothing that is scored has been trained on."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from relvae.config.data import DataConfig
from relvae.data.summary import splits_csv
from relvae.errors import InputError, Notice
from relvae.ingest.loading import StoredData, load_dataset
from tests.data.conftest import line, load, load_quietly, split_by_name

IMAGES = np.random.default_rng(0).integers(0, 256, (1500, 3, 5), dtype=np.uint8)
LABELS = np.arange(1500) % 3


def of_rows(rows, earlier=None, fields=(), **columns):
    """The dataset of these rows of the arrays, and each such row's split."""
    rows = np.asarray(rows)
    arrays = {name: values[rows] for name, values in ({"images": IMAGES, "labels": LABELS} | columns).items()}
    dataset = load_dataset(DataConfig.parse(dict(fields)), arrays, earlier=earlier and StoredData(earlier))
    return dataset, {rows[place]: split for place, split in split_by_name(dataset).items()}


BY_POSITION = Path("a run that stored no split")
RULES = [None, BY_POSITION]


def stored(dataset, folder, columns=5):
    rows = [",".join(row.split(",")[:columns]) for row in splits_csv(dataset).decode().splitlines()]
    (folder / "splits.csv").write_text("\n".join(rows))
    return folder


def moved(before, after):
    return [name for name in before.keys() & after.keys() if before[name] != after[name]]


@given(st.lists(st.integers(6, 40), min_size=2, max_size=6), st.sampled_from(RULES))
def test_every_class_has_two_images_in_each_split(counts, rule):
    labels = np.repeat(np.arange(len(counts)), counts)
    dataset, splits = of_rows(range(len(labels)), rule, labels=labels)
    assert len(splits) == len(labels)
    for split in dataset.splits.values():
        assert (split.images[:, 0] == IMAGES[split.names]).all()
        assert (split.labels == labels[split.names]).all()
        assert split.class_sizes(len(counts)).min() >= 2
    if rule == BY_POSITION:
        assert np.bincount(dataset.splits["test"].labels).tolist() == [max(2, round(n / 5)) for n in counts]


def test_a_fifth_validates_and_a_fifth_tests():
    sizes = [len(split.labels) for split in of_rows(range(1500))[0].splits.values()]
    assert sizes == pytest.approx([900, 300, 300], abs=45)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group_size", [1, 3])
def test_adding_removing_reordering_and_labelling_leave_the_others_where_they_were(seed, group_size):
    random = np.random.default_rng(seed)
    rows = random.permutation(900)
    columns = {"group": np.arange(1500) // group_size}
    _, before = of_rows(rows[:600], **columns)
    assert not moved(before, of_rows(random.permutation(rows[50:700]), **columns)[1])
    hidden = columns["group"] % 5 == 0
    _, partly = of_rows(rows[:600], labels=np.where(hidden, np.nan, LABELS), **columns)
    assert hidden[moved(before, partly)].all()
    assert {partly[row] for row in partly if hidden[row]} == {"train"}


def test_files_stay_when_they_are_renamed_scaled_or_joined_by_others(save, grey):
    folder = save(path=lambda n: f"{n % 2}/{n}.png")
    before = split_by_name(load(folder))
    (folder / "0/0.png").rename(folder / "1/renamed.png")
    Image.fromarray(255 - grey[0]).save(folder / "0/00.png")
    after = split_by_name(load(folder, image_size=[4, 6]))
    assert not moved(before, after)
    assert after["1/renamed.png"] == before["0/0.png"]


def test_copies_stay_together_even_if_their_files_differ(save, grey):
    folder = save()
    for file in list(folder.glob("*/*.png")):
        shutil.copy(file, file.with_suffix(".copy.png"))
        Image.open(file).convert("RGB").save(file.with_suffix(".bmp"))
    dataset = load_quietly(folder)
    splits = split_by_name(dataset)
    assert len(splits) == 360
    assert len({(name.partition(".")[0], split) for name, split in splits.items()}) == 120
    for split in dataset.splits.values():
        assert all(
            (image[0] == grey[int(name[2:7])]).all() for image, name in zip(split.images, split.names, strict=True)
        )
    assert "not scored" not in line(dataset)


def test_a_copy_joins_two_groups_and_a_blank_in_every_group_is_not_scored():
    images = IMAGES.copy()
    groups = np.arange(1500) // 5
    images[::5] = 0
    images[1:750:5] = IMAGES[751::5]
    dataset, splits = of_rows(range(1500), images=images, group=groups)
    assert all(splits[row] == splits[row + 750] for row in range(750))
    assert all(len(split.labels) > 100 for split in dataset.splits.values())
    assert all(dataset.splits[name].images.max(axis=(1, 2, 3)).min() > 0 for name in ("val", "test"))


def test_copies_across_a_given_split_are_left_out_of_the_score_alone():
    images = IMAGES.copy()
    part = np.repeat(["train", "val", "test"], 500)
    images[500:504], images[1000:1003], images[1010:1012] = images[:4], images[10:13], images[600:602]
    dataset, splits = of_rows(
        range(1500), fields={"split": "part", "factors": ["x"]}, images=images, part=part, x=np.arange(1500)
    )
    assert sorted(dataset.splits["val"].names) == list(range(504, 1000))
    test = dataset.splits["test"]
    assert sorted(test.names) == [*range(1003, 1010), *range(1012, 1500)]
    assert (test.factors["x"] == test.names).all()
    assert (test.table.x == test.names).all()
    assert (test.images[:, 0] == images[test.names]).all()
    assert (test.labels == LABELS[test.names]).all()
    assert "not scored: 9 val and test images" in line(dataset)
    assert [splits[row] for row in range(1500)] == list(part)


def test_the_shuffled_split_scores_no_copy_of_a_training_image():
    dataset, splits = of_rows(range(300), BY_POSITION, images=np.tile(IMAGES[:150], (2, 1, 1)))
    assert splits == of_rows(range(300), BY_POSITION)[1]
    train, val, test = ({row % 150 for row in split.names} for split in dataset.splits.values())
    assert test
    assert not (train & val or train & test or val & test)


@given(st.lists(st.integers(2, 9), min_size=8, max_size=60), st.booleans(), st.sampled_from(RULES))
def test_no_group_lies_in_two_splits(sizes, by_subject, rule):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = (groups if by_subject else np.arange(len(groups))) % 2
    dataset, _ = of_rows(range(len(groups)), rule, fields={"group": "who"}, labels=labels, who=groups)
    members = [set(groups[split.names]) for split in dataset.splits.values()]
    assert all(members)
    assert sum(map(len, members)) == len(sizes)


def test_a_column_named_group_is_used_if_it_has_many_values_and_else_asked_about():
    rows = range(300)
    many = np.arange(1500) // 6
    few = np.arange(1500) % 4
    dataset, splits = of_rows(rows, Group=many)
    assert len({(many[row], split) for row, split in splits.items()}) == 50
    assert "split by Group" in line(dataset)
    assert of_rows(rows, fields={"group": False}, Group=many)[1] == of_rows(rows)[1]
    with pytest.raises(InputError, match=r"only 4 values.*`group: group`.*`group: false`"):
        of_rows(rows, group=few)
    assert of_rows(rows, fields={"factors": ["group"]}, group=few)[1] == of_rows(rows)[1]


def test_a_given_split_that_breaks_groups_is_refused():
    columns = {"part": np.where(np.arange(1500) % 100 == 0, "Test", "training"), "who": np.arange(1500) // 4}
    fields = {"split": "part", "group": "who"}
    with pytest.raises(InputError, match="15 groups of who, such as '0', lie in more than one of the given splits"):
        of_rows(range(1500), fields=fields, **columns)


@pytest.mark.parametrize("missing", [10, 100])
def test_a_given_validation_image_without_a_label_stays_there(missing):
    part = np.resize(np.repeat(["val", "test", "train"], 100), 300)
    labels = np.where(np.arange(1500) < missing, np.nan, LABELS)
    dataset, splits = of_rows(range(300), fields={"split": "part"}, labels=labels, part=part)
    assert {splits[row] for row in range(100)} == {"val"}
    assert dataset.splits["val"].class_sizes(3).min() >= 2


@pytest.mark.parametrize("rule", RULES)
def test_an_earlier_split_is_kept_whole_though_rows_shift_and_labels_come(tmp_path, rule):
    few = np.where(np.arange(1500) < 100, LABELS, np.nan)
    first, before = of_rows(range(300), rule, labels=few)
    earlier = stored(first, tmp_path)
    assert of_rows(range(300), earlier, labels=few)[0].hash == first.hash
    _, after = of_rows([*range(500, 600), *range(10, 300)], earlier)
    assert not moved(before, after)
    assert {after[row] for row in range(500, 600)} == {"train", "val", "test"}


def test_a_stored_split_without_digests_is_kept_by_names_and_new_copies_follow_it(save, grey, tmp_path):
    folder = save(path=lambda n: f"={n % 2}/{n}.png")
    first = load(folder, BY_POSITION)
    earlier = stored(first, tmp_path, columns=4)
    before = split_by_name(first)
    assert load(folder, earlier).hash == first.hash
    tested = first.splits["test"].names
    for number, name in enumerate(tested[:6]):
        shutil.copy(folder / name, folder / f"=0/copy{number}.png")
    relabelled = f"={1 - int(tested[6][1])}{tested[6][2:]}"
    (folder / tested[6]).rename(folder / relabelled)
    after = split_by_name(load(folder, earlier))
    assert not moved(before, after)
    assert {after[name] for name in after.keys() - before.keys()} == {"test"}


def test_an_earlier_split_that_breaks_a_new_group_or_is_damaged_is_refused(tmp_path):
    earlier = stored(of_rows(range(300))[0], tmp_path)
    with pytest.raises(InputError, match="more than one of the stored splits"):
        of_rows(range(300), earlier, group=np.arange(1500) // 6)
    (earlier / "splits.csv").write_text("image,split\n0,tra")
    with pytest.raises(InputError, match="cannot read the stored split"):
        of_rows(range(300), earlier)


def judged(tmp_path, count, pairs, earlier=None):
    (tmp_path / "pairs.csv").write_text("a,b\n" + "".join(f"{max(pair)},{min(pair)}\n" for pair in pairs))
    config = DataConfig.parse({"pairs": str(tmp_path / "pairs.csv")})
    dataset = load_dataset(config, {"images": IMAGES[:count]}, earlier=earlier and StoredData(earlier))
    names = np.concatenate([split.names for split in dataset.splits.values()])
    splits = split_by_name(dataset)
    counts = []
    for name, split in dataset.splits.items():
        a, b, true, _ = split.pairs["Gr"]
        assert ((names[a] > names[b]) == true).all()
        assert {splits[row] for row in names[np.append(a, b)]} <= ({"val", "test"} if name == "test" else {name})
        counts.append(int(true.sum()))
    assert f"({counts[0]} train, {counts[1]} val, {counts[2]} test" in line(dataset)
    return dataset, counts


def random_pairs(count, judgements=300):
    random = np.random.default_rng(count)
    return [random.choice(count, 2, replace=False) for _ in range(judgements)]


@pytest.mark.parametrize(("count", "least"), [(25, 160), (100, 200), (300, 260), (1500, 300)])
def test_most_judgements_train_or_score_and_none_is_scored_on_a_training_image(tmp_path, count, least):
    _, counts = judged(tmp_path, count, random_pairs(count))
    assert sum(counts) >= least
    assert min(counts) >= 10
    assert counts[0] > 130


def test_so_too_where_each_image_is_compared_with_a_few_references(tmp_path):
    _, counts = judged(tmp_path, 160, [(image, (image + step) % 10) for image in range(10, 160) for step in (0, 3)])
    assert sum(counts) > 200
    assert min(counts) >= 10


def test_the_shuffled_split_scores_no_pair_on_a_training_image(tmp_path):
    dataset, counts = judged(tmp_path, 100, random_pairs(100), BY_POSITION)
    assert f"{300 - sum(counts)} unused" in line(dataset)
    assert sum(counts) < 200


def test_new_judgements_keep_an_earlier_split_and_new_images_join_their_partners(tmp_path):
    first, counts = judged(tmp_path, 100, pairs := random_pairs(100))
    later, more = judged(tmp_path, 200, pairs + [(n, n + 100) for n in range(100)], earlier=stored(first, tmp_path))
    assert not moved(split_by_name(first), split_by_name(later))
    assert sum(more) == sum(counts) + 100


def photographs(folder, count=60):
    """Smooth pictures that differ, each also saved again and scaled down."""
    random = np.random.default_rng(0)
    for number in range(count):
        picture = Image.fromarray(random.integers(0, 256, (5, 5, 3), dtype=np.uint8)).resize((96, 96))
        (folder / str(number % 2)).mkdir(exist_ok=True)
        picture.save(folder / f"{number % 2}/{number}.png")
        picture.save(folder / f"{number % 2}/{number}.again.jpg", quality=75)
        picture.resize((64, 64)).save(folder / f"{number % 2}/{number}.small.png")
    return folder


def test_copies_that_were_saved_again_or_resized_stay_together(tmp_path):
    splits = split_by_name(load_quietly(photographs(tmp_path), image_size=16))
    assert len({(name.partition(".")[0], split) for name, split in splits.items()}) == 60


def test_a_class_without_a_training_image_is_named():
    part = np.where(LABELS == 1, "test", np.resize(["train", "train", "val", "test"], 1500))
    with pytest.warns(Notice, match="no training image has the class '1'"):
        of_rows(range(300), fields={"split": "part"}, part=part)
