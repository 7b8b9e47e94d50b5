import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from relvae.data.datasets import Dataset, Factor, Pairs, Split
from relvae.data.inputs import Features
from relvae.prediction import calibration, measures, resampling, scores
from relvae.prediction.calibration import calibrate
from relvae.prediction.grades import are_grades
from relvae.prediction.kinds import as_table
from relvae.prediction.predictor import Predictor
from relvae.prediction.probes import fit_probes
from relvae.relations import FactorKind

SIZES = {"train": 400, "val": 200, "test": 1000}
WIDTH = 30


def dataset(kind="clusters", labelled=60, val=200, noise=2.0, classes=5, ordered=True):
    """Classes in clusters, or grades that are cut from the first feature. The factor `score` is the second."""
    random = np.random.RandomState(0)
    centres = random.randn(classes, WIDTH)
    splits = {}
    for name, size in (SIZES | {"val": val}).items():
        rows = random.randn(size, WIDTH)
        if kind == "clusters":
            labels = random.randint(classes, size=size)
            rows = centres[labels] + noise * rows
        else:
            labels = np.digitize(rows[:, 0] + 0.3 * random.randn(size), np.linspace(-1.2, 1.2, classes - 1))
        if name == "train":
            labels[labelled:] = -1
        splits[name] = Split(Features(rows.astype(np.float32)), labels, factors={"score": 50 + 10 * rows[:, 1]})
    return Dataset(splits, tuple(range(classes)), ordered, (Factor("score", FactorKind.CONTINUOUS, ()),))


def changed(data, split, **fields):
    return replace(data, splits=data.splits | {split: replace(data.splits[split], **fields)})


def inputs(data):
    return {name: split.inputs for name, split in data.splits.items()}


def fitted(data):
    return calibrate(data, [fit_probes(data, inputs(data))])


def predicted(data):
    return fitted(data).predictor.predict(data.splits["test"].inputs.chunks())


def with_pairs(data, count, relation="Gr"):
    """Pairs of training images, judged by their first feature."""
    a, b = np.random.RandomState(1).randint(SIZES["train"], size=(2, count))
    first = data.splits["train"].inputs.values[:, 0]
    holds = (first[a] > first[b]) == (relation == "Gr")
    no_tie = np.zeros(2 * count, bool)
    pairs = Pairs(np.append(a, b), np.append(b, a), np.append(holds, ~holds), no_tie)
    for split in SIZES:
        data = changed(data, split, pairs={relation: pairs if split == "train" else pairs.where(no_tie)})
    return data


@pytest.mark.parametrize("kind", ["clusters", "grades"])
def test_confidence_is_close_to_accuracy(kind):
    data = dataset(kind)
    table = as_table(predicted(data))
    accuracy = np.mean(table.label == data.splits["test"].labels)
    assert 0.55 < accuracy < 0.95
    assert table.confidence.mean() == pytest.approx(accuracy, abs=0.05)


def test_an_order_helps_grades_and_does_not_harm_classes_that_are_only_numbered():
    def accuracy(data):
        return scores.score(predicted(data), data, "test")["probe_accuracy"]

    assert accuracy(dataset("grades")) > accuracy(dataset("grades", ordered=False)) + 0.1
    assert accuracy(dataset()) > accuracy(dataset(ordered=False)) - 0.01


@pytest.mark.parametrize("relation", ["Gr", "Ls"])
def test_grades_and_judged_pairs_teach_one_order(relation):
    def spearman(data):
        return scores.score(predicted(data), data, "test")["probe_spearman"]

    grades = dataset("grades", labelled=25)
    assert spearman(with_pairs(grades, 60, relation)) > spearman(grades) + 0.05
    assert spearman(with_pairs(dataset("grades", labelled=0), 200, relation)) > 0.8


def test_pairs_alone_give_a_score_without_any_label():
    data = with_pairs(dataset("grades"), 200)
    for split, size in SIZES.items():
        data = changed(data, split, labels=np.full(size, -1))
    table = as_table(predicted(replace(data, classes=(), factors=())))
    assert list(table) == ["score"]
    assert spearmanr(table.score, data.splits["test"].inputs.values[:, 0])[0] > 0.85


def test_a_validation_score_never_sees_its_own_label(monkeypatch):
    monkeypatch.setattr(calibration, "_folds", lambda val: np.arange(len(val.labels)) % 5)  # Dealt alike both times.
    data = dataset("grades")
    relabelled = data.splits["val"].labels.copy()
    relabelled[::5] = 4 - relabelled[::5]
    before, after = (
        fitted(one).cross_fitted(data.splits["val"].inputs.chunks())
        for one in (data, changed(data, "val", labels=relabelled))
    )
    for output in list(before)[:2]:
        assert np.array_equal(before[output][::5], after[output][::5])
        assert not np.allclose(before[output][1::5], after[output][1::5])


def test_of_two_sources_the_useless_one_does_no_harm():
    data = dataset()
    random = np.random.RandomState(2)
    noise = {name: Features(random.randn(size, 8).astype(np.float32)) for name, size in SIZES.items()}
    both = calibrate(data, [fit_probes(data, noise), fit_probes(data, inputs(data))]).predictor
    rows = torch.from_numpy(np.hstack([noise["test"].values, data.splits["test"].inputs.values]))
    alone, blended = (scores.score(one, data, "test") for one in (predicted(data), both.predict([rows])))
    assert blended.pop("probe_mae/score") < 0.1 * data.splits["test"].factors["score"].std()
    assert blended == pytest.approx({name: alone[name] for name in blended}, abs=0.03)


@pytest.mark.parametrize("val", [0, 1, 3])
def test_few_or_no_validation_labels_still_give_a_fair_predictor(val):
    data = dataset(noise=1.0)
    few = changed(data, "val", labels=np.where(np.arange(200) < val, data.splits["val"].labels, -1))
    assert np.mean(as_table(predicted(few)).label == data.splits["test"].labels) > 0.9


def test_constant_rows_give_the_majority_class():
    data = dataset("grades")
    for split, size in SIZES.items():
        data = changed(data, split, inputs=Features(np.ones((size, 3), np.float32)))
    table = as_table(predicted(data))
    assert set(table.label) == {np.bincount(data.splits["val"].labels).argmax()}
    assert table.notna().all(axis=None)


def test_a_stored_predictor_gives_the_same_table():
    data = replace(dataset(classes=2), classes=("cat", "dog"), ordered=False)
    predictor = fitted(data).predictor
    rows = data.splits["test"].inputs.take([0, 1])
    loaded = Predictor.from_description(json.loads(json.dumps(predictor.description())))
    loaded.load_state_dict(predictor.state_dict())
    table = as_table(loaded.predict([rows]), ["a.jpg", "b.jpg"])
    assert table.equals(as_table(predictor.predict([rows]), ["a.jpg", "b.jpg"]))
    assert list(table) == ["file", "label", "confidence", "p_cat", "p_dog", "score"]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 3)), min_size=3, max_size=30))
@pytest.mark.filterwarnings("ignore")
def test_the_metrics_agree_with_scikit_learns_on_a_resample(answers):
    predicted_levels, true, counts = np.array([(0, 1, 1), (4, 3, 2), *answers]).T
    each = (measures.balanced_accuracy, measures.kappa, measures.r_squared, measures.spearman, measures.mean_error)
    ours = [measure(predicted_levels, true, counts[None]).item() for measure in each]
    predicted_levels = predicted_levels.repeat(counts)
    true = true.repeat(counts)
    assert ours == pytest.approx(
        [
            metrics.balanced_accuracy_score(true, predicted_levels),
            metrics.cohen_kappa_score(predicted_levels, true, labels=range(5), weights="quadratic"),
            metrics.r2_score(true, predicted_levels),
            spearmanr(predicted_levels, true)[0],
            metrics.mean_absolute_error(true, predicted_levels),
        ],
        abs=1e-9,
    )


def test_numbers_are_grades_only_if_the_images_lie_in_their_order(digits):
    assert are_grades(dataset("grades"))
    assert not are_grades(dataset("grades", ordered=False))
    assert not are_grades(dataset(noise=1.0))
    assert not are_grades(digits)


def test_the_interval_of_a_lead_has_the_width_that_theory_gives_and_widens_with_groups():
    data = dataset()
    ours = predicted(data)
    trivial = scores.trivial_predictions(data, "test")
    labels = data.splits["test"].labels
    gains = (as_table(ours).label == labels).astype(int) - (as_table(trivial).label == labels)
    metric = scores.probe_metrics(data)["probe_accuracy"]
    lead = resampling.lead_interval(metric, data, "test", ours, trivial)
    assert (lead.high + lead.low) / 2 == pytest.approx(gains.mean(), abs=0.005)
    assert lead.high - lead.low == pytest.approx(2 * 1.96 * gains.std() / len(gains) ** 0.5, rel=0.15)
    grouped = resampling.lead_interval(metric, changed(data, "test", groups=labels), "test", ours, trivial)
    assert grouped.high - grouped.low > 3 * (lead.high - lead.low)
    assert scores.score(trivial, data, "test")["probe_kappa"] == 0
