"""Scores of codes for which the right answer can be worked out on paper."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score, roc_auc_score

from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Pixels
from relvae.evaluation import disentanglement, relations
from relvae.evaluation.disentanglement import FactorCodes
from relvae.evaluation.transductive import auroc

# Two independent factors of four levels each, in every combination equally often.
A, B = np.array(list(itertools.product(range(4), repeat=2)) * 300, dtype=float).T
ZERO = 0 * A


def noise(seed):
    return np.random.default_rng(seed).normal(size=(3, len(A)))


def scores(units, continuous, train_units=None):
    def samples(own):
        return [FactorCodes(np.stack(own, axis=1), values, continuous) for values in (A, B)]

    train = samples(units if train_units is None else train_units)
    found = samples(units)
    return {
        "mig": disentanglement.mig(found),
        "dci": disentanglement.dci(found),
        "sap": disentanglement.sap(train, found),
    }


@pytest.mark.parametrize("continuous", [True, False])
def test_perfect(continuous):
    # A unit alone has an R² of 1 and the others 0, or an accuracy of 1 and the others chance.
    expected = {"mig": 1, "dci": 1, "sap": 1 if continuous else 0.75}
    assert scores([3 * A, ZERO, -B], continuous) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("continuous", [True, False])
def test_duplicated(continuous):
    # Each unit still serves one factor, and no factor has a gap between its best two.
    assert scores([A, A, B, B], continuous) == pytest.approx({"mig": 0, "dci": 1, "sap": 0}, abs=1e-6)


def test_one_factor_duplicated_halves_the_gaps():
    assert scores([A, A, B], True) == pytest.approx({"mig": 0.5, "dci": 1, "sap": 0.5}, abs=1e-6)


@pytest.mark.parametrize("continuous", [True, False])
def test_mixed(continuous):
    # By symmetry, the sum and the difference say equally much about each factor.
    assert scores([A + B, A - B], continuous) == pytest.approx({"mig": 0, "dci": 0, "sap": 0}, abs=0.05)


@pytest.mark.parametrize("continuous", [True, False])
def test_noise_and_constants(continuous):
    assert scores(noise(0), continuous, noise(1)) == pytest.approx({"mig": 0, "dci": 0, "sap": 0}, abs=0.02)
    assert scores([ZERO, ZERO], continuous) == {"mig": 0, "dci": 0, "sap": 0}


def test_true_and_false_pairs_weigh_the_same_and_ties_of_an_order_are_left_out():
    images = np.zeros((200, 1, 2, 2), np.uint8)
    labels = np.arange(200) % 10
    rows = {"train": slice(120), "val": slice(120, 160), "test": slice(160, 200)}
    dataset = Dataset(
        {name: Split(Pixels(images[part]), labels[part]) for name, part in rows.items()}, tuple(range(10))
    )
    equal, greater = (relations.pairs_to_score(name, dataset, "test") for name in ("Eq", "Gr"))
    assert (len(equal.a), len(greater.a), min(equal.a)) == (40 * 39, 40 * 36, 160)
    assert (greater.true == (labels[greater.a] > labels[greater.b])).all()
    assert relations.balanced_accuracy(np.zeros(len(equal.a), bool), equal.true) == 0.5


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(2, 6))
def test_information_and_auroc_are_scikit_learns(seed, units, levels):
    random = np.random.default_rng(seed)
    values = random.permutation(np.arange(200) % levels)
    codes = (random.normal(size=(200, units)) + values[:, None] * random.random(units)).round(1)
    bins = [np.minimum((unit - unit.min()) * (20 / np.ptp(unit)), 19).astype(int) for unit in codes.T]
    assert disentanglement.information(FactorCodes(codes, values)) == pytest.approx(
        [mutual_info_score(values, b) for b in bins]
    )
    scores = codes[:, 0]
    truth = values > 0
    assert auroc(scores[truth], scores[~truth]) == pytest.approx(roc_auc_score(truth, scores))
