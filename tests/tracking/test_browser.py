"""The report and MLflow's pages in Chromium. All tests share one browser and one MLflow server."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import sys
import urllib.request
from contextlib import chdir
from pathlib import Path

import pytest

from sweeps.record.journal import driving
from sweeps.record.messages import Update
from sweeps.record.roots import store_uri
from sweeps.report import plots, write_report
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import open_store
from tests import harness
from tests.results import recorded as made

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --disable-dev-shm-usage --window-size=1280,800"
F1 = "val/zero_shot_f1"
ROWS = """
const names = {}, rows = [];
for (const head of document.querySelectorAll('[role=columnheader][col-id]'))
    names[head.getAttribute('col-id')] = head.innerText.trim();
for (const cell of document.querySelectorAll('[role=row][row-index] [role=gridcell]'))
    (rows[cell.closest('[role=row]').getAttribute('row-index')] ??= {})[names[cell.getAttribute('col-id')]] =
        (cell.querySelector('a[href*="/runs/"]') ?? cell).innerText.trim();
return rows.filter(Boolean);
"""
SHOW_MORE = "[...document.querySelectorAll('button')].find(button => button.innerText == 'Show more')?.click()"
pytestmark = [
    pytest.mark.cluster,
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not importlib.util.find_spec("selenium"), reason="needs the `services` extra"),
]


def open_browser(profile):
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [*FLAGS.split(), f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    browser.implicitly_wait(40)
    return browser


class Pages:
    """MLflow's UI in a browser."""

    def __init__(self, browser, ui, root):
        self.browser = browser
        self.ui = ui
        self.root = root
        self.address = re.search(r"http://127.0.0.1:\d+", ui.output)[0]

    def open(self, url):
        self.browser.get("about:blank")  # Or only the part after # changes, and the last page's state stays.
        self.browser.get(url)

    def link(self, sweep, view):
        return re.search(rf"{sweep}: (http\S+)cells", self.ui.output)[1] + view

    def right_edge(self, column):
        box = self.browser.find_element("xpath", f"//*[@role='columnheader'][contains(., '{column}')]").rect
        return box["x"] + box["width"]

    def view(self, sweep, name="cells"):
        """Its rows from top to bottom, by the columns' names."""
        self.open(self.link(sweep, name))
        self.browser.find_element("xpath", "//*[@role='columnheader'][contains(., 'state') or contains(., 'standing')]")
        self.browser.find_element("css selector", "[role=row] a[href*='/runs/']")
        return self.rows()

    def rows(self):
        return self.browser.execute_script(ROWS)

    def click_on(self, sweep, view="summary"):
        """Open the page of a view's first run, with its whole description."""
        self.view(sweep, view)
        self.browser.find_element("css selector", "[role=row][row-index='0'] a[href*='/runs/']").click()
        self.says("About this run")
        self.browser.execute_script(SHOW_MORE)

    def says(self, text):
        return harness.wait_for(lambda: text in self.text(), 60)

    def text(self):
        return self.browser.find_element("tag name", "body").text

    def run_as_pasted(self, folder, start):
        harness.wait_for(lambda: self.browser.execute_script(SHOW_MORE) or start in self.text(), 60)
        line = next(line.strip() for line in self.text().splitlines() if line.strip().startswith(start))
        with chdir(folder):
            return harness.relvae(*shlex.split(line)[1:]).out


def running_sweep(folder, **options):
    """The first of 60 trials has ended with the trivial score, and the second is under way."""
    record = made.recorded(folder, lambda _: 2 / 3, runs=1, trials=60, base={"learning_rate": 0.002}, **options)
    (cell,) = record.manifest.cells
    record.update(record.add(cell, cell.config.plain()), Update(1))
    return record


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def pages(browser, finished, tmp_path_factory):
    """MLflow's UI on a root that has moved. One of its sweeps is running: a trial is under way, and it has a driver."""
    folder = tmp_path_factory.mktemp("pages")
    root = shutil.copytree(finished.root, folder / "my laptop")
    made.under_way(root / "rough", weights=True)
    made.dead_winners(root / "dead", weights=True)
    made.collapsed(root / "collapsed")
    made.blown_up(root / "blown", weights=True)
    made.behind_the_probe(root / "flawed", weights=True)
    made.two_objectives(root / "both", weights=True)
    running = running_sweep(root / "running", weights=True)
    Mirror(running, store_uri(root, None)).catch_up(ended=False)
    log = folder / "ui.log"
    command = [*harness.RELVAE, "ui", "--root", root, "--port", harness.free_port()]
    with driving(running.folder), harness.serving(command, log, lambda: "Ctrl-C" in log.read_text()) as ui:
        opened = Pages(browser, ui, root)
        yield opened
        ui.send_signal(signal.SIGINT)
        ui.ends_with(130)
        assert harness.wait_for(lambda: not harness.answers(opened.address), 20)


def test_cells_and_winners_show_one_order_with_its_intervals_and_ties(pages, finished):
    best = finished.listed("best")
    places = ["champion", "tied with champion" if best[1]["tied_with_best"] else "behind"]
    for view in ("cells", "winners"):
        rows = pages.view("demo", view)
        assert [(row["Run Name"].split()[0], row["standing"]) for row in rows] == [
            (winner["cell"], place) for winner, place in zip(best, places, strict=True)
        ]
        confirmed = best[0]["confirmed"][F1]
        assert rows[0]["score"] == f"{best[0]['objective']:.3f}"
        assert "beta=" in rows[0]["winner_values"]
        assert rows[0]["retrained_val"] == f"{confirmed['mean']:.3f} ± {confirmed['ci95']:.3f}"
        assert pages.right_edge("retrained_val") <= 1280


def test_dead_winners_say_so_in_the_views_and_in_the_list_of_experiments(pages):
    for view in ("cells", "winners", "summary"):
        assert all(row["standing"].startswith("unfit") for row in pages.view("dead", view))
    pages.open(f"{pages.address}/#/experiments")
    pages.says("Finished: unfit, no relations")
    pages.says("Interrupted: the only cell, 0.820")


def test_the_charts_begin_with_the_parallel_coordinates_of_pruned_trials_too(pages):
    pages.open(pages.link("rough", "trials") + "&compareRunsMode=CHART")
    axis = pages.browser.find_element("xpath", "//*[contains(@class, 'parcoords')]//*[contains(text(), 'log10/')]")
    assert axis.rect["y"] < 800
    ticks = pages.browser.find_elements("css selector", ".parcoords .dimension:last-of-type .tick text")
    assert min(float(tick.text) for tick in ticks if tick.text) < 0.3  # Only the pruned trial is under 0.8.


def test_a_blown_up_trial_stretches_no_axis_and_cells_without_lambda_have_a_chart(pages):
    pages.open(pages.link("blown", "trials") + "&compareRunsMode=CHART")
    chart = pages.browser.find_element("css selector", ".parcoords")
    ticks = chart.find_elements("css selector", ".dimension:last-of-type .tick text")
    assert 20 < max(float(tick.text) for tick in ticks if tick.text) < 25
    contexts = chart.find_element("css selector", ".dimension").text
    assert "[]" in contexts
    assert "[Eq]" in contexts
    pages.says("Only the cells that search lambda")


def test_the_landing_view_says_why_no_model_is_fit(pages):
    assert [row["standing"] for row in pages.view("collapsed")] == ["no fit model: collapsed"] * 2
    assert pages.right_edge("standing") <= 1280


def test_a_running_sweep_is_judged_so_far_and_its_commands_leave_the_details_on_the_screen(pages):
    assert {row["state"] for row in pages.view("running", "all-trials")} == {"finished", "running"}
    assert pages.view("running")[0]["standing"] == "no better than trivial so far"
    pages.click_on("running")
    pages.says("relvae resume running")
    assert "The winner" not in pages.text().replace("The winners may change", "")
    details = pages.browser.find_element("xpath", "//*[text()='Created at']/following-sibling::*").rect
    assert details["x"] + details["width"] <= 1280


def test_a_winners_flaw_is_in_its_row_and_heads_its_page(pages):
    assert pages.view("flawed")[0]["standing"] == "behind the plain probe (champion)"
    pages.click_on("flawed", "cells")
    pages.says("The plain probe beats it.")
    assert pages.text().index("Warning:") < pages.text().index("Its own")


def test_two_objectives_rank_the_trials_by_their_mean(pages):
    scores = [float(row["val/objective_mean"]) for row in pages.view("both", "trials")]
    assert len(scores) == 4
    assert scores == sorted(scores, reverse=True)
    pages.click_on("both")
    pages.says("is the mean of val/zero_shot_f1 and val/rpm_accuracy")


def test_the_link_leads_to_the_champions_weights_and_figures(pages, finished, tmp_path):
    winner = finished.listed("best")[0]
    browser = pages.browser
    pages.view("demo")
    browser.find_element("link text", winner["cell"]).click()
    pages.run_as_pasted(tmp_path, "relvae get")
    assert list(tmp_path.glob("*/model.safetensors"))
    assert "Model registry" in pages.text()  # The side bar is still that of model training.
    browser.get(browser.find_element("link text", f"trial {winner['trial']}").get_attribute("href"))
    assert winner["run_id"] in browser.current_url
    browser.find_element("xpath", "//*[text()='figures']").click()
    browser.find_element("xpath", "//*[text()='number_line.png']").click()
    assert harness.wait_for(
        lambda: browser.execute_script("return [...document.images].some(i => i.naturalWidth == 600)"), 60
    )


def test_a_trials_command_works_in_another_folder(pages, tmp_path):
    first = pages.view("demo", "trials")[0]
    pages.browser.find_element("link text", first["Run Name"]).click()
    assert "Reproduced bit for bit" in pages.run_as_pasted(tmp_path, "relvae rerun")


def test_a_searched_field_sorts_as_a_number(pages):
    pages.view("rough", "trials")
    pages.browser.find_element("xpath", "//*[@role='columnheader']//*[text()='config/lambda']").click()
    rising = ["3", "20", "50", "60", "70", "100"]
    orders = rising, rising[::-1]
    assert harness.wait_for(lambda: "config%2Flambda" in pages.browser.current_url, 30)
    assert harness.wait_for(lambda: [row["config/lambda"] for row in pages.rows()] in orders, 30)


def test_all_trials_show_their_state_their_step_and_the_reason(pages):
    rows = {(row["state"], row["step_reached"], row["reason"]) for row in pages.view("rough", "all-trials")}
    assert len(rows) == 4
    assert rows >= {
        ("pruned", "2", "0.100 was behind others of its cell at step 2"),
        ("diverged", "1", "the loss is nan"),
        ("failed", "1", "KeyError: 'site'"),
    }


def test_an_unfinished_sweep_shows_its_progress_and_its_best_so_far(pages):
    (row,) = pages.view("rough", "progress")
    assert (row["progress"], float(row["score"])) == ("6 of 9 trials", 0.82)


def test_a_registered_version_says_what_it_is_and_how_to_load_it(pages, finished):
    winner = finished.listed("best")[0]
    version = finished.client().get_model_version_by_alias("demo", "champion").version
    pages.open(f"{pages.address}/#/models/demo/versions/{version}")
    pages.says(f"The champion is version {version}")
    for words in (f"{F1} is {winner['objective']:.3f}", "(N, 1, 8, 8)", f"'models:/demo/{version}'"):
        assert words in pages.text()


def test_two_sweeps_compare_by_their_champions(pages, finished):
    client = open_store(store_uri(pages.root, None))
    experiments = [client.get_experiment_by_name(name).experiment_id for name in ("demo", "dead", "running")]
    runs = [client.search_runs([experiment], "tags.kind = 'sweep'")[0].info.run_id for experiment in experiments]
    pages.open(f"{pages.address}/#/compare-runs?runs={json.dumps(runs)}&experiments={json.dumps(experiments)}")
    pages.says(f"best/{F1}")
    winner = finished.listed("best")[0]
    text = pages.text()
    assert re.search(r"\nlearning_rate\s+0.003\s+0.001\s+0.002\n", text)
    assert "champion_cell" in text
    assert winner["cell"] in text
    for value in (winner["objective"], winner["confirmed"][F1]["mean"], 2 / 3):
        assert f"{round(value, 3):g}" in text.split()


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    cells = {"held_out": [[2, 5, 7], [4, 5, 6], [7, 8, 9]], "decoder": ["dc", "ntn"], "latent_size": [2, 4, 8, 16, 32]}
    record = made.recorded(tmp_path_factory.mktemp("large"), lambda _: 0.8, cells=cells, trials=3, sampler="random")
    return write_report(record)[0]


@pytest.mark.parametrize(
    ("sweep", "on_the_first_screen", "nowhere"),
    [
        (made.collapsed, ["this sweep has no champion", "latents collapsed"], ["relvae get", "Best cell"]),
        (made.dead_winners, ["unfit for use", "None of these"], ["relvae get"]),
        (made.minimised, ["runs failed with “KeyError: 'site'”", "--retry-failed", "lower is better"], ["higher is"]),
        (made.disputed, ["Validation and test disagree", "Best cell: no relations"], ["Yes.", "clearly ahead"]),
        (made.under_way, ["unfinished: 6 of 9 trials had ended as of", "relvae resume", "so far"], []),
        (running_sweep, ["1 of 60 trials", "relvae resume", "None of these so far"], ["the winner of"]),
        (made.behind_the_probe, ["The plain probe beats it.", "0.780 against 0.68"], ["Fetch the champion"]),
        (made.two_objectives, ["Its own val/objective_mean", "the mean of val/zero_shot_f1 and"], []),
        (made.cross_validated, ["It beats the plain probe.", "latent_size, mean score: 0.811 with 16"], ["test/"]),
    ],
)
def test_the_reports_first_screen_tells_the_truth(browser, tmp_path, sweep, on_the_first_screen, nowhere):
    browser.get(write_report(sweep(tmp_path / "demo"))[0].as_uri())
    parts = browser.find_elements("css selector", ".warning, .answer p, .answer li")
    first = " ".join(part.text for part in parts if part.rect["y"] + part.rect["height"] < 700)
    whole = browser.find_element("tag name", "body").text
    assert [words for words in on_the_first_screen if words not in first] == []
    assert [words for words in nowhere if words in whole] == []


@pytest.mark.parametrize("width", [390, 1280])
def test_the_report_fits_the_screen_and_its_plots_can_be_read(browser, finished, large_report, width):
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        for report in (finished.folder / "report.html", large_report):
            browser.get(report.as_uri())
            browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            widths = browser.execute_script("return [...document.querySelectorAll('.panels img')].map(i => i.width)")
            points_to_pixels = min(widths) / (72 * plots.WIDTH)
            assert len(widths) > 10
            assert plots.STYLE["font.size"] * points_to_pixels >= 12
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_studies_open_in_optuna_dashboard(finished, tmp_path):
    program = Path(sys.executable).with_name("optuna-dashboard")
    port = harness.free_port()
    if not program.exists():
        pytest.skip("needs the `services` extra")
    url = f"http://127.0.0.1:{port}/api/studies"
    journal = shutil.copy(finished.folder / "optuna.log", tmp_path)
    with harness.serving([program, journal, "--port", port], tmp_path / "log", lambda: harness.answers(url)):
        studies = {
            study["study_name"]: study["study_id"]
            for study in json.load(urllib.request.urlopen(url))["study_summaries"]
        }
        trials = json.load(urllib.request.urlopen(f"{url}/{studies['Eq+Gr+Su']}"))["trials"]
    assert len(trials) == 6
    assert {trial["state"] for trial in trials} == {"Complete", "Pruned"}
