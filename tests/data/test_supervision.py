"""Few labels, groups, factors and judged pairs: how they are split, and what a batch makes of them."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config import RunConfig
from relvae.errors import InputError
from relvae.ingest.loading import load_dataset
from relvae.relations import PREDICATES
from relvae.sampling.batches import Batches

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
    config = RunConfig.parse({"held_out": [], "evaluations": [], "group": False} | fields)
    return config, load_dataset(config, arrays)


@functools.cache
def labelled_dataset():
    return made()[1]


def triples(config, dataset, split="train"):
    """Each weighted triple of a block: its relation, its images' rows in the arrays, and its truth."""
    batch = Batches(config, dataset, split, CPU).draw(0, 0)
    indices = batch.indices
    pairs, truth, weights = batch.triples
    rows = dataset.splits[split].names[indices.gather(1, pairs.flatten(1)).view_as(pairs)]
    assert indices.shape[1] == config.batch_size
    assert weights.sum((1, 2)).tolist() == pytest.approx([1] * len(weights))
    return [(config.context[r], *rows[step, :, t], truth[step, t].item()) for step, t, r in weights.nonzero().tolist()]


def test_with_one_label_in_a_hundred_every_batch_has_its_triples_and_every_image_trains():
    config, dataset = made()
    for relation, a, b, true in triples(config, dataset):
        assert PREDICATES[relation](ARRAYS["labels"][a], ARRAYS["labels"][b]) == true
        assert max(a, b) < 48
    batches = Batches(config, dataset, "train", CPU)
    drawn = torch.cat([batches.draw(0, block).indices for block in range(3)]).unique()
    assert len(drawn) == len(dataset.splits["train"].labels) > COUNT - 48


def test_relations_on_factors_are_true_to_their_values():
    context = ["Gr", "Gr.angle", "isLess.angle", "Su.size", "eq.SITE"]
    config, dataset = made(factors=["angle", "size", "site"], context=context)
    columns = ARRAYS | {"size": ARRAYS["size"] // 10, "": ARRAYS["labels"]}
    found = triples(config, dataset)
    assert {relation for relation, *_ in found} == {"Gr", "Gr.angle", "Ls.angle", "Su.size", "Eq.SITE"}
    for relation, a, b, true in found:
        name, _, factor = relation.partition(".")
        values = columns[factor.lower()]
        assert PREDICATES[name](values[a], values[b]) == true
        assert "nan" not in f"{values[a]}{values[b]}"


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
    whole = labelled_dataset()
    small, large = (whole.with_label_budget(n).splits["train"] for n in sorted([first, second]))
    sizes = small.class_sizes(4)
    available = whole.splits["train"].class_sizes(4)
    assert sizes.sum() == min(first, second, available.sum())
    assert (sizes >= np.minimum(available, sizes.max() - 1)).all()
    assert (large.labels == small.labels)[small.labels >= 0].all()
    assert (small.table.labels.notna() == (small.labels >= 0)).all()


def judged(tmp_path, text, **fields):
    (tmp_path / "pairs.csv").write_text(text)
    return made({"images": ARRAYS["images"][:300]}, pairs=str(tmp_path / "pairs.csv"), **fields)


PAIRS = [(a, b) for a, b in RANDOM.integers(300, size=(900, 2)).tolist() if a > b]
STATEMENTS = "a,b\n" + "".join(f"{a},{b}\n" for a, b in PAIRS)


def test_a_batch_holds_only_judged_pairs(tmp_path):
    config, dataset = judged(tmp_path, STATEMENTS, context=["Gr"])
    assert all(((a, b) if true else (b, a)) in PAIRS for _, a, b, true in triples(config, dataset))


def test_a_relation_of_the_pairs_needs_a_false_one(tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,relation\n" + "".join(f"{a},{b},worse\n" for a, b in PAIRS))
    with pytest.raises(InputError, match="worse has no false pair"):
        relvae.train({"pairs": tmp_path / "pairs.csv"}, images=ARRAYS["images"][:300])


def test_the_hash_covers_labels_factors_groups_splits_and_pairs(tmp_path):
    fields = {"factors": ["size"], "group": "subject", "split": "part"}
    arrays = ARRAYS | {"part": np.resize(np.repeat(["train", "val", "test"], 8), COUNT)}
    changed = [arrays | {"labels": np.append(ARRAYS["labels"][1], ARRAYS["labels"][1:])}]
    changed += [arrays | {"size": np.append(50, ARRAYS["size"][1:])}, arrays | {"subject": np.arange(COUNT) // 2}]
    changed += [arrays | {"part": np.roll(arrays["part"], 4)}]
    assert len({made(own, **fields)[1].hash for own in (arrays, *changed)}) == 5
    assert judged(tmp_path, STATEMENTS)[1].hash != judged(tmp_path, STATEMENTS + "{},{}".format(*PAIRS[0]))[1].hash
