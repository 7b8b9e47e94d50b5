import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Pixels
from relvae.evaluation import inductive, latents, transductive
from relvae.evaluation.base import Coded, EvaluationContext
from relvae.evaluation.baseline import fit_baselines
from relvae.evaluation.disentanglement import FactorCodes
from relvae.models.joint import JointModel
from relvae.models.reasoners import Rows, WReN
from relvae.runs.diagnosis import still_rising
from relvae.sampling.by_label import ImagesByLabel, draw_pairs
from relvae.sampling.puzzles import draw_puzzle_labels
from tests import harness

LABELS = torch.arange(5000) % 10
ONE_HOT = torch.eye(10)[LABELS]
HELD_OUT = [2, 5, 7]


def noise(seed, size=10):
    return torch.randn(len(LABELS), size, generator=torch.Generator().manual_seed(seed))


def zero_shot(digits, train, val):
    config = RunConfig(context=[], held_out=HELD_OUT, baseline_steps=500, relation_learning_rate=0.05)
    (decoder,) = fit_baselines(config, digits, train[None], LABELS)
    return transductive.ask_equality(lambda a, b: decoder(a, b)[:, 0], val, LABELS, HELD_OUT).scores()


def test_zero_shot_is_perfect_on_a_number_line(digits):
    codes = torch.cat([LABELS[:, None], noise(0, 9)], dim=1)
    assert min(zero_shot(digits, codes, codes).values()) > 0.99


def test_zero_shot_is_at_chance_on_noise(digits):
    scores = zero_shot(digits, noise(0), noise(1))
    assert scores["accuracy"] == pytest.approx(0.5, abs=0.02)
    assert scores["auroc"] == pytest.approx(0.5, abs=0.02)
    assert scores["f1"] < 0.68


def test_always_saying_equal_scores_two_thirds():
    scores = transductive.ask_equality(lambda a, b: torch.ones(len(a)), ONE_HOT, LABELS, HELD_OUT).scores()
    assert scores == pytest.approx({"f1": 2 / 3, "accuracy": 0.5, "auroc": 0.5})


@given(st.lists(st.integers(0, 9), min_size=2, unique=True), st.integers(2, 5))
def test_pairs_are_balanced_and_of_two_images_of_the_given_classes(classes, per_class):
    labels = LABELS[: 10 * per_class]
    pairs = draw_pairs(ImagesByLabel(labels), classes, 400, torch.Generator().manual_seed(0))
    assert set(labels[pairs].flatten().tolist()) == set(classes)
    assert (pairs[0] != pairs[1]).all()
    assert (labels[pairs[0]] == labels[pairs[1]]).tolist() == [False, True] * 200


@given(st.integers(6, 20), st.integers(0, 100))
def test_a_puzzle_has_one_rule_and_one_right_candidate(classes, seed):
    tiles, answers = draw_puzzle_labels(200, classes, torch.Generator().manual_seed(seed))
    for puzzle, answer in zip(tiles.tolist(), answers.tolist(), strict=True):
        a, b, c, d, e, f, g, h, *candidates = puzzle
        (sign,) = [sign for sign in (1, -1) if a + sign * b == c and d + sign * e == f]
        assert candidates[answer] == g + sign * h
        assert len(set(candidates)) == 6
        assert set(puzzle) <= set(range(classes))


def rpm(build, codes, steps):
    splits = {name: Coded(codes(seed)[None], LABELS) for seed, name in enumerate(["train", "val", "test"])}
    return inductive.score_puzzles(build, splits, [0], steps)[0][0].by_split["test"].score


class CandidatesOnly(Rows):
    def forward(self, panel, candidates):
        return super().forward(panel * 0, candidates)


def test_rows_solves_puzzles_of_one_hot_labels():
    assert rpm(Rows, lambda _: ONE_HOT, 3000) > 0.97


def test_wren_learns_from_one_hot_labels():
    assert rpm(WReN, lambda _: ONE_HOT, 3000) > 0.5


def test_puzzles_of_noise_are_at_chance():
    assert rpm(Rows, noise, 600) == pytest.approx(1 / 6, abs=0.02)


def test_the_candidates_alone_do_not_give_the_answer_away():
    assert rpm(CandidatesOnly, lambda _: ONE_HOT, 600) < 0.2


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (1, {"probe_accuracy": 1, "mig": 1, "mi_total": np.log(10), "active_units": 1}),
        (0, {"probe_accuracy": 0.1, "mig": 0, "mi_total": 0, "active_units": 0}),
    ],
)
def test_diagnostics_of_a_perfect_and_of_a_constant_code(signal, expected):
    images = (LABELS * 20).to(torch.uint8).view(-1, 1, 1, 1).numpy()
    dataset = Dataset(dict.fromkeys(("train", "val", "test"), Split(Pixels(images), LABELS.numpy())), tuple(range(10)))
    config = RunConfig(latent_size=3, centre=False)
    joint = JointModel(config, (1, 1, 1))
    joint.posterior = lambda pixels: (pixels.flatten(1) * torch.tensor([0, 12.75 * signal, 0]), None)
    (scores,) = latents.EVALUATION.score(EvaluationContext(config, dataset, [joint], ["val"])).scores
    assert {name: scores[f"val/{name}"] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_joint_information_counts_no_unit_that_is_collapsed_or_repeats_another():
    def information(*units):
        codes = torch.stack(units, dim=1).numpy()
        return latents.joint_information(*(FactorCodes(codes[part::3], LABELS[part::3].numpy()) for part in (0, 1)))

    odd = (LABELS % 2).float()
    high = (LABELS // 2).float()
    assert information(odd) == pytest.approx(np.log(2), abs=0.03)
    assert information(odd, odd, -odd, high / 100) == pytest.approx(np.log(2), abs=0.03)
    assert information(*ONE_HOT.t()) == pytest.approx(np.log(10), abs=0.03)
    assert information(high / 100) == 0
    assert information(*noise(0).t()) < 0.01


def test_a_partner_of_any_class_makes_another_score():
    def equal(a, b):
        """It tells the held-out classes apart, and takes every other class for each of them."""
        return ((a * b).sum(dim=1) + 1 - b[:, HELD_OUT].sum(dim=1)) - 0.5

    seen = sorted(set(range(10)) - set(HELD_OUT))
    assert transductive.ask_equality(equal, ONE_HOT, LABELS, HELD_OUT).scores()["f1"] == 1
    found = transductive.ask_equality(equal, ONE_HOT, LABELS, HELD_OUT, seen).scores()["f1"]
    assert found == pytest.approx(2 / (2 + 7 / 9), abs=0.005)


def test_a_reasoner_that_is_still_rising_is_told_from_one_that_is_not():
    def warnings(codes, steps):
        splits = {name: Coded(codes(seed)[None], LABELS) for seed, name in enumerate(["train", "val"])}
        return still_rising({"rise/rows": inductive.score_puzzles(Rows, splits, [0], steps)[0][0].rise})

    assert "raise rows_steps" in warnings(lambda _: ONE_HOT, 300)[0]
    assert not warnings(lambda _: ONE_HOT, 4000)


def test_scoring_a_run_again_warns_of_a_rising_reasoner_too(tmp_path):
    relvae.train({"steps": 400, "centre": False, "held_out": [], "evaluations": [], "compile": "never"}, out=tmp_path)
    outcome = harness.relvae("evaluate", tmp_path, *harness.settings(evaluations=["inductive"], rows_steps=3200))
    assert "raise rows_steps" in outcome.err


def test_an_interval_over_pairs_is_as_wide_as_the_score_varies_between_samples_of_images():
    scores = []
    margins = []
    labels = torch.arange(60) % 3
    for seed in range(40):
        codes = 2 * torch.eye(3)[labels] + torch.randn(60, 3, generator=torch.Generator().manual_seed(seed))
        cases = transductive.ask_equality(lambda a, b: 3 - (a - b).norm(dim=1), codes, labels, [0, 1, 2]).f1()
        low, high = cases.interval("val", "f1", None).values()
        scores.append(cases.score)
        margins.append((high - low) / 2)
    assert np.mean(margins) == pytest.approx(1.96 * np.std(scores), rel=0.35)
