"""What the report answers, with the workers' reports made up."""

import html
import re
import shlex

import pytest

from sweeps.report import answers, write_report
from sweeps.results.standings import standings
from tests.search.test_dispatch import dispatcher, peaked, play

CONTEXTS = {"context": [[], ["Eq"], ["Eq", "Gr"]], "decoder": ["dc", "ntn"]}


def answered(question, folder, score, **fields):
    play(driver := dispatcher(folder, **fields), score)
    return question(driver.record, standings(driver.record))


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

    found = answered(answers.supervision, tmp_path, score, cells=CONTEXTS, search={}, confirm_seeds=3, **goal)
    assert found.verdict.startswith(verdict) and len(found.evidence) == 2
    assert any(f"Eq+Gr/dc against none/dc: +{gains[1]:.3f} ± 0.023" in line for line in found.evidence)


def test_contexts_meet_the_empty_one_of_their_own_label_budget(tmp_path):
    cells = {"context": [[], ["Eq"]], "label_budget": [50, 500], "lambda": [1, 2]}
    found = answered(answers.supervision, tmp_path, lambda _: 0.7, cells=cells, search={})
    budgets = [re.findall(r"label_budget=(\d+)", line) for line in found.evidence]
    assert sorted(budgets) == [["50", "50"]] * 2 + [["500", "500"]] * 2 and "cannot be told" in found.verdict


def test_without_an_empty_context_the_command_adds_one(tmp_path):
    found = answered(answers.supervision, tmp_path, peaked, trials=1)
    assert shlex.split(found.command)[4] == 'cells.context=[["Eq", "Gr", "Su"], []]'


@pytest.mark.parametrize(
    ("slope", "verdict"), [(0.01, "Yes: the best score was still improving"), (-0.01, "Probably not")]
)
def test_it_says_whether_the_best_score_was_still_rising(tmp_path, slope, verdict):
    starts = [{"beta": 1 + number / 10} for number in range(8)]
    found = answered(answers.searching_more, tmp_path, lambda t: 0.8 + slope * t.number, cells={}, start_from=starts)
    assert found.verdict.startswith(verdict) and "--set trials=12 --root" in found.command


def test_the_three_questions_come_first_and_their_terms_are_explained(tmp_path):
    play(driver := dispatcher(tmp_path, cells={"context": [[], ["Gr"]], "decoder": ["dc"]}, trials=1))
    page = write_report(driver.record)[0].read_text().split("<body>")[1]
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == [
        "Which model do I take?",
        "Does supervision help?",
        "Should I search more?",
    ]
    text = html.unescape(re.sub("<[^>]+>", "", page))
    for term in ("cell is", "context is", "± is", "dc: the Dynamic Comparator", "Gr: the relation"):
        assert text.index(term) < text.index("Does supervision")
    assert "1 trial" in text and not re.search(r"\b1 (trial|cell|seed)s", text)
