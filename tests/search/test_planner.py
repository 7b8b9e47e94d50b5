"""The order of searches, finals and confirmations, with the workers' reports and the clock made up."""

from types import SimpleNamespace

import pytest

from relvae.config import RunConfig
from sweeps.record.journal import Record
from sweeps.record.messages import Message, State, Update
from sweeps.record.trial import Role
from sweeps.results import caveats
from sweeps.results.retention import displaced
from sweeps.results.standings import standings
from sweeps.search import time_limit
from sweeps.search.estimate import Estimator, StepSeconds
from tests.search.test_dispatch import dispatcher, play

F1 = "val/zero_shot_f1"


def lucky_first(trial):
    """Trial 0 has the best score on its own seed, and trial 1 on any other."""
    if trial.role is Role.SEARCH:
        return 0.9 - trial.number / 100
    return 0.88 if trial.retrains == 1 else 0.8


def end(driver, outcome, slot="slot", seconds=0, **row):
    update = Update(400, {400: row} if row else {}, seconds, outcome, None if row else "Error: broken")
    driver.on_message(slot, Message("node", update))


def test_a_final_extends_a_finished_sweep_and_its_mean_decides(tmp_path):
    fields = {"cells": {}, "asha": None, "trials": 4, "confirm_seeds": 2}
    driver = dispatcher(tmp_path, **fields)
    play(driver, lucky_first)
    assert standings(driver.record).champion.winner.number == 0
    driver = dispatcher(tmp_path, finalists=2, keep_best=2, **fields)
    play(driver, lucky_first)
    best = standings(driver.record).champion
    assert best.complete
    assert best.winner.number == 1
    assert [t.retrains for t in best.confirmations] == [1, 1]
    assert [len(finalist.runs) for finalist in best.finalists] == [2, 2]
    assert best.winner.key not in displaced(driver.record)


def test_no_seed_of_a_winner_is_used_twice(tmp_path):
    base = {"steps": 400, "replicas": 3}
    confirm = {"replicas": 4}
    driver = dispatcher(tmp_path, base=base, cells={}, asha=None, finalists=2, confirm_seeds=5, confirm=confirm)
    play(driver, lucky_first)
    best = standings(driver.record).champion
    runs = [best.winner, *best.finalists[0].runs, *best.confirmations]
    seeds = [seed for run in runs for seed in RunConfig.parse(run.config).seeds]
    assert len(set(seeds)) == len(seeds) == 3 * 3 + 5 * 4


def test_a_finalist_that_diverges_on_another_seed_loses(tmp_path):
    driver = dispatcher(tmp_path, cells={}, asha=None, trials=2, finalists=2)
    play(driver, lucky_first, trials=2)
    while driver.next_job("slot"):
        if driver.live["slot"].retrains == 0:
            end(driver, State.DIVERGED)
        else:
            end(driver, State.FINISHED, **{F1: 0.7})
    assert standings(driver.record).champion.winner.number == 1


def test_searches_come_before_finals_and_those_before_confirmations(tmp_path):
    driver = dispatcher(tmp_path, asha=None, trials=3, finalists=2, confirm_seeds=2)
    play(driver)
    roles = [trial.role for trial in driver.record.trials.values()]
    assert roles == [Role.SEARCH] * 6 + [Role.FINAL] * 8 + [Role.CONFIRMATION] * 4


def test_trials_at_the_trivial_score_are_pruned_but_not_the_last_candidate(tmp_path):
    ended = play(dispatcher(tmp_path, cells={}, trials=4), lambda _: 2 / 3)
    assert [(state, step) for _, _, state, step in ended] == [("finished", 400)] + [("pruned", 100)] * 3


def test_of_trivial_trials_that_run_together_one_finishes(tmp_path):
    driver = dispatcher(tmp_path, slots=3, cells={}, trials=3)
    slots = [slot for slot in "abc" if driver.next_job(slot)]
    at_the_rung = Message("node", Update(100, {100: {F1: 2 / 3}}))
    assert [driver.on_message(slot, at_the_rung) for slot in slots] == [False, False, True]


def test_low_scores_that_are_not_trivial_go_on(tmp_path):
    assert {state for _, _, state, _ in play(dispatcher(tmp_path, cells={}), lambda _: 0.5)} == {"finished"}


def test_a_failed_trial_runs_again_on_request_and_spends_no_budget(tmp_path):
    driver = dispatcher(tmp_path, cells={}, search={})
    driver.next_job("slot")
    end(driver, State.FAILED)
    assert not dispatcher(tmp_path, cells={}, search={}).planner.has_work()
    for _ in range(2):
        driver = dispatcher(tmp_path, cells={}, search={})
        driver.planner.retry_failed()
        play(driver)
    failed, again = driver.record.trials.values()
    assert again.config == failed.config
    assert standings(driver.record).champion.winner == again


def test_two_objectives_are_pruned_and_ranked_by_their_mean(tmp_path):
    driver = dispatcher(tmp_path, cells={}, trials=3, objective=[F1, "rpm_accuracy"])
    for f1, rpm in [(0.9, 0.3), (0.7, 0.7), (0.95, 0.2)]:
        assert driver.next_job("slot").metrics == ["zero_shot_f1", "rpm_accuracy"]
        row = {F1: f1, "val/rpm_accuracy": rpm}
        if driver.on_message("slot", Message("node", Update(100, {100: row}))):
            end(driver, State.FINISHED, **row)
    assert [(t.state.name, t.value) for t in driver.record.study("all").trials] == [
        ("COMPLETE", pytest.approx(0.6)),
        ("COMPLETE", pytest.approx(0.7)),
        ("PRUNED", pytest.approx(0.575)),
    ]


@pytest.mark.parametrize("pace", [0.8, 3])
def test_a_time_limit_ends_with_confirmed_winners_on_equal_budgets_and_can_be_extended(tmp_path, monkeypatch, pace):
    """The workers are `pace` times as slow as the driver's timings said."""
    clock = SimpleNamespace(now=0)
    timed = StepSeconds(trial=10 / 400, confirmation=30 / 400)
    monkeypatch.setattr(time_limit, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def launch():
        driver = dispatcher(tmp_path, asha=None, trials=100, confirm_seeds=2, time_limit="15m")
        clock.now = 0
        estimator = Estimator(driver.record, lambda: 1, {"dc": timed, "ntn": timed})
        driver.planner.time_limit = time_limit.TimeLimit(estimator, 900)
        while driver.next_job("slot"):
            trial = driver.live["slot"]
            seconds = pace * 400 * (timed.confirmation if trial.role is Role.CONFIRMATION else timed.trial)
            clock.now += seconds + 1
            end(driver, State.FINISHED, seconds=seconds, **{F1: 0.7 + trial.number / 1000})
        assert clock.now <= 900
        return Record.read(tmp_path)

    record = launch()
    ranking = standings(record)
    assert clock.now > 600
    (trials,) = {len(result.trials) for result in ranking.results}
    assert ranking.complete
    assert ranking.confirmed
    assert f"at {trials} of 100 trials" in caveats.notes(record, ranking)[0]
    assert all(len(result.trials) > trials for result in standings(launch()).results)
