"""The guesses for unlabelled images, the choice of layers, and the ridge beneath them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model import Ridge as ScikitRidge

from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Features
from relvae.models.centring import Centring
from relvae.prediction.guessing import expected_shares, guesses
from relvae.prediction.layers import chosen_weight
from relvae.prediction.ridge import Ridge
from tests.prediction.test_predictor import dataset


def training_on(rows, labels, **facts):
    split = Split(Features(rows.astype(np.float32)), labels)
    return Dataset({"train": split, "val": split}, tuple(range(labels.max() + 1)), ordered=False, **facts)


@given(st.integers(3, 12), st.integers(1, 20))
def test_the_ridge_and_its_left_out_predictions_are_scikit_learns(count, width):
    rows, targets = np.split(np.random.default_rng(count).normal(size=(count, width + 2)), [width], axis=1)
    ridge = Ridge(rows, 0.3)
    np.testing.assert_allclose(ridge.fit(targets)(rows), ScikitRidge(0.3).fit(rows, targets).predict(rows), atol=1e-8)
    without_first = ScikitRidge(0.3).fit(rows[1:], targets[1:]).predict(rows[:1])
    np.testing.assert_allclose(ridge.left_out(targets)[:1], without_first, atol=1e-8)


@pytest.mark.parametrize(("kind", "labelled", "gain"), [("clusters", 15, 0.08), ("grades", 60, 0.1)])
def test_guessed_labels_beat_a_classifier_on_the_known_ones(kind, labelled, gain):
    truth = dataset(kind, 400, noise=1.5).splits["train"].labels
    data = dataset(kind, labelled, noise=1.5)
    rows = data.splits["train"].images
    guessed = guesses(data, None).labels
    classified = LogisticRegression().fit(rows[:labelled], truth[:labelled]).predict(rows)
    assert np.array_equal(guessed[:labelled], truth[:labelled])
    assert np.mean(guessed == truth) > np.mean(classified == truth) + gain


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.7, 0.2, 0.05, 0.05), (0.25,) * 4], ids=str)
def test_the_guesses_have_the_classes_shares_however_uneven(shares):
    random = np.random.default_rng(0)
    truth = random.choice(len(shares), 1000, p=shares)
    rows = 4 * np.eye(40)[truth] + random.normal(size=(1000, 40))
    guessed = guesses(training_on(rows, np.where(np.arange(1000) < 100, truth, -1)), None).labels
    assert np.bincount(guessed) / 1000 == pytest.approx(shares, abs=0.04)
    assert np.mean(guessed == truth) > 0.96


def test_counts_that_may_be_chance_give_nearly_even_shares_and_others_their_own():
    assert expected_shares(np.array([3, 6, 4, 2, 5])) == pytest.approx(0.2, abs=0.04)
    assert expected_shares(np.array([90, 10])) == pytest.approx([0.9, 0.1], abs=0.015)


@pytest.mark.parametrize(("telling", "low", "high"), [(slice(0, 3), 0, 0.1), (slice(10, 13), 0.5, 1)])
def test_the_labels_choose_the_layers_that_tell_them(telling, low, high):
    labels = np.arange(90) % 3
    rows = np.random.default_rng(0).normal(size=(90, 50))
    rows[:, telling] += 4 * np.eye(3)[labels]
    assert low <= chosen_weight(training_on(rows, labels, pooled_width=10)) <= high


def test_a_feature_that_seldom_fires_is_not_blown_up_and_a_small_unit_loses_nothing():
    rows = np.random.default_rng(0).normal(size=(40, 6)).clip(min=-0.5).astype(np.float32) + 0.5
    rows[:, 0] = 1e-4 * (np.arange(40) == 0)
    rows[:, 1] = 1e-6 * (1 + rows[:, 1])
    centring = Centring((6,))
    centring.fit(Features(rows))
    assert centring(Features(np.ones((1, 6), np.float32)).take([0]))[0, 0] < 3
    assert centring(Features(rows).take(range(40)))[:, 1].std() == pytest.approx(1, abs=0.05)
