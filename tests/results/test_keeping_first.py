"""With few validation images, luck neither replaces the defaults nor calls for a wider search."""

import numpy as np

from sweeps.results.advice import searching_more
from sweeps.results.retention import displaced
from sweeps.results.standings import standings
from sweeps.results.verdicts import verdict
from tests.results.recorded import probed, recorded
from tests.results.test_correction import IMAGES
from tests.results.test_correction import trial as scored

CELLS = {"cells": {"model": {"usual": {}, "other": {"latent_size": 4}}}, "search": {}, "confirm_seeds": 2}


def sweep(folder, right_answers, reference=0.8, **fields):
    """Each run gets the first `right_answers(trial)` of the images right."""

    def outcome(trial):
        its_reference = reference[trial.cell] if isinstance(reference, dict) else reference
        return probed(right_answers(trial) / IMAGES, its_reference, "val", margin=0.08)

    def resamples(trial):
        return scored(1.0 * (np.arange(IMAGES) < right_answers(trial))).resamples

    fields = {"objective": "probe_accuracy", "asha": None, "keep_first": True} | fields
    record = recorded(folder, outcome, resamples=resamples, **fields)
    return record, standings(record)


def test_the_first_cell_stays_the_champion_against_a_lucky_one_and_says_so(tmp_path):
    record, ranking = sweep(tmp_path, lambda trial: {"usual": 80, "other": 81}[trial.cell], **CELLS)
    assert [result.cell.name for result in ranking.results] == ["usual", "other"]
    assert ranking.tied == ranking.results[1:]
    assert "none by more than the noise" in " ".join(verdict(record, ranking, ranking.champion).scores)


def test_a_cell_with_a_clear_lead_becomes_the_champion(tmp_path):
    _, ranking = sweep(tmp_path, lambda trial: {"usual": 80, "other": 92}[trial.cell], **CELLS)
    assert ranking.champion.cell.name == "other"
    assert [len(result.confirmations) for result in ranking.results] == [2, 2]


def test_a_champion_is_set_against_the_best_probe_of_any_cell(tmp_path):
    references = {"usual": 0.86, "other": 0.5}
    record, ranking = sweep(tmp_path, lambda trial: {"usual": 80, "other": 92}[trial.cell], references, **CELLS)
    headline, on_val = verdict(record, ranking, ranking.champion).against_the_probe
    assert headline == "It does not clearly beat the plain probe."
    assert "0.920 against 0.860" in on_val


def test_a_hopeless_cell_is_not_confirmed(tmp_path):
    _, ranking = sweep(tmp_path, lambda trial: {"usual": 80, "other": 50}[trial.cell], **CELLS)
    assert ranking.complete
    assert ranking.confirmed
    assert [len(result.confirmations) for result in ranking.results] == [2, 0]


def test_a_lucky_last_trial_at_an_edge_is_no_reason_to_search_more(tmp_path):
    starts = [{"beta": beta} for beta in (2, 3, 4, 5, 6, 10)]
    fields = {"search": {"beta": {"low": 1, "high": 10}}, "start_from": starts, "trials": 6, "keep_first": False}
    lucky = searching_more(*sweep(tmp_path / "lucky", lambda trial: 80 + (trial.number == 5), **fields))
    assert lucky.verdict.startswith("No: no trial beat the first by more than the noise")
    better = searching_more(*sweep(tmp_path / "better", lambda trial: 80 + 12 * (trial.number == 5), **fields))
    assert "edge of a range" in better.verdict


def test_a_beaten_first_trial_keeps_its_weights_since_more_rivals_can_make_it_the_winner_again(tmp_path):
    record, ranking = sweep(tmp_path, lambda trial: 95 - trial.number if trial.number else 70, trials=3, keep_best=1)
    assert ranking.champion.winner.number == 1
    assert [key.number for key in displaced(record)] == [2]


def test_labels_that_no_probe_can_learn_are_not_blamed_on_the_steps(tmp_path):
    noise = searching_more(*sweep(tmp_path / "noise", lambda _: 32, reference=0.31, trials=3))
    assert "Check that each label belongs to its image" in noise.verdict
    assert noise.command is None
    assert "more steps" in searching_more(*sweep(tmp_path / "short", lambda _: 32, reference=0.8, trials=3)).verdict
