"""What is said of a winner, and what is advised, with the workers' reports made up."""

import json
import shlex

import pytest

from relvae.parsing.documents import Document
from sweeps.record.manifest import Edit
from sweeps.record.messages import State
from sweeps.record.trial import Role
from sweeps.report import findings, write_report
from sweeps.results import caveats, fields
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
    ranking = standings(record)
    return verdict(record, ranking, ranking.champion)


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
    judged = champions_verdict(record)
    winner = standings(record).champion.winner
    assert judged.score == winner.metrics[F1] == pytest.approx(0.95, abs=0.003)
    for text in (relvae("best", "demo", "--root", tmp_path).out, write_report(record)[0].read_text()):
        assert text.index(f"Its own {F1} is {judged.score:.3f}") < text.index(f"its values give {F1} 0.851 ±")


def test_a_sweep_with_no_fit_model_has_no_champion_and_says_so(tmp_path):
    record = made.collapsed(tmp_path / "demo")
    assert alarms(record)[0] == "No trial gave a fit model, so this sweep has no champion."
    page = write_report(record)[0].read_text()
    assert "None: no trial gave a fit model" in page
    assert "relvae get" not in page
    assert "latents collapsed" in page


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
        ("probe_accuracy", made.probed(0.4, 0.4, "val", 0.15), Flaw.TRIVIAL),
        ("probe_accuracy", made.probed(0.7, 0.8, "val", 0.15), None),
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
    assert "the plain probe beat relvae: probe_accuracy" in relvae("best", "demo", "--root", tmp_path).out


def everywhere(record):
    """What the terminal and the report say."""
    return relvae("best", record.folder.name, "--root", record.folder.parent).out, write_report(record)[0].read_text()


@pytest.mark.parametrize(
    ("ours", "headline", "on_test"),
    [
        (0.70, "The plain probe beats it.", "the plain probe beat relvae: probe_accuracy 0.800 against 0.700"),
        (0.79, "It does not beat the plain probe.", "did not beat the plain probe: probe_accuracy 0.790 against 0.800"),
        (0.82, "It does not clearly beat", "did not clearly beat the plain probe: probe_accuracy 0.820 against 0.800"),
        (0.90, "It beats the plain probe.", "relvae beat the plain probe: probe_accuracy 0.900 against 0.800"),
    ],
)
def test_the_first_lines_set_the_champion_against_the_plain_probe_on_both_splits(tmp_path, ours, headline, on_test):
    row = made.probed(0.95, 0.85, "val") | made.probed(ours, 0.8, "test", 0.04)
    record = recorded(tmp_path / "demo", lambda _: row, search={}, objective="probe_accuracy", confirm_seeds=2)
    on_val = "which chose it, relvae beat the plain probe: probe_accuracy 0.950 against 0.850."
    for text in everywhere(record):
        assert "the noise (± 0.040)" in text
        assert text.index(headline) < text.index(on_val) < text.rindex(on_test) < text.index("Its own")
        assert ("Fetch the champion" in text) == (ours == 0.90)
    assert (champions_verdict(record).flaw is Flaw.BEHIND_PROBE) == (ours == 0.70)


def test_scores_that_are_all_alike_claim_no_interval(tmp_path):
    row = made.probed(1.0, 1.0, "val", 0.0) | made.probed(1.0, 1.0, "test", 0.0)
    given = {"cells": BOTH, "search": {}, "confirm_seeds": 2}
    record = recorded(tmp_path / "demo", lambda _: row, objective="probe_accuracy", **given)
    for text in everywhere(record):
        assert "It does not beat the plain probe." in text
        assert "± 0.000" not in text


def test_a_sweep_without_test_images_is_judged_by_its_intervals_and_never_speaks_of_a_test(tmp_path):
    record = made.cross_validated(tmp_path / "demo")
    for text in everywhere(record):
        assert "It beats the plain probe." in text
        assert "The 95% interval over the images is 0.77" in text
        assert [words for words in ("test/", "test images", "retrained: test") if words in text.split("<dl>")[0]] == []
    ranking = standings(record)
    assert [result.cell.name for result in ranking.tied] == ["none/latent_size=16"]  # The seeds alone would part them.
    best = json.loads(relvae("best", "demo", "--root", tmp_path, "--json").out)[0]
    assert best["plain_probe"].keys() == {"val"}
    assert best["plain_probe"]["val"]["lead"] == pytest.approx(0.1, abs=0.003)
    assert best["objective_interval"] == pytest.approx({"low": 0.77, "high": 0.87}, abs=0.003)
    assert best["test_sample"] is None


def test_a_better_plain_probe_in_another_cell_is_named(tmp_path):
    def outcome(trial):
        return made.probed(0.8, 0.7, "val") if trial.config["context"] else made.probed(0.75, 0.9, "val")

    record = recorded(tmp_path / "demo", outcome, cells=BOTH, search={}, objective="probe_accuracy", confirm_seeds=0)
    notes = " ".join(caveats.notes(record, standings(record)))
    assert "inputs of no relations, the plain probe has a val/probe_accuracy of 0.900" in notes


def test_each_field_is_judged_between_cells_that_are_otherwise_alike(tmp_path):
    def outcome(trial):
        config = trial.config
        return 0.7 + 0.1 * (config["latent_size"] == 16) + 0.02 * len(config["context"]) * config["lambda"]

    cells = BOTH | {"latent_size": [4, 16], "lambda": [1, 2]}
    exclude = [{"context": [], "latent_size": 4}]
    record = recorded(tmp_path / "demo", outcome, cells=cells, exclude=exclude, search={}, confirm_seeds=0)
    assert [str(effect) for effect in fields.effects(record, standings(record))] == [
        "context, mean score: 0.830 with Eq, 0.800 with none.",
        "latent_size, mean score: 0.830 with 16, 0.730 with 4.",
        "lambda, mean score: 0.790 with 2, 0.770 with 1.",
    ]
    assert write_report(record)[0].read_text().count('<table class="effect">') == 3


def test_an_unfinished_cell_is_only_judged_so_far(tmp_path):
    record = recorded(tmp_path / "demo", lambda _: 2 / 3, runs=1, trials=60)
    assert champions_verdict(record).standing == "no better than trivial so far"
    assert alarms(record)[1].startswith("So far, the best trial of the only cell has a flaw, after 1 of 60 trials.")
    for text in everywhere(record):
        assert "relvae resume demo" in text
        assert "the winner of" not in text


def test_a_trivial_control_is_marked_but_is_no_alarm(tmp_path):
    record = recorded(tmp_path / "demo", lambda trial: 0.9 if trial.config["context"] else 2 / 3, cells=BOTH, search={})
    assert not alarms(record)
    assert "no better than trivial (behind)" in relvae("best", "demo", "--root", tmp_path).out


def test_an_unfinished_sweep_says_so_first_and_then_what_failed(tmp_path):
    unfinished, failed = alarms(made.under_way(tmp_path / "demo"))
    assert "6 of 9 trials had ended as of 20" in unfinished
    assert shlex.split(unfinished.splitlines()[1]) == ["relvae", "resume", "demo", "--root", str(tmp_path)]
    assert "1 of 6 runs failed with “KeyError: 'site'”" in failed
    assert "--retry-failed" in failed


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
    given = {"objective": objective, "search": {}, "base": {"selection_held_out": selection}}
    record = recorded(tmp_path / "scored", lambda _: row | {F1: 0.9}, **given)
    assert words in findings.protocol(record, standings(record))
    if "zero_shot" not in str(objective):
        record = recorded(tmp_path / "unscored", lambda _: row, **given)
        assert findings.protocol(record, standings(record)) is None


@pytest.mark.parametrize(
    ("outcome", "given", "field", "value"),
    [
        (AT_CHANCE, {"base": {"learning_rate": 10}, "search": LAMBDAS}, "learning_rate", 0.001),
        (AT_CHANCE, {"search": LAMBDAS, "start_from": [{"lambda": 100}]}, "steps", 32),
        (AT_CHANCE, {"base": {"lambda": 2}}, "lambda", 20),
        (2 / 3, {}, "steps", 32),
        (COLLAPSED, {"base": {"learning_rate": 10}}, "learning_rate", 0.001),
        (COLLAPSED, {"base": {"learning_rate": 10, "beta": 500}, "search": LAMBDAS}, "beta", 50),
        (COLLAPSED, {"cells": {"beta": [500, 900]}, "search": LAMBDAS}, "beta", 50),
    ],
)
def test_a_bad_setting_gets_a_no_and_a_new_sweep_that_mends_its_cause(tmp_path, outcome, given, field, value):
    answer, spec = advised(recorded(tmp_path / "demo", lambda _: outcome, trials=2, **given))
    assert answer.verdict.startswith("No")
    assert field in answer.verdict
    assert (spec.name, spec.base[field]) == ("demo-2", value)
    assert field not in {*spec.cells, *spec.search}


def test_a_range_that_mostly_blows_up_is_narrowed(tmp_path):
    def outcome(trial):
        return BLOWN_UP if trial.config["learning_rate"] > 0.01 else 0.9

    starts = [{"learning_rate": rate} for rate in (10, 1, 0.2, 0.003)]
    answer, spec = advised(recorded(tmp_path / "demo", outcome, search=RATES, start_from=starts, trials=4))
    assert answer.verdict == "Yes, with a lower learning_rate."
    assert "3 of 4 trials" in answer.evidence[0]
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
    assert answer.verdict.startswith(start)
    assert spec.trials == (12 if slope > 0 else 8)
    figures = "0.850 after 6 trials, and 0.870 after all 8." if slope > 0 else "0.800 after 6 trials, and 0.800"
    assert figures in answer.evidence[0]
    assert ("beta=1 in a range of 0.1 to 4" in answer.evidence[0]) == (slope < 0)


@pytest.mark.parametrize(
    ("rule", "words"), [({"target": 0.85}, "reached the target of 0.85"), ({"patience": 2}, "gained next to nothing")]
)
def test_a_search_that_ended_early_says_why(tmp_path, rule, words):
    record = recorded(tmp_path / "demo", lambda _: 0.9, start_from=[{"beta": 1}], trials=20, asha=None, **rule)
    assert words in advised(record)[0].verdict
    assert f"{next(iter(rule))} ended the search of the only cell" in " ".join(caveats.notes(record, standings(record)))


def test_more_trials_lift_the_patience_that_ended_the_search(tmp_path):
    record = recorded(tmp_path / "demo", lambda _: 0.9, start_from=[{"beta": 4}], trials=20, asha=None, patience=2)
    answer, spec = advised(record)
    assert "edge of a range" in answer.verdict
    assert spec.patience is None


def test_a_field_of_named_sets_is_mended_in_each(tmp_path):
    cells = {"prior": {"strong": {"beta": 500, "latent_size": 4}, "stronger": {"beta": 900, "latent_size": 8}}}
    _, spec = advised(recorded(tmp_path / "demo", lambda _: COLLAPSED, cells=cells, search={}))
    assert spec.cells["beta"] == [50]
    assert spec.cells["latent_size"] == [4, 8]


def test_two_trials_are_too_few_to_tell(tmp_path):
    starts = [{"beta": 0.5}, {"beta": 1}]
    record = recorded(tmp_path / "demo", lambda t: 0.716 + 0.05 * t.number, start_from=starts, trials=2, asha=None)
    answer, spec = advised(record)
    assert answer.verdict.startswith("It is too early to tell")
    assert "from 0.716 to 0.766" in answer.evidence[0]
    assert spec.trials == 6


def test_a_blow_up_is_told_from_a_collapse_by_its_metrics_and_not_by_its_message(tmp_path):
    record = recorded(tmp_path / "demo", lambda _: (State.DIVERGED, "a solver of mine collapsed"), trials=2)
    assert "lower learning_rate" in advised(record)[0].verdict


def test_a_cell_whose_only_survivor_of_the_rungs_blew_up_gets_advice(tmp_path):
    outcomes = [BLOWN_UP, (State.PRUNED, None), (State.PRUNED, None)]
    record = recorded(tmp_path / "demo", lambda trial: outcomes[trial.number], unjudged=True, trials=3)
    assert standings(record).champion is None
    assert "lower learning_rate" in advised(record)[0].verdict
