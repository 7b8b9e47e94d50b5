"""What the report answers, with the workers' reports made up."""

import html
import re
import shlex

import pytest

from sweeps.report import answers, glossary, plots, write_report
from sweeps.results.standings import standings
from tests.harness import REPOSITORY
from tests.results import recorded as made
from tests.results.recorded import recorded

CONTEXTS = {"context": [[], ["Eq"], ["Eq", "Gr"]], "decoder": ["dc", "ntn"]}


def test_the_report_has_the_manuals_glossary():
    manual = (REPOSITORY / "docs/glossary.md").read_bytes()
    assert glossary.GLOSSARY.read_bytes() == manual, "run: cp docs/glossary.md sweeps/report/"


def supervision(record):
    return answers.supervision(record, standings(record))


@pytest.mark.parametrize(
    ("gains", "goal", "verdict"),
    [
        ((0.1, 0.2), {}, "Yes."),
        ((0.1, 0.2), {"objective": "mine", "direction": "minimise"}, "No, it does harm."),
        ((0.001, 0), {}, "These runs cannot tell"),
        ((0, 0.2), {}, "It depends. Of 2 comparisons, it helps in 1, harms in 0"),
    ],
)
def test_each_context_is_set_against_the_empty_one(tmp_path, gains, goal, verdict):
    def score(trial):
        return 0.7 + (0, *gains)[len(trial.config["context"])] + trial.config["seed"] % 3 / 100

    answer = supervision(recorded(tmp_path / "demo", score, cells=CONTEXTS, search={}, confirm_seeds=3, **goal))
    assert answer.verdict.startswith(verdict)
    assert len(answer.evidence) == 2
    assert any(f"Eq+Gr/dc against no relations/dc: +{gains[1]:.3f} ± 0.023" in line for line in answer.evidence)


def test_a_gain_between_two_useless_models_is_no_yes(tmp_path):
    def score(trial):
        return (0.6 if trial.config["context"] else 0.4) + made.jitter(trial)

    record = recorded(tmp_path / "demo", score, cells=made.BOTH, search={}, confirm_seeds=3)
    assert "no model is of use" in supervision(record).verdict


def test_a_gain_from_supervision_does_not_hide_that_the_plain_probe_wins(tmp_path):
    def row(trial):
        ours = (0.6 if trial.config["context"] else 0.4) + made.jitter(trial)
        return {"val/probe_accuracy": ours, "val/reference/probe_accuracy": 0.8}

    record = recorded(tmp_path / "demo", row, cells=made.BOTH, search={}, confirm_seeds=3, objective="probe_accuracy")
    assert supervision(record).verdict == "The plain probe beats the best model. Among these models: Yes."


def test_contexts_meet_the_empty_one_of_their_own_label_budget(tmp_path):
    cells = {"context": [[], ["Eq"]], "label_budget": [50, 500], "lambda": [1, 2]}
    answer = supervision(recorded(tmp_path / "demo", lambda _: 0.7, cells=cells, search={}, confirm_seeds=0))
    budgets = [re.findall(r"label_budget=(\d+)", line) for line in answer.evidence]
    assert sorted(budgets) == [["50", "50"]] * 2 + [["500", "500"]] * 2
    assert "cannot be told" in answer.verdict


def test_contexts_in_named_sets_are_compared_too(tmp_path):
    cells = {"method": {"plain": {"context": []}, "taught": {"context": ["Eq"]}}}
    fields = {"cells": cells, "search": {}, "confirm_seeds": 2}
    record = recorded(tmp_path / "demo", lambda trial: 0.8 + len(trial.config["context"]) / 10, **fields)
    assert supervision(record).verdict == "Yes."


def test_without_an_empty_context_the_command_adds_one(tmp_path):
    answer = supervision(recorded(tmp_path / "demo", lambda _: 0.9, trials=1))
    assert shlex.split(answer.command)[4] == 'cells.context=[["Eq", "Gr", "Su"], []]'


def test_a_minimised_metric_says_so_on_its_axis_and_has_its_failures_at_the_top(tmp_path, monkeypatch):
    record = made.minimised(tmp_path / "demo")
    monkeypatch.setattr(plots, "_png", lambda axes: axes)
    ranking = standings(record)
    axes = plots.parameter(record, ranking.champion, "beta")
    (crosses,) = (line for line in axes.lines if line.get_marker() == "x")
    assert "lower is better" in axes.get_ylabel()
    assert min(crosses.get_ydata()) > 0.9
    assert "lower is better" in plots.comparison(record, ranking, "reconstruction").get_xlabel()


def test_a_cell_without_a_score_gets_no_invented_axis_and_no_blank_plot(tmp_path, monkeypatch):
    record = made.collapsed(tmp_path / "demo")
    monkeypatch.setattr(plots, "_png", lambda axes: axes)
    result = standings(record).results[0]
    axes = plots.parameter(record, result, "beta")
    assert list(axes.get_yticks()) == []
    assert [text.get_text() for text in axes.texts] == ["No trial has a score."]
    assert plots.curves(record, result) is None


def test_no_line_strikes_through_a_cells_name(tmp_path, monkeypatch):
    record = made.cross_validated(tmp_path / "demo")
    monkeypatch.setattr(plots, "_png", lambda axes: axes)
    axes = plots.comparison(record, standings(record), "probe_accuracy")
    axes.figure.draw_without_rendering()
    strokes = [line.get_window_extent() for line in axes.lines]
    assert len(axes.texts) == 4
    assert [name.get_text() for name in axes.texts if name.get_window_extent().count_overlaps(strokes)] == []


def test_after_a_collapse_no_command_keeps_the_range_that_caused_it(tmp_path):
    search = {"beta": {"low": 100, "high": 1000, "log": True}}
    page = write_report(recorded(tmp_path / "demo", lambda _: made.COLLAPSED, search=search, trials=3))[0].read_text()
    (command,) = re.findall("<pre>(relvae .*?)</pre>", page)
    assert 'search.beta={"low": 0.5, "high": 50.0, "log": true}' in html.unescape(command)


def test_the_launchs_warnings_are_in_the_report_as_text(tmp_path):
    record = recorded(tmp_path / "demo", lambda _: 0.9, search={}, confirm_seeds=0)
    record.manifest = record.manifest.model_copy(update={"warnings": ["no score covers the grade <b>4."]})
    page = write_report(record)[0].read_text()
    assert page.index("no score covers the grade &lt;b&gt;4.") < page.index("Which model do I take?")


def test_the_relations_that_title_the_pictures_are_explained():
    lines = glossary.relations(["Gr.age", "Eq", "Eq.site", "my_own"])
    assert lines == ['Gr: The relation "is greater than".', 'Eq: The relation "has the same value as".']


def test_the_three_questions_come_first_and_each_term_is_explained_in_the_part_that_first_uses_it(tmp_path):
    cells = {"context": [[], ["Gr"]], "decoder": ["dc"]}
    page = write_report(recorded(tmp_path / "demo", lambda _: 0.9, cells=cells, trials=1))[0].read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == [
        "Which model do I take?",
        "Does supervision help?",
        "Should I search more?",
    ]
    text = html.unescape(re.sub("<[^>]+>", "", page.split("<body>")[1]))
    meanings = glossary.entries()
    for term, next_part in (("cell", "Does super"), ("zero_shot_f1", "Does super"), ("supervision", "Should I")):
        assert text.count(meanings[term,]) == 1
        assert text.index(meanings[term,]) < text.index(next_part)
    assert meanings["held-out", "held_out"] in text
    assert meanings["backbone",] not in text
    assert "1 trial" in text
    assert not re.search(r"\b1 (trial|cell|seed)s", text)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [((0.6, 0.7, 0.8), "Probably: twice the labels would add about 0.100"), ((0.8, 0.81, 0.8), "Probably not")],
)
def test_the_rounds_say_whether_more_labels_will_pay(tmp_path, scores, verdict):
    earlier = ["deleted"]
    for labels, score in zip((25, 50, 100), scores, strict=True):
        row = {"val/probe_accuracy": 0.9, "test/probe_accuracy": score, "test/reference/probe_accuracy": score - 0.05}
        fields = {"search": {}, "objective": "probe_accuracy", "confirm_seeds": 1}
        record = recorded(tmp_path / f"with-{labels}", lambda _, row=row: row, **fields)
        counts = {record.manifest.cells[0].name: labels}
        record.manifest = record.manifest.model_copy(update={"earlier_rounds": earlier, "training_labels": counts})
        record.manifest.write(record.folder)
        earlier = [*earlier, record.folder.name]
        page = write_report(record)[0].read_text()
        assert ("Will more labels pay?" in page) == (labels > 25)
    assert verdict in page
    assert "0.800 with 100 labels, and the plain probe 0.750" in page
