import json
import os
import re
import shutil
import signal
import sys
import urllib.request
from pathlib import Path

import pytest

from tests import harness

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --disable-dev-shm-usage --window-size=1500,1100"


def open_browser(profile):
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs selenium: pip install '.[services]'")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [*FLAGS.split(), f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    browser.implicitly_wait(90)
    return browser


def test_the_link_leads_to_a_winners_figure_on_a_moved_root(finished, tmp_path):
    root, winner = shutil.copytree(finished.root, tmp_path / "laptop"), finished.listed("best")[0]
    log, command = tmp_path / "ui.log", [*harness.RELVAE, "ui", "--root", root, "--port", harness.free_port()]
    with (
        open_browser(tmp_path / "profile") as browser,
        harness.serving(command, log, lambda: "Ctrl-C" in log.read_text()) as ui,
    ):
        browser.get(re.search(r"demo: (http://127.0.0.1:\S+)", ui.output)[1])
        browser.find_element("xpath", "//*[@role='columnheader'][contains(., 'confirmed/val/zero_shot_f1')]")
        cells = sorted(
            browser.find_elements("css selector", "[role=row] a[href*='/runs/']"), key=lambda a: a.location["y"]
        )
        assert [cell.text for cell in cells] == [best["cell"] for best in finished.listed("best")]
        cells[0].click()
        browser.get(browser.find_element("link text", f"trial {winner['trial']}").get_attribute("href"))
        assert winner["run_id"] in browser.current_url
        browser.find_element("xpath", "//*[text()='figures']").click()
        browser.find_element("xpath", "//*[text()='number_line.png']").click()
        assert harness.wait_for(
            lambda: browser.execute_script("return [...document.images].some(i => i.naturalWidth == 600)"), 60
        )
        ui.send_signal(signal.SIGINT)
        ui.ends_with(130)
        assert harness.wait_for(lambda: not harness.answers(browser.current_url), 20)


def test_the_studies_open_in_optuna_dashboard(finished, tmp_path):
    program, port = Path(sys.executable).with_name("optuna-dashboard"), harness.free_port()
    if not program.exists():
        pytest.skip("needs optuna-dashboard: pip install '.[services]'")
    url, journal = f"http://127.0.0.1:{port}/api/studies", shutil.copy(finished.folder / "optuna.log", tmp_path)
    with harness.serving([program, journal, "--port", port], tmp_path / "log", lambda: harness.answers(url)):
        studies = {
            study["study_name"]: study["study_id"]
            for study in json.load(urllib.request.urlopen(url))["study_summaries"]
        }
        trials = json.load(urllib.request.urlopen(f"{url}/{studies['Eq+Gr+Su']}"))["trials"]
    assert len(trials) == 6 and {trial["state"] for trial in trials} == {"Complete", "Pruned"}
