import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from relvae.parsing.documents import Document
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.record.messages import State, Update
from sweeps.record.trial import Role
from sweeps.report.plots import pareto_front
from sweeps.results.intervals import difference, estimate
from sweeps.results.standings import standings
from sweeps.spec.cells import parse_spec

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
