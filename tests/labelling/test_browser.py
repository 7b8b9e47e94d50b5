"""From a folder with no labels to predictions, in Chromium and with the keyboard alone."""

import importlib.util
import re
import shlex
import shutil
import signal
from contextlib import contextmanager

import pandas
import pytest

from tests import harness
from tests.backbones import tiny
from tests.labelling.conftest import colour_number, colour_of, winner_of
from tests.labelling.served import served
from tests.tracking.test_browser import open_browser

LINK = re.compile(r"http://127\.0\.0\.1:\d+/\S+")
MARKUP = "<img src=x> Which is <b>redder</b>?"
pytestmark = [
    pytest.mark.cluster,
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not importlib.util.find_spec("selenium"), reason="needs the `services` extra"),
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = open_browser(tmp_path_factory.mktemp("profile"))
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    yield browser
    browser.quit()


@pytest.fixture(autouse=True)
def folder(leaves, tmp_path, monkeypatch):
    shutil.copytree(leaves, tmp_path / "leaves")
    monkeypatch.chdir(tmp_path)


class Page:
    """The labelling page, and the command that serves it."""

    def __init__(self, browser, process):
        self.browser = browser
        self.process = process

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(part => part.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return "".join(self.texts(selector))

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 60, poll_frequency=0.01).until(lambda browser: condition())

    def press(self, key, text=""):
        """`key` is a character, or a name such as ENTER."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(text, getattr(Keys, key, key)).perform()

    def names(self):
        return self.texts("figcaption")

    def count(self):
        return int(self.text("#count").partition(" ")[0] or -1)

    def answer(self, total):
        """Gives true answers until there are so many."""
        for count in range(self.count(), total):
            names = self.names()
            if len(names) == 2:
                self.press({"left": "LEFT", "tie": "DOWN", "right": "RIGHT"}[winner_of(*names)])
            elif colour_of(*names) in self.texts("#options span"):
                self.press(str(self.texts("#options span").index(colour_of(*names)) + 1))
            else:
                self.press("n")
                self.press("ENTER", text=colour_of(*names))
            self.until(lambda count=count: self.count() == count + 1)

    def open_view(self, key, title):
        self.press(key)
        self.until(lambda: title in self.text("#title"))
        self.check_width()

    def check_width(self):
        assert self.browser.execute_script("return document.documentElement.scrollWidth") <= 390

    def undo_a_wrong_answer(self, key):
        names = self.names()
        count = self.count()
        self.press(key)
        self.until(lambda: self.count() == count + 1)
        self.press("u")
        self.until(lambda: self.count() == count)
        assert self.names() == names

    def kill(self, key):
        count = self.count()
        self.process.kill()
        self.process.wait()
        self.press(key)
        self.until(lambda: "Not saved" in self.text("#message"))
        assert "The server is gone" in self.text("#offline")
        assert self.count() == count

    def train_and_predict(self):
        """Ends the command with Ctrl-C, and runs the one that it ends with."""
        self.process.send_signal(signal.SIGINT)
        command = self.texts("#commands code")[0]
        assert command in self.process.ends_with(0)
        harness.relvae(*shlex.split(command)[1:], "--set", "steps=40")
        harness.relvae("predict", "model", "leaves", "--out", "predictions.csv")
        return pandas.read_csv("predictions.csv")


@contextmanager
def labelling(browser, log, *options):
    command = [*harness.RELVAE, "label", "leaves", *options, *harness.settings(backbone=tiny.OWN, image_size=16)]
    environment = {"PYTHONPATH": str(harness.REPOSITORY)}
    with harness.serving(command, log, lambda: LINK.search(log.read_text()), env=environment) as process:
        browser.get(LINK.search(process.output)[0])
        page = Page(browser, process)
        page.until(page.names)
        yield page


def test_labels(browser, tmp_path):
    with labelling(browser, tmp_path / "first.log", "--out", "answers.csv") as page:
        page.answer(30)
        page.undo_a_wrong_answer("1")
        page.answer(35)
        page.kill("1")
    with labelling(browser, tmp_path / "second.log", "--out", "answers.csv") as page:
        assert page.count() == 35
        page.until(lambda: "95% interval" in page.text("#score"))
        page.answer(60)
        page.check_width()
        answers = pandas.read_csv("answers.csv")
        assert answers.label.tolist() == answers.file.map(colour_of).tolist()
        assert answers.file.nunique() == 60

        page.open_view("h", "Your answers")
        page.press("RIGHT")
        page.open_view("ENTER", "Which class")
        assert page.names() == [answers.file[58]]
        page.press("n")
        page.press("ENTER", text=MARKUP)
        page.until(lambda: MARKUP in page.texts("#tiles b"))
        assert pandas.read_csv("answers.csv").label[58] == MARKUP
        page.open_view("d", "doubt")
        page.open_view("h", "Your answers")
        page.press("u")
        page.until(lambda: MARKUP not in page.texts("#tiles b"))

        page.open_view("g", "Are these all")
        shown = len(page.texts("#tiles button"))
        page.press("SPACE")
        page.open_view("ENTER", "Which class")
        assert page.count() == 60 + shown - 1
        page.answer(60 + shown)
        assert pandas.read_csv("answers.csv").split[60:].tolist() == ["train"] * shown
        predictions = page.train_and_predict()
    assert (predictions.label == predictions.file.map(colour_of)).mean() > 0.7


def test_pairs(browser, tmp_path):
    options = ["--out", "votes.csv", "--pairs", "--question", MARKUP, "--judge", "ana"]
    with labelling(browser, tmp_path / "first.log", *options) as page:
        assert page.text("#title") == MARKUP
        page.answer(30)
        page.undo_a_wrong_answer("LEFT")
        page.answer(35)
        page.kill("LEFT")
    with labelling(browser, tmp_path / "second.log", *options) as page:
        assert page.count() == 35
        page.answer(60)
        # How many pairs are drawn at random depends on when the first fit ends. Only those score, ties aside.
        while len(pandas.read_csv("votes.csv").query("split != 'train' and winner != 'tie'")) < 20:
            page.answer(page.count() + 5)
        total = page.count()
        page.until(lambda: "95% interval" in page.text("#score"))
        page.check_width()
        page.open_view("h", "Your answers")
        predictions = page.train_and_predict()
    votes = pandas.read_csv("votes.csv")
    assert votes.winner.tolist() == [*map(winner_of, votes.left, votes.right)]
    assert votes.judge.tolist() == ["ana"] * total
    assert votes.seconds.between(0, 120).all()
    assert predictions.score.corr(predictions.file.map(colour_number)) > 0.6


@pytest.mark.parametrize(
    ("options", "typed", "saved"),
    [
        ({"tags": ["miner", "rust"]}, ["12", "", "2"], ["miner;rust", "none", "rust"]),
        ({"measurement": True}, ["12.5", "-3", "7"], ["12.5", "-3", "7"]),
    ],
    ids=["tags", "measurement"],
)
def test_answers_that_enter_saves(browser, tmp_path, options, typed, saved):
    with served("leaves", tmp_path / "answers.csv", **options) as client:
        browser.get(client.link)
        page = Page(browser, process=None)
        page.until(page.names)
        for count, text in enumerate([typed[1], *typed[1:]]):
            page.press("ENTER", text)
            page.until(lambda count=count: page.count() == count + 1)
        page.open_view("h", "Your answers")
        page.press("RIGHT")
        page.press("RIGHT")
        page.open_view("ENTER", "Wh")
        page.press("ENTER", typed[0])
        page.until(lambda: saved[0] in page.texts("#tiles b"))
        assert client.rows().label.tolist() == saved
