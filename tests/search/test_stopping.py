"""`patience` and `target`, with the workers' reports made up."""

import pytest

from sweeps.record.messages import Message, State, Update
from sweeps.results.standings import standings
from sweeps.spec.stopping import EarlyEnd, trials_without_gain
from tests.search.test_dispatch import dispatcher, play

PLATEAU = [0.5, 0.8, 0.78, 0.79, 0.801, 0.7, 0.9, 0.7, 0.7, 0.7, 0.7, 0.7]


def one_cell(folder, **fields):
    return dispatcher(folder, **{"cells": {}, "asha": None, "trials": len(PLATEAU)} | fields)


def plateau(trial):
    return PLATEAU[trial.number if trial.retrains is None else trial.retrains]


def ending(driver):
    (cell,) = driver.record.manifest.cells
    return driver.record.spent(cell), driver.record.early_end(cell)


@pytest.mark.parametrize(
    ("scores", "count"),
    [
        ([None, None], 0),
        ([None, 0.5, None, None], 2),
        ([0.5, 0.5], 1),
        ([0.8, 0.79, 0.78, 0.801], 3),  # The last is the best, by less than the noise.
        ([0.8, 0.79, 0.78, 0.85], 0),
    ],
)
def test_only_a_gain_beyond_the_noise_starts_the_count_again(scores, count):
    assert trials_without_gain(scores) == count


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (12, None)),
        ({"patience": 3}, (5, EarlyEnd.PATIENCE)),
        ({"patience": 5}, (12, None)),
        ({"target": 0.8}, (2, EarlyEnd.TARGET)),
        ({"target": 0.95}, (12, None)),
        ({"target": 0.6, "objective": "reconstruction"}, (1, EarlyEnd.TARGET)),
        ({"patience": 1, "start_from": [{"beta": beta} for beta in (0.5, 1, 2, 3)]}, (4, EarlyEnd.PATIENCE)),
    ],
)
def test_a_search_ends_when_it_has_done_enough(tmp_path, fields, expected):
    driver = one_cell(tmp_path, **fields)
    play(driver, plateau)
    assert ending(driver) == expected


def test_the_winner_is_still_chosen_and_confirmed_and_a_resumed_sweep_decides_the_same(tmp_path):
    fields = {"patience": 3, "finalists": 2, "confirm_seeds": 2}
    driver = one_cell(tmp_path / "whole", **fields)
    whole = play(driver, plateau)
    best = standings(driver.record).champion
    assert best.complete
    assert best.winner.number == 4
    assert len(whole) == 5 + 4 + 2
    for _ in range(len(whole) + 2):
        pieces = play(one_cell(tmp_path / "pieces", **fields), plateau, trials=1)
    assert pieces == whole


def test_more_patience_takes_the_search_up_again(tmp_path):
    play(one_cell(tmp_path, patience=3), plateau)
    driver = one_cell(tmp_path, patience=5)
    play(driver, plateau)
    assert standings(driver.record).champion.winner.number == 6


def test_each_cell_ends_for_itself(tmp_path):
    driver = dispatcher(tmp_path, asha=None, target=0.9)
    play(driver, lambda trial: 0.95 if trial.cell == "dc" else 0.7)
    assert [driver.record.spent(cell) for cell in driver.record.manifest.cells] == [1, 8]


def test_a_failed_trial_uses_no_patience(tmp_path):
    driver = one_cell(tmp_path, patience=1)
    play(driver, plateau, trials=1)
    driver.next_job("slot")
    driver.on_message("slot", Message("node", Update(0, outcome=State.FAILED, error="Error: broken")))
    assert ending(driver) == (2, None)
