import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from relvae.parsing.documents import Document
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.record.messages import Message, State, Update
from sweeps.record.trial import Role
from sweeps.report.plots import pareto_front
from sweeps.results.intervals import difference, estimate
from sweeps.results.retention import displaced
from sweeps.results.standings import standings
from sweeps.spec.cells import parse_spec
from tests.search.test_dispatch import dispatcher

samples = st.lists(st.integers(0, 1000).map(lambda n: n / 1000), min_size=2, max_size=8, unique=True)


@given(samples, samples)
def test_intervals_are_students_and_welchs(a, b):
    for found, test in (
        (estimate(a), stats.ttest_1samp(a, 0)),
        (difference(a, b), stats.ttest_ind(a, b, equal_var=False)),
    ):
        assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(test.confidence_interval())


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), unique=True))
def test_the_pareto_front_is_the_unbeaten_points(points):
    unbeaten = [p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)]
    assert pareto_front(points) == sorted(unbeaten)


def ranked_cells(folder, cells, scores):
    """`scores(cell)` gives its search score, the means of its confirmation on val and test, and their spread."""
    data = {"base": {"dataset": "mnist"}, "cells": cells, "confirm_seeds": 5}
    spec, cells = parse_spec(Document("spec", data), "demo")
    record = Record(folder, Manifest(id="x", spec=spec, cells=cells, data_hashes={}, include=[]))

    def finish(cell, confirms, seed, **values):
        role = Role.SEARCH if confirms is None else Role.CONFIRMATION
        trial = record.add(cell, cell.config.plain() | {"seed": seed}, role, confirms)
        row = {f"{split}/zero_shot_f1": value for split, value in values.items()}
        record.update(trial, Update(1, {1: row}, outcome=State.FINISHED))

    for cell in cells:
        search, val, test, spread = scores(cell)
        finish(cell, None, 0, val=search)
        for seed in range(-2, 3):
            finish(cell, 0, 1002 + seed, val=val + seed * spread, test=test + seed * spread)
    return standings(record)


def test_cells_are_ordered_by_fresh_seeds_on_validation_and_noise_is_a_tie(tmp_path):
    scores = {"dc": (0.99, 0.7, 0.99, 0.01), "ntn": (0.5, 0.9, 0.5, 0.01), "dc-shared": (0.6, 0.89, 0.6, 0.01)}
    found = ranked_cells(tmp_path, {"decoder": list(scores)}, lambda cell: scores[cell.name])
    assert [result.cell.name for result in found.results] == ["ntn", "dc-shared", "dc"]
    assert [result.cell.name for result in found.tied] == ["dc-shared"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0.7, 0.75, 0.8, 0.85, 0.9]), min_size=8, max_size=8), st.integers(1, 3))
def test_a_trial_under_its_bar_never_keeps_its_weights(tmp_path_factory, scores, keep_best):
    """With three points for eight trials, some points run twice, and a finalist may rank far down."""
    fields = {"search": {"beta": [1, 2, 3]}, "trials": 8, "asha": None, "keep_best": keep_best, "finalists": keep_best}
    driver = dispatcher(tmp_path_factory.mktemp("bar"), cells={}, **fields)
    under_the_bar = set()
    while job := driver.next_job("slot"):
        trial = driver.live["slot"]
        score = scores[(trial.number + 3 * (trial.role is Role.FINAL)) % len(scores)]
        if job.bar is not None and score < job.bar:
            under_the_bar.add(trial.key)
        steps = trial.config["steps"]
        update = Update(steps, {steps: {driver.spec.objective.val: score}}, outcome=State.FINISHED)
        driver.on_message("slot", Message("node", update))
        assert under_the_bar <= displaced(driver.record)
    if keep_best == 1 and min(scores[1:]) < scores[0]:
        assert under_the_bar
