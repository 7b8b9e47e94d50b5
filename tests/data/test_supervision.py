"""Few labels, groups, factors and judged pairs: how they are split, and what a batch makes of them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config import RunConfig
from relvae.data.loading import load_dataset
from relvae.errors import InputError, Notice
from relvae.relations import PREDICATES
from relvae.sampling.batches import Batches
from tests.data.conftest import load

CPU = torch.device("cpu")
COUNT = 3000
RANDOM = np.random.default_rng(0)
ARRAYS = {
    "images": RANDOM.integers(0, 256, (COUNT, 3, 3), dtype=np.uint8),
    "labels": np.where(np.arange(COUNT) < 48, np.arange(COUNT) % 4, np.nan),
    "angle": np.where(RANDOM.random(COUNT) < 0.2, RANDOM.normal(size=COUNT), np.nan),
    "size": RANDOM.integers(1, 5, COUNT) * 10,
    "site": RANDOM.choice(["north", "south", "east"], COUNT),
    "subject": np.arange(COUNT) // 4,
}


def made(arrays=ARRAYS, **fields):
    config = RunConfig.parse({"held_out": [], "evaluations": []} | fields)
    return config, load_dataset(config, arrays)


def triples(config, dataset, split="train"):
    """Each weighted triple of a block: its relation, its images' rows in the arrays, and its truth."""
    indices, _, _, pairs, weights = Batches(config, dataset, split, CPU).draw(0, 0)
    rows = dataset.splits[split].names[indices.gather(1, pairs.flatten(1)).view_as(pairs)]
    assert indices.shape[1] == config.batch_size and weights.sum((1, 2)).tolist() == pytest.approx([1] * len(weights))
    return [(config.context[r], *rows[step, :, t], t % 2 == 1) for step, t, r in weights.nonzero().tolist()]


def test_with_one_label_in_a_hundred_every_batch_has_its_triples_and_every_image_trains():
    config, dataset = made()
    for relation, a, b, true in triples(config, dataset):
        assert PREDICATES[relation](ARRAYS["labels"][a], ARRAYS["labels"][b]) == true and max(a, b) < 48
    batches = Batches(config, dataset, "train", CPU)
    assert len(torch.cat([batches.draw(0, block)[0] for block in range(3)]).unique()) == len(batches.images) == 2984


def test_relations_on_factors_are_true_to_their_values():
    context = ["Gr", "Gr.angle", "isLess.angle", "Su.size", "eq.SITE"]
    config, dataset = made(factors=["angle", "size", "site"], context=context)
    columns = ARRAYS | {"size": ARRAYS["size"] // 10, "": ARRAYS["labels"]}
    found = triples(config, dataset)
    assert {relation for relation, *_ in found} == {"Gr", "Gr.angle", "Ls.angle", "Su.size", "Eq.SITE"}
    for relation, a, b, true in found:
        name, _, factor = relation.partition(".")
        values = columns[factor.lower()]
        assert PREDICATES[name](values[a], values[b]) == true and "nan" not in f"{values[a]}{values[b]}"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"context": ["Eq.angle"]}, "angle is continuous, so no value equals"),
        ({"context": ["Gr.site"]}, "site has categories, which have no order.*site=east<north<south"),
        ({"context": ["Gr.size"], "factors": ["size=categories"]}, "no order"),
        ({"context": ["Gr.size"]}, "Add it to `factors`"),
        ({"context": ["Gt"]}, "did you mean 'Gr'|choose from Eq"),
        ({"context": ["Eq"], "label_budget": 4}, "both true and false pairs among the 4 training labels"),
        ({"factors": ["angle=wobbly"]}, "is not a factor"),
    ],
)
def test_a_relation_without_meaning_is_refused_with_the_reason(fields, message):
    table = {name: ARRAYS[name] for name in ("angle", "size", "site")}
    with pytest.raises(InputError, match=message):
        relvae.train(
            {"factors": ["angle", "site"]} | fields, images=ARRAYS["images"], labels=ARRAYS["labels"], table=table
        )


@given(st.integers(0, 40), st.integers(0, 40))
def test_a_label_budget_is_even_nested_and_hides_the_tables_column_too(first, second):
    _, whole = made()
    small, large = (whole.with_label_budget(n).splits["train"] for n in sorted([first, second]))
    assert small.class_sizes(4).sum() == min(first, second, 32) and np.ptp(small.class_sizes(4)) <= 1
    assert (large.labels == small.labels)[small.labels >= 0].all()
    assert (small.table.labels.notna() == (small.labels >= 0)).all()


@given(st.lists(st.integers(2, 9), min_size=8, max_size=60), st.booleans())
def test_no_group_lies_in_two_splits(sizes, by_subject):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = (groups if by_subject else np.arange(len(groups))) % 2
    _, dataset = made({"images": ARRAYS["images"][: len(groups)], "labels": labels, "who": groups}, group="who")
    members = [set(groups[split.names]) for split in dataset.splits.values()]
    assert all(members) and sum(map(len, members)) == len(sizes)


def test_a_given_split_that_breaks_groups_is_kept_with_a_warning():
    split = np.where(np.arange(COUNT) % 100 == 0, "Test", "training")
    with pytest.warns(Notice, match="^30 groups lie in more than one of the given splits"):
        _, dataset = made(ARRAYS | {"part": split}, split="part", group="subject", factors=["size"])
    assert sorted(dataset.splits["test"].names) == list(range(0, COUNT, 100))
    assert not set(dataset.splits["train"].groups) & set(dataset.splits["val"].groups)


def judged(tmp_path, text, **fields):
    (tmp_path / "pairs.csv").write_text(text)
    return made({"images": ARRAYS["images"][:300]}, pairs=str(tmp_path / "pairs.csv"), **fields)


PAIRS = [(a, b) for a, b in RANDOM.integers(300, size=(900, 2)).tolist() if a > b]
STATEMENTS = "a,b\n" + "".join(f"{a},{b}\n" for a, b in PAIRS)


def test_a_pair_counts_for_its_later_split_and_trains_only_within_training(tmp_path):
    config, dataset = judged(tmp_path, STATEMENTS, context=["Gr"])
    rows = np.concatenate([split.names for split in dataset.splits.values()])
    split_of = {row: place for place, split in enumerate(dataset.splits.values()) for row in split.names}
    found = []
    for place, split in enumerate(dataset.splits.values()):
        a, b, true, _ = split.pairs["Gr"]
        assert ((rows[a] > rows[b]) == true).all() and true.mean() == 0.5
        found += zip(rows[a][true], rows[b][true], strict=True)
        assert {max(split_of[x], split_of[y]) for x, y in zip(rows[a], rows[b], strict=True)} == {place}
    assert sorted(found) == sorted(PAIRS)
    assert all(((a, b) if true else (b, a)) in PAIRS for _, a, b, true in triples(config, dataset))


def test_every_form_of_the_same_judgements_is_the_same_data(tmp_path):
    forms = [
        "Judgements\n\nLeft;Right;Winner\n" + "".join(f"{b};{a};{a}\n" for a, b in reversed(PAIRS)),
        "left,right,winner\n" + "".join(f"{a},{b},left\n" for a, b in PAIRS),
        "judge,A,B,Relation,True\n" + "".join(f"me,{a}.0,{b},isGreater,YES\n" for a, b in PAIRS),
    ]
    assert {judged(tmp_path, text)[1].hash for text in forms} == {judged(tmp_path, STATEMENTS)[1].hash}


def test_the_hash_covers_labels_factors_groups_splits_and_pairs(tmp_path):
    fields = {"factors": ["size"], "group": "subject", "split": "part"}
    arrays = ARRAYS | {"part": np.resize(np.repeat(["train", "val", "test"], 8), COUNT)}
    changed = [arrays | {name: np.append(arrays[name][1], arrays[name][1:])} for name in ("labels",)]
    changed += [arrays | {"size": np.append(50, ARRAYS["size"][1:])}, arrays | {"subject": np.arange(COUNT) // 2}]
    changed += [arrays | {"part": np.roll(arrays["part"], 4)}]
    assert len({made(own, **fields)[1].hash for own in (arrays, *changed)}) == 5
    assert judged(tmp_path, STATEMENTS)[1].hash != judged(tmp_path, STATEMENTS + "{},{}".format(*PAIRS[0]))[1].hash


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,300", "row 3: '300' is not a row of the arrays"),
        ("a,b\n1,1", "row 2: '1' is compared with itself"),
        ("a,b,true\n1,2,maybe", "row 2: true is 'maybe'"),
        ("left,right,winner\n1,2,3", "row 2: the winner '3' is neither"),
        ("a,b,label\n1,2,0\n3,4,1", "does the column 'label' hold the answers"),
        ("first,second\n1,2", "no header with the columns a and b"),
        ("a,b,relation\n1,2,os:getcwd", "names code"),
        ("a,b,relation\n" + "".join(f"{a},{b},worse\n" for a, b in PAIRS), "worse has no false pair"),
    ],
    ids=range(8),
)
def test_pairs_that_cannot_be_read_are_named(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        relvae.train({"pairs": tmp_path / "pairs.csv"}, images=ARRAYS["images"][:300])


def test_pairs_name_a_folders_images_loosely(save, tmp_path):
    (tmp_path / "pairs.csv").write_text("left,right,winner\n0\\00006.png,00007,7\n8,9,\n")
    dataset = load(save(), pairs="pairs.csv")
    names = np.concatenate([split.names for split in dataset.splits.values()])
    found = {
        (names[a], names[b], *rest) for s in dataset.splits.values() for a, b, *rest in zip(*s.pairs["Gr"], strict=True)
    }
    assert ("1/00007.png", "0/00006.png", True, False) in found and ("2/00008.png", "3/00009.png", False, True) in found
