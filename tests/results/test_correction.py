"""The best of many scores is too good, and its correction is not."""

import numpy as np

from sweeps.record.trial import State, Trial
from sweeps.results.clear_leads import is_unbeaten
from sweeps.results.correction import among
from sweeps.spec.spec import Spec

OBJECTIVE = Spec.parse({"name": "demo", "objective": "val/probe_accuracy", "direction": "maximise"}).objective
IMAGES = 100
COUNTS = np.random.default_rng(0).multinomial(IMAGES, [1 / IMAGES] * IMAGES, size=200)


def trial(is_right):
    """One that got these validation images right."""
    resamples = [(counts @ is_right / counts.sum(axis=1)).tolist() for counts in (COUNTS, 1.0 * (COUNTS == 0))]
    history = {0: {"val/probe_accuracy": is_right.mean()}}
    return Trial("all", 0, {}, 0.0, state=State.FINISHED, history=history, resamples=resamples)


def best_of(accuracies, seed):
    random = np.random.default_rng(seed)
    trials = [trial(1.0 * (random.random(IMAGES) < accuracy)) for accuracy in accuracies]
    winner = max(trials, key=lambda one: one.metrics["val/probe_accuracy"])
    return winner.metrics["val/probe_accuracy"], among(OBJECTIVE, winner, trials)


def test_the_best_of_24_guessers_is_corrected_to_chance():
    scores, corrections = zip(*(best_of([0.5] * 24, seed) for seed in range(20)), strict=True)
    assert np.mean(scores) > 0.58
    assert abs(np.mean([corrected.score for corrected in corrections]) - 0.5) < 0.03
    assert sum(corrected.low <= 0.5 <= corrected.high for corrected in corrections) >= 18


def test_a_clear_winner_keeps_its_score():
    score, corrected = best_of([0.9, *[0.5] * 23], seed=0)
    assert abs(corrected.score - score) < 0.01
    assert corrected.low > 0.7


def test_a_first_trial_gives_way_to_a_clear_lead_and_not_to_a_lucky_image():
    is_right = 1.0 * (np.arange(IMAGES) < 80)
    first, lucky, better = (trial(np.where(np.arange(IMAGES) >= start, 1.0, is_right)) for start in (100, 99, 90))
    assert is_unbeaten(OBJECTIVE, first, [first, lucky])
    assert not is_unbeaten(OBJECTIVE, first, [first, lucky, better])
