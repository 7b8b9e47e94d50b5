"""What `relvae label` gains over random questions, how many wrong labels it finds, and how quick its page is.

python -m benchmarks.labelling gain [SET...]
python -m benchmarks.labelling pairs
python -m benchmarks.labelling doubts [SET...]
python -m benchmarks.labelling speed

The sets are those of `photo_sets`. Their labels answer the questions, and their test images are given to no method.
"""

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas
from PIL import Image
from scipy import stats

import relvae
from benchmarks.label_budgets import features
from benchmarks.photo_sets import LEAVES, METRICS, photographs, saved, score, with_labels
from relvae.backbones.extraction import HERE
from relvae.config.files import parse_config
from relvae.ingest.answer_table import Subject
from relvae.ingest.loading import load_dataset
from relvae.labelling.background import Background
from relvae.labelling.doubts import doubtful_labels
from relvae.labelling.task import Edit
from relvae.runs.labelling import LabellingRequest, open_task
from relvae.runs.request import read_request

DRAWS = 10
LABELS = 100
PAIRS = 200
REFITS = 10
MANY_IMAGES = 100_000
KEYS = 80
KEY_SECONDS = 0.2

# Presses a key, and gives the milliseconds until another image has been decoded and is about to be painted.
TIMED_KEY = """
const [key, done] = arguments;
const shown = () => document.querySelector("#stage img");
const before = shown().src;
const began = performance.now();
new MutationObserver(async (changes, observer) => {
    if (shown().src === before) return;
    observer.disconnect();
    await shown().decode();
    requestAnimationFrame(() => done(performance.now() - began));
}).observe(document.querySelector("#stage"), {childList: true});
document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
"""


def answer_questions(request: LabellingRequest, count: int, truth: Callable[[Subject], str]) -> np.ndarray:
    """Answers what the page would ask. Gives the images in their random order."""
    task = open_task(request).task
    background = Background(task, HERE)
    background.compute_features()
    for number in range(count):
        if number % (count // REFITS) == 0:
            background.refit(with_score=False)
        with task.current():
            subject = task.hand("benchmark")[0]
            task.edit([Edit(subject, truth(subject), None)], seconds=0)
    assert not task.problems, task.problems
    return task.data.order


def predictions(name: str, table: Path, **fields: object) -> pandas.DataFrame:
    """For the set's test images."""
    return relvae.train(table, set=fields, progress=False).predict(features(name)[0])


def label_scores(name: str, draw: int) -> list[float]:
    """With the page's labels, and with as many random ones."""
    test, others = photographs(name)
    labels = others.label.to_numpy()
    with saved(others[["file"]]) as table:
        asked = table.with_name("asked.csv")
        drawn = table.with_name("drawn.csv")
        request = LabellingRequest(str(table), asked, seed=draw)
        order = answer_questions(request, LABELS, lambda subject: labels[subject[0]])
        others.iloc[order[:LABELS]].to_csv(drawn, index=False)
        answers = [predictions(name, table, more_labels=path).label.to_numpy() for path in (asked, drawn)]
    return [score(name, one, test.label.to_numpy()) for one in answers]


def pair_scores(name: str, draw: int) -> list[float]:
    """With the page's pairs, and with as many random ones. The grades judge them."""
    test, others = photographs(name)
    grades = others.label.astype(int).to_numpy()

    def winner(pair: Sequence[int]) -> str:
        return ("tie", "left", "right")[np.sign(grades[pair[0]] - grades[pair[1]])]

    with saved(others[["file"]]) as table:
        asked = table.with_name("asked.csv")
        drawn = table.with_name("drawn.csv")
        request = LabellingRequest(str(table), asked, pairs=True, question="Which is sicker?", seed=draw)
        pairs = answer_questions(request, PAIRS, winner)[: 2 * PAIRS].reshape(-1, 2)
        left, right = others.file.to_numpy()[pairs].T
        pandas.DataFrame({"left": left, "right": right, "winner": map(winner, pairs)}).to_csv(drawn, index=False)
        places = [predictions(name, table, pairs=path).score for path in (asked, drawn)]
    return [stats.spearmanr(one, test.label.astype(int)).statistic for one in places]


def print_gain(name: str, scores_of: Callable[[str, int], list[float]]) -> None:
    asked, drawn = np.array([scores_of(name, draw) for draw in range(DRAWS)]).T
    margin = stats.t.ppf(0.975, DRAWS - 1) * stats.sem(asked - drawn)
    gain = f"{np.mean(asked - drawn):+.3f} ± {margin:.3f}"
    print(f"| {name} | random {drawn.mean():.3f} | asked {asked.mean():.3f} | {gain} |", flush=True)


def found_wrong_labels(name: str, draw: int) -> int:
    """Of 300 labels, 15 are set to another class. Gives how many of those are among the 30 most doubted."""
    table = with_labels(photographs(name)[1], 300, draw)
    random = np.random.default_rng(draw)
    wrong = random.choice(table.index[table.label.notna()], 15, replace=False)
    for row in wrong:
        table.loc[row, "label"] = random.choice(sorted(set(table.label.dropna()) - {table.label[row]}))
    with saved(table) as path:
        dataset = load_dataset(parse_config(read_request(path, (), is_config=True)))
    doubted = dataset.splits["train"].names[[doubtful.image for doubtful in doubtful_labels(dataset)[:30]]]
    return len({Path(file).name for file in doubted} & {Path(file).name for file in table.file[wrong]})


def save_many_images(folder: Path) -> None:
    """Photographs that differ only in some bytes after their end, and features of ten classes as wide as the usual."""
    random = np.random.default_rng(0)
    file = io.BytesIO()
    Image.fromarray(random.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((640, 480)).save(file, "jpeg")
    (folder / "images").mkdir()
    for number in range(MANY_IMAGES):
        (folder / f"images/{number:06}.jpg").write_bytes(file.getvalue() + str(number).encode())
    values = random.standard_normal((MANY_IMAGES, 1920), np.float32)
    values[np.arange(MANY_IMAGES), np.arange(MANY_IMAGES) % 10] += 30
    np.save(folder / "features.npy", values)


@contextmanager
def serving(folder: Path, *options: str) -> Iterator[str]:
    """Gives the link of `relvae label`, with an empty cache."""
    command = [sys.executable, "-m", "sweeps", "label", "images", "--classes", "0,1,2,3,4,5,6,7,8,9", *options]
    environment = os.environ | {"RELVAE_CACHE": str(folder / "cache")}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(link[0] for line in process.stdout if (link := re.search(r"http://\S+", line)))
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def speed() -> None:
    from tests.tracking.test_browser import open_browser

    # What is worked on while the keys are pressed, with its options and the sign that this work has begun.
    cases = {
        "features": (["--out", "cold.csv"], "Features are ready for [1-9]"),
        "refits": (["--out", "own.csv", "--set", "backbone=null", "--set", "features=features.npy"], r"random\.$"),
    }
    with tempfile.TemporaryDirectory() as scratch, open_browser(Path(scratch, "profile")) as browser:
        save_many_images(Path(scratch))
        for case, (options, sign) in cases.items():
            began = time.monotonic()
            with serving(Path(scratch), *options) as link:
                browser.get(link)
                browser.find_element("css selector", "#stage img")
                start = time.monotonic() - began
                while not re.search(sign, browser.find_element("id", "background").text):
                    time.sleep(1)
                waits = []
                for _ in range(KEYS):
                    number = int(browser.find_element("tag name", "figcaption").text[:6])
                    waits.append(browser.execute_async_script(TIMED_KEY, "1234567890"[number % 10]))
                    time.sleep(KEY_SECONDS)
                reached = browser.find_element("id", "score").text
            median, most, longest = np.quantile(waits, [0.5, 0.95, 1])
            print(f"Behind the page: {case}. The first image after {start:.0f} s. At the end: {reached}")
            print(
                f"The next image: median {median:.0f} ms, 95% within {most:.0f} ms, longest {longest:.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    names = [name for name in METRICS if name in sys.argv] or list(METRICS)
    if "gain" in sys.argv:
        for name in names:
            print_gain(name, label_scores)
    if "pairs" in sys.argv:
        print_gain(LEAVES, pair_scores)
    if "doubts" in sys.argv:
        for name in names:
            print(f"| {name} | {np.mean([found_wrong_labels(name, draw) for draw in range(5)]):.1f} of 15 |")
    if "speed" in sys.argv:
        speed()
