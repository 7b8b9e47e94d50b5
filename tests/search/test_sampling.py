"""Which points a cell runs, with the workers' reports made up."""

import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.record.messages import Message, State, Update
from sweeps.report import write_report
from sweeps.search.history import SEEN_AS, History
from tests.harness import BETA
from tests.search.test_dispatch import dispatcher, play

SAMPLERS = ["tpe", "random", "qmc"]


def values(driver, *fields):
    return [tuple(trial.config[field] for field in fields) for trial in driver.record.trials.values()]


def one_cell(folder, **fields):
    return dispatcher(folder, **{"cells": {}, "asha": None} | fields)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("search", "points"),
    [
        ({"latent_size": [4, 10, 16]}, [4, 10, 16]),
        ({"latent_levels": {"low": 0, "high": 4}}, [0, 2, 3, 4]),
        ({"triples_per_image": {"low": 2, "high": 8}}, [2, 4, 6, 8]),
        ({"beta": {"low": 0.1, "high": 0.7, "step": 0.1}}, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]),
        ({"latent_size": {"low": 4, "high": 16, "step": 4}}, [4, 8, 12, 16]),
    ],
)
def test_every_valid_point_runs_before_any_repeats(tmp_path, sampler, search, points):
    driver = one_cell(tmp_path, search=search, sampler=sampler, trials=len(points) + 1)
    play(driver)
    *first, last = (value for (value,) in values(driver, *search))
    assert sorted(first) == points
    assert last in points


@given(st.integers(0, 1000), st.sampled_from(SAMPLERS))
def test_points_that_start_together_differ_too(tmp_path_factory, seed, sampler):
    search = {"latent_size": [4, 10, 16], "context": [["Eq"], ["Eq", "Gr"]]}
    driver = one_cell(tmp_path_factory.mktemp("s"), slots=6, base={"seed": seed}, search=search, sampler=sampler)
    assert all(driver.next_job(str(slot)) for slot in range(6))
    assert len(set(map(repr, values(driver, *search)))) == 6


def test_tpe_learns_to_avoid_where_runs_diverge(tmp_path, monkeypatch):
    def share_diverged(folder):
        """The best beta is 0.5, and all over 1 diverge."""
        driver = one_cell(folder, cells={"seed": list(range(6))}, search={"beta": {"low": 0, "high": 2}}, trials=16)
        while driver.next_job("slot"):
            beta = driver.live["slot"].config["beta"]
            ended = Update(400, {400: {"val/zero_shot_f1": -abs(beta - 0.5)}}, outcome=State.FINISHED)
            driver.on_message("slot", Message("node", Update(50, outcome=State.DIVERGED) if beta > 1 else ended))
        return statistics.fmean(t.state is State.DIVERGED for t in driver.record.trials.values() if t.number >= 6)

    knowing = share_diverged(tmp_path / "knowing")
    monkeypatch.delitem(SEEN_AS, State.DIVERGED)
    assert knowing < share_diverged(tmp_path / "ignoring") / 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ranges_move_and_choices_change_between_launches(tmp_path, sampler):
    narrow = {"beta": {"low": 0.1, "high": 0.4}, "latent_size": [4, 10]}
    before = play(one_cell(tmp_path, search=narrow, trials=5, sampler=sampler))
    wide = {"beta": {"low": 0.1, "high": 4, "log": True}, "latent_size": [4, 10, 16]}
    driver = one_cell(tmp_path, search=wide, trials=20, sampler=sampler)
    assert len(History(driver.record, driver.record.manifest.cells[0]).catch_up().trials) == 5
    assert play(driver)[:5] == before
    betas, sizes = zip(*values(driver, "beta", "latent_size"), strict=True)
    assert max(betas) > 0.4
    assert 16 in sizes
    driver = one_cell(tmp_path, search={"beta": [2, 3], "latent_size": [16]}, trials=22, sampler=sampler)
    play(driver)
    assert sorted(values(driver, "beta", "latent_size")[20:]) == [(2, 16), (3, 16)]
    assert "<b>Best:</b> trial" in write_report(driver.record)[0].read_text()


def test_each_cell_starts_from_the_known_points_and_a_later_one_is_run_too(tmp_path):
    search = {"beta": {"low": 0.1, "high": 4}, "lambda": {"low": 1, "high": 100}}
    starts = [{"beta": 0.4, "lambda": 60}, {"beta": 0.4, "lambda": 30}, {"beta": 2}]
    fields = {"cells": {"context": [[], ["Eq"]]}, "search": search}
    play(dispatcher(tmp_path, start_from=starts, trials=4, **fields))
    driver = dispatcher(tmp_path, start_from=[*starts, {"beta": 3}], trials=5, **fields)
    play(driver)
    none, eq = ([cell.point(t.config) for t in driver.record.of(cell)] for cell in driver.record.manifest.cells)
    assert eq[:2] == starts[:2]
    assert [point["beta"] for point in eq[2::2]] == [2, 3]
    assert none[:2] == [{"beta": 0.4}, {"beta": 2}]
    assert none[4] == {"beta": 3}


def test_a_seed_for_each_trial_leaves_room_for_its_replicas(tmp_path):
    driver = one_cell(tmp_path, base={"steps": 400, "seed": 7, "replicas": 3}, trials=3)
    play(driver)
    assert values(driver, "seed") == [(7,), (10,), (13,)]


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_searching_one_seed_gives_it_to_all_trials_and_changes_no_other_draw(tmp_path, sampler):
    own_seeds = one_cell(tmp_path / "own", sampler=sampler)
    one_seed = one_cell(tmp_path / "one", sampler=sampler, search=BETA | {"seed": [0]})
    assert play(one_seed) == play(own_seeds)
    assert values(one_seed, "seed") == [(0,)] * 8


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_field_without_effect_at_a_point_is_not_drawn(tmp_path, sampler):
    search = {"decoder": ["dc", "ntn"], "ntn_slices": [1, 2, 4, 8]}
    driver = one_cell(tmp_path, search=search, sampler=sampler, trials=5)
    play(driver)
    assert sorted(values(driver, *search)) == [("dc", 1), ("ntn", 1), ("ntn", 2), ("ntn", 4), ("ntn", 8)]
    assert {"decoder": "dc"} in [trial.params for trial in driver.record.study("all").trials]
