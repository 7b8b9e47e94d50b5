"""Cross-validation: every label teaches, and no fold is scored by anything that has seen it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config import RunConfig
from relvae.errors import Notice
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import given_arrays
from relvae.runs import defaults
from relvae.runs.run import Run
from tests import harness

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
CPU = torch.device("cpu")
QUICK = {"steps": 30, "compile": "eager", "latent_size": 8}
RANDOM = np.random.default_rng(0)
KINDS = np.arange(400) % 4
FEATURES = (2.5 * np.eye(12)[KINDS] + RANDOM.normal(size=(400, 12))).astype(np.float32)
FEW = np.where(np.arange(400) < 60, KINDS, np.nan)


def loaded(labels=FEW, table=None, features=FEATURES, **fields):
    config = RunConfig.parse({"dataset": "dataset.npz", "features": "dataset.npz"} | QUICK | fields)
    dataset = load_dataset(config, given_arrays(None, labels, table, features))
    return config.replace(defaults.fitting(config, dataset, QUICK | fields)), dataset


def finished(config, dataset):
    run = Run(config, dataset, CPU)
    run.train(config.steps)
    return run, run.finish(test=True, draw=False)


def test_few_labels_on_features_are_cross_validated_and_all_of_them_train():
    config, dataset = loaded()
    assert config.folds == 5
    assert list(dataset.whole_splits) == ["train"]
    assert (dataset.splits["train"].labels >= 0).sum() == 60
    assert sorted(dataset.splits["val"].names) == list(range(60))
    for fold in dataset.folds:
        assert fold.splits["val"].class_sizes(4).tolist() == [3] * 4
        assert sorted([*fold.splits["train"].names, *fold.splits["val"].names]) == list(range(400))
        assert np.array_equal(fold.splits["train"].images, FEATURES[fold.splits["train"].names])


def test_given_sets_keep_their_meaning_and_pixels_and_many_labels_are_held_back():
    part = np.resize(["train", "train", "train", "val", "test"], 400)
    assert loaded(table={"split": part})[0].folds == 0
    with pytest.raises(relvae.InputError, match="has a validation set"):
        loaded(table={"split": part}, folds=5)

    config, dataset = loaded(table={"split": np.where(part == "test", "test", "train")})
    assert config.folds == 5
    assert set(part[dataset.splits["test"].names]) == {"test"}
    assert "test" not in part[dataset.splits["train"].names]

    many = RANDOM.normal(size=(2100, 3))
    assert loaded(np.arange(2100) % 2, features=many)[0].folds == 0
    pixels = {"images": FEATURES.reshape(400, 3, 4), "labels": FEW}
    assert not load_dataset(RunConfig(dataset="dataset.npz"), pixels).is_cross_validated
    assert len(load_dataset(RunConfig(dataset="dataset.npz", folds=3), pixels).folds) == 3


@given(st.lists(st.integers(1, 6), min_size=12, max_size=60), st.integers(2, 6))
def test_groups_and_copies_stay_in_one_fold(sizes, folds):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    features = FEATURES[: len(groups)].copy()
    features[-1] = features[0]
    labels = np.where(np.arange(len(groups)) % 3 < 2, np.arange(len(groups)) % 2, np.nan)
    _, dataset = loaded(labels, {"who": groups}, features, group="who", folds=folds)
    for fold in dataset.folds:
        train, val = (fold.splits[name].names for name in ("train", "val"))
        assert not set(groups[train]) & set(groups[val])
        assert not {row.tobytes() for row in features[train]} & {row.tobytes() for row in features[val]}


def test_a_folds_answers_depend_on_neither_its_labels_nor_its_other_images():
    config, dataset = loaded()
    first = dataset.folds[0]
    count = len(first.splits["val"].labels)

    def answers(data):
        run, _ = finished(config, data)
        on_val = run._last_scored.fitted[0].on_val
        return np.concatenate([values.reshape(60, -1) for values in on_val.values()], axis=1)

    # The folds share one array, so this also reaches whatever else reads it.
    before = answers(dataset)
    dataset.splits["train"].inputs.values[first.splits["val"].inputs.selection[1:]] += 50
    wrong = replace(first.splits["val"], labels=(first.splits["val"].labels + 1) % 4)
    folds = [replace(fold, splits=dict(fold.splits)) for fold in dataset.folds]
    folds[0].splits["val"] = wrong
    for fold in folds:
        train = fold.splits["train"]
        fold.splits["train"] = replace(train, inputs=replace(train.inputs))  # Without what it remembers.
    after = answers(replace(dataset, folds=tuple(folds)))

    assert after[0, -1] == pytest.approx(before[0, -1], abs=1e-5)  # Its score on the order.
    assert after[0, :4].argsort().tolist() == before[0, :4].argsort().tolist()
    assert not np.allclose(after[count:, -1], before[count:, -1], atol=1e-3)


def test_a_pair_trains_only_without_its_fold_and_scores_only_within_it(tmp_path):
    pairs = RANDOM.permutation(400)[:240].reshape(-1, 2)
    rows = [f"{a},{b}" if FEATURES[a, 0] > FEATURES[b, 0] else f"{b},{a}" for a, b in pairs]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b", *rows]))
    config, dataset = loaded(None, pairs=str(tmp_path / "pairs.csv"), steps=150)
    scored = 0
    for fold in dataset.folds:
        names = np.concatenate([split.names for split in fold.splits.values()])
        for split in fold.splits.values():
            a, b, true, _ = split.pairs["Gr"]
            assert set(names[a]) | set(names[b]) <= set(split.names)
            assert ((FEATURES[names[a], 0] > FEATURES[names[b], 0]) == true).all()
        scored += fold.splits["val"].pairs["Gr"].true.sum()
    assert scored == 120
    assert finished(config, dataset)[0].history[150]["val/relation_accuracy/Gr"] > 0.7


def test_labels_that_suggest_chose_train_and_never_score(tmp_path):
    table = pd.DataFrame({"file": range(60, 100), "split": ["train", ""] * 20, "label": KINDS[60:100]})
    table.to_csv(tmp_path / "round.csv", index=False)
    _, dataset = loaded(more_labels=[str(tmp_path / "round.csv")])
    assert sorted(dataset.splits["val"].names) == [*range(60), *range(61, 100, 2)]
    for fold in dataset.folds:
        train = fold.splits["train"]
        assert set(range(60, 100, 2)) <= set(train.names[train.labels >= 0])


def test_a_run_with_folds_resumes_repeats_and_is_scored_again_alike(tmp_path):
    config, dataset = loaded(compile="never")
    whole, files = finished(config, dataset)
    cut = Run(config, dataset, CPU)
    cut.train(11)
    resumed = Run(config, dataset, CPU)
    resumed.restore(cut.checkpoint())
    resumed.train(config.steps)
    assert resumed.finish(test=True, draw=False) == files

    model = relvae.train(QUICK | {"compile": "never"}, features=FEATURES, labels=FEW, out=tmp_path / "run")
    assert model.metrics == whole.history[config.steps]
    assert not [name for name in model.metrics if name.startswith("test/")]
    assert (tmp_path / "run/figures/confusion.png").exists()
    harness.relvae("evaluate", tmp_path / "run")
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == model.metrics


def test_the_reported_score_and_the_confidence_are_those_on_new_images():
    model = relvae.train(QUICK, features=FEATURES[:200], labels=np.where(np.arange(200) < 120, KINDS[:200], np.nan))
    answers = model.predict(FEATURES[200:])
    accuracy = (answers.label == KINDS[200:]).mean()
    assert model.metrics["val/low/probe_accuracy"] < accuracy < model.metrics["val/high/probe_accuracy"]
    assert model.metrics["val/high/probe_accuracy"] - model.metrics["val/low/probe_accuracy"] < 0.16
    assert answers.confidence.mean() == pytest.approx(accuracy, abs=0.05)


def test_no_mistake_in_a_few_images_still_has_an_interval():
    metrics = relvae.train(QUICK, features=FEATURES + 20 * np.eye(12)[KINDS], labels=FEW).metrics
    assert metrics["val/probe_accuracy"] == metrics["val/high/probe_accuracy"] == 1
    assert metrics["val/low/probe_accuracy"] < 0.96
    assert metrics["val/lead_margin/probe_accuracy"] > 0.03


@pytest.mark.parametrize("labelled", [[0, 1], [0, 1, 4], [0, 1, 4, 5], [0, 4, 8, 1], [0, 1, 2, 3, 4]], ids=str)
@pytest.mark.parametrize("count", [9, 200])
def test_very_few_labels_train_and_predict(labelled, count, tmp_path):
    features = (FEATURES + 8 * np.eye(12)[KINDS])[:count]
    labels = np.where(np.isin(np.arange(count), labelled), KINDS[:count], np.nan)
    with pytest.warns(Notice, match="too few labels") if len(labelled) != 4 or 8 in labelled else np.errstate():
        model = relvae.train(QUICK, features=features, labels=labels, out=tmp_path if count == 9 else None)
    is_right = model.predict(features).label == KINDS[:count]
    assert is_right[labelled].all()
    assert is_right[np.isin(KINDS[:count], KINDS[labelled])].mean() >= 0.8


def test_two_images_with_a_label_each_train():
    model = relvae.train(QUICK, features=FEATURES[:2], labels=["a", "b"])
    assert model.predict(FEATURES[:2]).label.tolist() == ["a", "b"]
