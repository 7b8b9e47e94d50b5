"""A model that collapsed or blew up counts for nothing, whatever it scores. The workers' reports are made up."""

import pytest

from relvae.metrics import INFORMATION, LOSS_RATIO
from sweeps.record.journal import Record
from sweeps.record.messages import Message, State, Update
from sweeps.record.trial import Role
from sweeps.results.standings import standings
from sweeps.search.history import History
from tests.search.test_dispatch import dispatcher

GOALS = [{}, {"objective": "val/mine", "direction": "maximise"}]
COLLAPSED = {INFORMATION: 0.0}
BLOWN_UP = {LOSS_RATIO: 1e9}


def run(driver, score, health=None, since=0):
    """The next trial has this score at every step, and this health from step `since` on. Returns it as it ends."""
    job = driver.next_job("slot")
    key = driver.live["slot"].key
    for step in (*job.rungs, 400):
        row = {driver.spec.objective.val: score} | (health if health and step >= since else {})
        update = Update(step, {step: row}, outcome=State.FINISHED if step == 400 else None)
        if not driver.on_message("slot", Message("node", update)):
            break
    return driver.record.trials[key]


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize(("health", "since"), [(COLLAPSED, 0), (BLOWN_UP, 0), (BLOWN_UP, 400)])
def test_it_sets_no_bar_guides_no_sampler_and_wins_nothing(tmp_path, goal, health, since):
    def resumed():
        return dispatcher(tmp_path, cells={}, trials=4, finalists=2, **goal)

    driver = resumed()
    dead = run(driver, 0.99, health, since)
    assert dead.state is State.UNFIT
    assert "Lower" in dead.error
    assert dead.latest(driver.spec.objective.val) is None
    assert run(driver, 0.5).finished
    assert run(driver, 0.6).finished
    assert run(resumed(), 0.7).finished
    record = resumed().record
    seen = History(record, record.manifest.cells[0]).catch_up().trials[0]
    assert (seen.state.name, seen.value, seen.intermediate_values) == ("PRUNED", None, {})
    best = standings(record).champion
    assert [finalist.trial.number for finalist in best.finalists] == [3, 2]
    assert dead not in best.ranked


def test_it_stops_at_its_first_rung(tmp_path):
    driver = dispatcher(tmp_path, cells={})
    run(driver, 0.5)
    dead = run(driver, 0.99, COLLAPSED)
    assert (dead.state, dead.step) == (State.UNFIT, 100)


def test_the_trivial_score_is_no_bar_for_those_that_have_begun_to_learn(tmp_path):
    driver = dispatcher(tmp_path, cells={})
    run(driver, 0.5)
    assert [run(driver, score).state for score in (2 / 3, 2 / 3, 0.6)] == ["pruned", "pruned", "finished"]


def test_an_unfit_confirmation_seed_is_lost(tmp_path):
    driver = dispatcher(tmp_path, cells={}, search={}, confirm_seeds=2)
    run(driver, 0.8)
    assert run(driver, 0.99, COLLAPSED).role is Role.CONFIRMATION
    assert run(driver, 0.7).finished
    best = standings(driver.record).champion
    assert best.lost_seeds
    assert best.values(driver.spec.objective.val) == [0.7]


@pytest.mark.parametrize("second", [None, COLLAPSED])
def test_only_a_sweep_with_no_fit_model_at_all_has_failed(tmp_path, second):
    driver = dispatcher(tmp_path, search={})
    run(driver, 0.99, COLLAPSED)
    run(driver, 0.7, second)
    ranking = standings(Record(tmp_path, driver.record.manifest))
    assert ranking.complete
    assert (ranking.champion is None) == bool(second)
    assert ranking.failure == ("no model is fit, so the sweep has no champion" if second else None)
