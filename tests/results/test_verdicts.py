"""What is said of a winner, and what is advised, with the workers' reports made up."""

import shlex

import pytest

from relvae.parsing.documents import Document
from sweeps.record.manifest import Edit
from sweeps.record.messages import State
from sweeps.record.trial import Role
from sweeps.report import findings, write_report
from sweeps.results import caveats
from sweeps.results.advice import searching_more
from sweeps.results.standings import standings
from sweeps.results.verdicts import Flaw, verdict
from sweeps.spec.cells import parse_spec
from tests.harness import BETA, relvae
from tests.results import recorded as made
from tests.results.recorded import BLOWN_UP, BOTH, COLLAPSED, F1, recorded

RATES = {"learning_rate": {"low": 1e-3, "high": 10, "log": True}}
LAMBDAS = {"lambda": {"low": 1, "high": 100, "log": True}}
AT_CHANCE = {F1: 0.7, "train/relation_loss": 0.693}


def champions_verdict(record):
    return verdict(record, table := standings(record), table.champion)


def alarms(record):
    return caveats.alarms(record, standings(record))


def advised(record):
    """The answer, and the spec that its command leads to."""
    answer = searching_more(record, standings(record))
    words = shlex.split(answer.command)
    changes = [words[index + 1] for index, word in enumerate(words) if word == "--set"]
    return answer, parse_spec(Document("spec", record.manifest.spec.plain()).override(changes), "demo")[0]


def test_the_score_is_that_of_the_delivered_weights_with_the_recipes_beside_it(tmp_path):
    record = made.disputed(tmp_path / "demo")
    judged, winner = champions_verdict(record), standings(record).champion.winner
    assert judged.score == winner.metrics[F1] == pytest.approx(0.95, abs=0.003)
    for text in (relvae("best", "demo", "--root", tmp_path).out, write_report(record)[0].read_text()):
        assert text.index(f"Its own {F1} is {judged.score:.3f}") < text.index(f"its values give {F1} 0.851 ±")


def test_a_sweep_with_no_fit_model_has_no_champion_and_says_so(tmp_path):
    record = made.collapsed(tmp_path / "demo")
    assert alarms(record)[0] == "No trial gave a fit model, so this sweep has no champion."
    page = write_report(record)[0].read_text()
    assert "None: no trial gave a fit model" in page and "relvae get" not in page and "latents collapsed" in page


@pytest.mark.parametrize(
    ("objective", "row", "flaw"),
    [
        ("zero_shot_f1", {F1: 0.9, "val/kl": 81_000}, Flaw.UNFIT),
        ("zero_shot_f1", {F1: 0.67}, Flaw.TRIVIAL),
        ("zero_shot_f1", {F1: 0.69}, None),
        ("zero_shot_f1", AT_CHANCE, Flaw.AT_CHANCE),
        ("probe_accuracy", {"val/probe_accuracy": 0.9, "val/majority/probe_accuracy": 0.9}, Flaw.TRIVIAL),
        ("probe_accuracy", {"val/probe_accuracy": 0.9, "val/majority/probe_accuracy": 0.2}, None),
        ("probe_accuracy", {"val/probe_accuracy": 0.7, "val/reference/probe_accuracy": 0.8}, Flaw.BEHIND_PROBE),
        ("probe_mae", {"val/probe_mae": 0.7, "val/reference/probe_mae": 0.8, "val/majority/probe_mae": 1.5}, None),
        ("probe_mae", {"val/probe_mae": 0.9, "val/reference/probe_mae": 0.8}, Flaw.BEHIND_PROBE),
        ("probe_mae", {"val/probe_mae": 1.6, "val/majority/probe_mae": 1.5}, Flaw.TRIVIAL),
    ],
)
def test_a_champions_flaw_is_said_before_its_score(tmp_path, objective, row, flaw):
    direction = "minimise" if objective == "probe_mae" else "maximise"
    record = recorded(
        tmp_path / "demo", lambda _: row, unjudged=True, search={}, objective=objective, direction=direction
    )
    assert champions_verdict(record).flaw is flaw
    assert relvae("best", "demo", "--root", tmp_path).out.startswith("warning: Beware of the best model") == bool(flaw)


def test_numbered_classes_are_not_compared_as_grades(tmp_path):
    row = {"val/zero_shot_f1": 0.9, "val/probe_accuracy": 0.8, "val/reference/probe_accuracy": 0.9}
    row |= {"val/probe_kappa": 0.9, "val/reference/probe_kappa": 0.8}
    recorded(tmp_path / "demo", lambda _: row, search={}, objective="zero_shot_f1", confirm_seeds=0)
    assert "plain probe is ahead" in relvae("best", "demo", "--root", tmp_path).out


@pytest.mark.parametrize(
    ("ours", "words"), [(0.70, "plain probe is ahead"), (0.79, "level with"), (0.9, "plain probe is behind")]
)
def test_the_plain_probe_is_judged_on_test_images_with_their_interval(tmp_path, ours, words):
    row = {"val/probe_accuracy": 0.9, "val/reference/probe_accuracy": 0.8, "test/probe_accuracy": ours}
    row |= {"test/reference/probe_accuracy": 0.8, "test/lead_margin/probe_accuracy": 0.04}
    record = recorded(tmp_path / "demo", lambda _: row, search={}, objective="probe_accuracy", confirm_seeds=2)
    for text in (relvae("best", "demo", "--root", tmp_path).out, write_report(record)[0].read_text()):
        assert "± 0.040" in text and (text.index(words) < text.index("Its own")) == (ours == 0.70)


def test_a_trivial_control_is_marked_but_is_no_alarm(tmp_path):
    record = recorded(tmp_path / "demo", lambda trial: 0.9 if trial.config["context"] else 2 / 3, cells=BOTH, search={})
    assert not alarms(record) and "no better than trivial (behind)" in relvae("best", "demo", "--root", tmp_path).out


def test_an_unfinished_sweep_says_so_first_and_then_what_failed(tmp_path):
    unfinished, failed = alarms(made.under_way(tmp_path / "demo"))
    assert "6 of 9 trials had ended as of 20" in unfinished
    assert shlex.split(unfinished.splitlines()[1]) == ["relvae", "resume", "demo", "--root", str(tmp_path)]
    assert "1 of 6 runs failed with “KeyError: 'site'”" in failed and "--retry-failed" in failed


def test_an_accepted_edit_is_in_the_report(tmp_path):
    record = recorded(tmp_path / "demo", lambda _: 0.9, trials=2)
    record.manifest = record.manifest.model_copy(update={"edits": [Edit(modules=["mine"], launch=2, runs_before=1)]})
    assert "The code of mine was edited after 1 run" in write_report(record)[0].read_text()


@pytest.mark.parametrize(
    ("objective", "selection", "words"),
    [
        ("zero_shot_f1", [], "not strict"),
        ("zero_shot_f1", [0, 1], "are strict"),
        ("relation_accuracy/Eq", [0, 1], "not strict"),
        ("probe_accuracy", [], "not strict"),
        (["zero_shot_f1", "rpm_accuracy"], [0, 1], "chosen by val/rpm_accuracy"),
        ("seen_f1", [], "are strict"),
    ],
)
def test_the_protocol_follows_from_what_was_scored(tmp_path, objective, selection, words):
    names = ("relation_accuracy/Eq", "probe_accuracy", "rpm_accuracy", "seen_f1", "objective_mean")
    row = {f"val/{name}": 0.9 for name in names}
    fields = {"objective": objective, "search": {}, "base": {"selection_held_out": selection}}
    record = recorded(tmp_path / "scored", lambda _: row | {F1: 0.9}, **fields)
    assert words in findings.protocol(record, standings(record))
    if "zero_shot" not in str(objective):
        record = recorded(tmp_path / "unscored", lambda _: row, **fields)
        assert findings.protocol(record, standings(record)) is None


@pytest.mark.parametrize(
    ("outcome", "fields", "field", "value"),
    [
        (AT_CHANCE, {"base": {"learning_rate": 10}, "search": LAMBDAS}, "learning_rate", 0.001),
        (AT_CHANCE, {"search": LAMBDAS, "start_from": [{"lambda": 100}]}, "steps", 32),
        (AT_CHANCE, {"base": {"lambda": 2}}, "lambda", 20),
        (2 / 3, {}, "steps", 32),
        (COLLAPSED, {"base": {"learning_rate": 10}}, "learning_rate", 0.001),
        (COLLAPSED, {"cells": {"beta": [500, 900]}, "search": LAMBDAS}, "beta", 50),
    ],
)
def test_a_bad_setting_gets_a_no_and_a_new_sweep_that_mends_its_cause(tmp_path, outcome, fields, field, value):
    answer, spec = advised(recorded(tmp_path / "demo", lambda _: outcome, trials=2, **fields))
    assert answer.verdict.startswith("No") and field in answer.verdict
    assert (spec.name, spec.base[field]) == ("demo-2", value) and field not in {*spec.cells, *spec.search}


def test_a_range_that_mostly_blows_up_is_narrowed(tmp_path):
    def outcome(trial):
        return BLOWN_UP if trial.config["learning_rate"] > 0.01 else 0.9

    starts = [{"learning_rate": rate} for rate in (10, 1, 0.2, 0.003)]
    answer, spec = advised(recorded(tmp_path / "demo", outcome, search=RATES, start_from=starts, trials=4))
    assert answer.verdict == "Yes, with a lower learning_rate." and "3 of 4 trials" in answer.evidence[0]
    assert (spec.name, spec.search["learning_rate"].high, spec.trials) == ("demo", 0.1, 6)


def test_a_hopeless_control_at_an_edge_widens_nothing_and_one_finished_trial_is_too_few(tmp_path):
    def outcome(trial):
        if trial.config["context"]:
            return 0.9 if trial.config["beta"] == 1 else 0.1
        return 0.6 + trial.config["beta"] / 100

    starts = [{"beta": beta} for beta in (1, 4, 2)]
    answer, spec = advised(recorded(tmp_path / "demo", outcome, cells=BOTH, start_from=starts, trials=3))
    assert (answer.verdict, answer.evidence) == (
        "Yes: too few trials finished.",
        ["Eq: only one of 3 trials finished."],
    )
    assert spec.search["beta"].high == BETA["beta"]["high"]


@pytest.mark.parametrize(("slope", "start"), [(0.01, "Yes: the best score was still improving"), (-0.01, "No: ")])
def test_it_says_whether_the_best_score_was_still_rising(tmp_path, slope, start):
    def outcome(trial):
        return 0.8 + slope * trial.number * (trial.role is Role.SEARCH)

    starts = [{"beta": 1 + number / 10} for number in range(8)]
    answer, spec = advised(recorded(tmp_path / "demo", outcome, start_from=starts, asha=None))
    assert answer.verdict.startswith(start) and spec.trials == (12 if slope > 0 else 8)


def test_a_cell_whose_only_survivor_of_the_rungs_blew_up_gets_advice(tmp_path):
    outcomes = [BLOWN_UP, (State.PRUNED, None), (State.PRUNED, None)]
    record = recorded(tmp_path / "demo", lambda trial: outcomes[trial.number], unjudged=True, trials=3)
    assert standings(record).champion is None and "lower learning_rate" in advised(record)[0].verdict
