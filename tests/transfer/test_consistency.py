import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.evaluation import consistency
from relvae.relations import PREDICATES, Relation
from tests.transfer.conftest import clusters

RELATIONS = [Relation(name) for name in PREDICATES]
OTHER_IMAGE = ~np.eye(12, dtype=bool)


def test_true_answers_score_1_and_always_no_scores_0():
    labels = np.arange(12) // 3
    true = {relation: relation.holds(labels[:, None], labels) & OTHER_IMAGE for relation in RELATIONS}
    assert set(consistency.scores_of(true).values()) == {1}
    for count in (2, 5):
        never = dict.fromkeys(RELATIONS[:count], np.zeros((12, 12), bool))
        assert set(consistency.scores_of(never).values()) == {0}
    assert consistency.scores_of(dict.fromkeys(RELATIONS, OTHER_IMAGE))["consistency/joint"] == 0


@given(st.integers(0, 1000))
def test_the_scores_are_those_of_plain_loops(seed):
    equal, greater = (np.random.default_rng(seed).random((2, 12, 12)) < 0.4) & OTHER_IMAGE
    scores = consistency.scores_of({Relation("Eq"): equal, Relation("Gr"): greater})
    pairs = list(itertools.permutations(range(12), 2))
    chains = [(a, c) for a, b, c in itertools.permutations(range(12), 3) if equal[a, b] and equal[b, c]]
    expected = {
        "symmetry/Eq": [equal[b, a] for a, b in pairs if equal[a, b]],
        "symmetry/Gr": [not greater[b, a] for a, b in pairs if greater[a, b]],
        "transitivity/Eq": [equal[chain] for chain in chains],
        "joint": [equal[pair] != greater[pair] for pair in pairs if equal[pair] or greater[pair]],
    }
    for name, cases in expected.items():
        assert scores[f"consistency/{name}"] == pytest.approx(np.mean(cases))


def test_relate_gives_the_matrix_of_all_pairs_and_unlabelled_data_its_consistency(source):
    model = relvae.load(source)
    features, _ = clusters(size=20, seed=1)
    matrix = model.relate("Gr", features)
    assert torch.allclose(matrix[150], model.relate("Gr", features[150:151], features), atol=1e-5)
    answers = (matrix > 0.5).fill_diagonal_(False).numpy()
    scores = model.evaluate(features)
    assert scores["consistency/transitivity/Gr"] == pytest.approx(consistency.transitivity(answers), abs=1e-3)
