"""Each table has the claim's figures in one place only. The other metrics, split and cells say the opposite."""

import re

import pytest

import search_spaces
from benchmarks import headlines
from benchmarks.claims import verdicts
from relvae.parsing.documents import Document
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.record.messages import State, Update
from sweeps.record.trial import Role
from sweeps.results.standings import standings
from sweeps.spec.cells import parse_spec
from tests import harness

PAPER = {"context": [[], ["Eq"], ["Eq", "Gr"], ["Eq", "Gr", "Su"]], "decoder": ["dc", "ntn", "dc-shared"]}
METRICS = ("zero_shot_f1", "zero_shot_any_f1", "rpm_accuracy", "rpm_wren_accuracy", "mi_joint", "mi_total")
# By the number of relations. Under the first every claim holds, and under the second every one fails.
AS_CLAIMED = {
    "zero_shot": {"dc": [0.7, 0.78, 0.92, 0.93], "ntn": [0.7, 0.7, 0.7, 0.7], "dc-shared": [0.9, 0.9, 0.6, 0.6]},
    "rpm": {"dc": [0.5, 0.9, 0.8, 0.7], "ntn": [0.5, 0.8, 0.8, 0.85], "dc-shared": [0.5, 0.3, 0.3, 0.4]},
    "mi": {"dc": [1, 2, 1.5, 1], "ntn": [1, 1, 1.5, 2], "dc-shared": [1, 2, 1.5, 1]},
}
CONTRARY = {
    "zero_shot": {"dc": [0.8, 0.7, 0.72, 0.75], "ntn": [0.8, 0.85, 0.92, 0.95], "dc-shared": [0.7, 0.8, 0.99, 0.99]},
    "rpm": {"dc": [0.9, 0.6, 0.7, 0.8], "ntn": [0.9, 0.8, 0.7, 0.6], "dc-shared": [0.9, 0.99, 0.98, 0.95]},
    "mi": {"dc": [1, 1, 1.5, 2], "ntn": [1, 2, 1.5, 1], "dc-shared": [1, 1, 1.5, 2]},
}
JUDGED = {"T": "test/zero_shot_f1", "I1": "test/rpm_accuracy", "I3": "test/rpm_accuracy", "I4": "test/mi_joint"}


def judge(folder, cells, figure, base=None):
    """`figure(config, metric)` is a cell's mean and the spread of its seeds."""
    data = {"base": {"dataset": "mnist"} | (base or {}), "cells": cells, "confirm_seeds": 5}
    spec, cells = parse_spec(Document("spec", data), "demo")
    record = Record(folder, Manifest(id="x", spec=spec, cells=cells, data_hashes={}, include=[]))
    for cell in cells:
        figures = {name: figure(cell.config, name) for s in ("val", "test") for name in (f"{s}/{m}" for m in METRICS)}
        runs = [(0, Role.SEARCH, None), *((seed, Role.CONFIRMATION, 0) for seed in range(1000, 1005))]
        for seed, role, retrains in runs:
            row = {name: mean + (seed % 5 - 2) * spread for name, (mean, spread) in figures.items()}
            trial = record.add(cell, cell.config.plain() | {"seed": seed}, role, retrains)
            record.update(trial, Update(1, {1: row}, outcome=State.FINISHED))
    return {claim.name: claim.verdict for claim in verdicts(standings(record))}


def from_table(table, config, metric, spread=0.0002):
    family = next(name for name in table if metric.partition("/")[2].startswith(name))
    varies_more = len(config.context) == 3 and config.decoder == ("ntn" if table is AS_CLAIMED else "dc")
    return table[family][config.decoder][len(config.context)], spread * (10 if varies_more else 1)


@pytest.mark.parametrize("judged", sorted(set(JUDGED.values())))
@pytest.mark.parametrize(
    ("here", "elsewhere"), [(AS_CLAIMED, CONTRARY), (CONTRARY, AS_CLAIMED)], ids=["for", "against"]
)
def test_a_claim_follows_its_own_metric_on_test_images_alone(tmp_path, judged, here, elsewhere):
    def figure(config, metric):
        table = here if metric.partition("/")[2] == judged.partition("/")[2] else elsewhere
        mean, spread = from_table(table, config, metric)
        # Validation has the cells' order, which chooses the best ones, but too small a range for any claim to hold.
        return (mean, spread) if metric.startswith("test/") else (0.85 + mean / 1000, 0.01)

    found = judge(tmp_path, PAPER, figure)
    assert len(found) == 10
    for claim, verdict in found.items():
        table = here if JUDGED.get(claim, JUDGED["T"]) == judged else elsewhere
        assert verdict == ("holds" if table is AS_CLAIMED else "fails"), claim


def test_the_best_cell_is_chosen_on_validation_images(tmp_path):
    def figure(config, metric):
        return (0.95 if metric.startswith("val/") == (config.context == ("Eq",)) else 0.8), 0.001

    assert judge(tmp_path, {"context": [["Eq"], ["Eq", "Gr"]]}, figure)["T1"] == "fails"


def test_a_claim_about_every_exclusion_set_fails_by_one(tmp_path):
    def figure(config, metric):
        return from_table(AS_CLAIMED if config.held_out == (2, 5, 7) else CONTRARY, config, metric)

    found = judge(tmp_path, PAPER | {"held_out": [[2, 5, 7], [7, 8, 9]]}, figure)
    assert (found["T1"], found["T6"]) == ("holds", "fails")


def test_wide_intervals_decide_nothing(tmp_path):
    found = judge(tmp_path, PAPER, lambda config, metric: from_table(AS_CLAIMED, config, metric, spread=1))
    assert found.pop("T7") == "holds"
    assert set(found.values()) == {"undecided"}


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_beta_is_judged_at_its_two_ends_and_decides_no_other_claim(tmp_path, sign, verdict):
    def figure(config, metric):
        change = {1: 0.1, 4: -0.3, 12: -0.1}[config.beta] * sign
        return 0.5 + (change if metric == "test/rpm_accuracy" else -change), 0.001

    assert judge(tmp_path, {"context": [[]], "beta": [4, 12, 1]}, figure) == {"I2": verdict}


@pytest.mark.parametrize("base", [{"dataset": "digits"}, {"label_budget": 600}, {"view_weight": 1}], ids=str)
def test_another_experiment_gets_no_verdict(tmp_path, base):
    assert not judge(tmp_path, PAPER, lambda config, metric: from_table(AS_CLAIMED, config, metric), base)


def test_each_headline_in_the_readme_is_one_that_make_headlines_checks():
    rows = list(headlines.documented())
    readme = (harness.REPOSITORY / "README.md").read_text()
    quoted = set(re.findall(r"0\.\d{3}", readme.partition("**MNIST.**")[2].partition("\n## ")[0]))
    assert quoted
    assert quoted <= {f"{row.mean:.3f}" for row in rows}
    for row in rows:
        assert row.preset in search_spaces.presets()
        assert row.admits(row.mean)
        assert not row.admits(row.mean - 0.2)
