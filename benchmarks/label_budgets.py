"""What `relvae train TABLE` makes of so many labels in all, on images that it was never given.

python -m benchmarks.label_budgets [scores|parts|honesty] [SET...]
"""

import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

import relvae
from benchmarks.photo_sets import LEAVES, METRICS, photographs, saved, score, with_labels
from relvae.backbones.backbone import load_backbone
from relvae.backbones.extraction import extract
from relvae.config.files import parse_config
from relvae.images.files import FileImages
from relvae.images.pixels import Scale
from relvae.ingest.loading import load_dataset
from relvae.prediction import folded, layers
from relvae.prediction.guessing import guesses
from relvae.prediction.scaling import scaling_of
from relvae.runs.request import read_request

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
POOLED = 384
BUDGETS = (50, 100, 300)
DRAWS = 5
HONESTY_DRAWS = 40


class Outcome(NamedTuple):
    """One run: what it reported from its folds, and what it did on the test images and on its unlabelled ones."""

    reported: float
    low: float
    high: float
    score: float
    on_unlabelled: float
    accuracy: float
    confidence: float


@cache
def features(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Those of the set's test images, and of its others."""
    backbone = load_backbone(BACKBONE)
    test, others = (
        extract(backbone, FileImages(list(table.file)), np.arange(len(table)), Scale()).features
        for table in photographs(name)
    )
    return test, others


@cache
def trained(name: str, labels: int, draw: int) -> Outcome:
    test, others = photographs(name)
    given = with_labels(others, labels, draw)
    with saved(given) as table:
        model = relvae.train(table, progress=False)
    is_unlabelled = given.label.isna().to_numpy()
    for_unlabelled = model.predict(features(name)[1][is_unlabelled]).label.to_numpy()
    answers = model.predict(features(name)[0])
    predicted = answers.label.to_numpy()
    metric = f"probe_{METRICS[name]}"
    return Outcome(
        reported=model.metrics[f"val/{metric}"],
        low=model.metrics[f"val/low/{metric}"],
        high=model.metrics[f"val/high/{metric}"],
        score=score(name, predicted, test.label.to_numpy()),
        on_unlabelled=score(name, for_unlabelled, others.label.to_numpy()[is_unlabelled]),
        accuracy=float(np.mean(predicted.astype(str) == test.label.to_numpy())),
        confidence=float(answers.confidence.mean()),
    )


def usual_probe(name: str, labels: int, draw: int) -> float:
    """Logistic regression on the standardised pooled features or, for grades, a ridge that is cut at their shares."""
    test, others = photographs(name)
    known = with_labels(others, labels, draw).label
    scaler = StandardScaler().fit(features(name)[1][:, :POOLED])
    test_rows, rows = (scaler.transform(part[:, :POOLED]) for part in features(name))
    truth = known.dropna().to_numpy()
    if METRICS[name] == "kappa":
        ridge = RidgeCV(np.geomspace(1, 1e4, 9)).fit(rows[known.notna()], truth.astype(int))
        grades, sizes = np.unique(truth.astype(int), return_counts=True)
        cuts = np.quantile(ridge.predict(rows), sizes.cumsum()[:-1] / labels)
        answers = grades[np.digitize(ridge.predict(test_rows), cuts)]
    else:
        answers = LogisticRegression().fit(rows[known.notna()], truth).predict(test_rows)
    return score(name, answers, test.label.to_numpy())


def without_the_vae(name: str, labels: int, draw: int) -> list[float]:
    """The score of relvae's probe on the pooled features, then on the chosen layers, and then with the guesses too."""
    test, others = photographs(name)
    with saved(with_labels(others, labels, draw)) as table:
        dataset = load_dataset(parse_config(read_request(table, (), is_config=True)))
    chosen = layers.chosen_weight(dataset)
    scores = []
    for weight, guessed in ((0.0, None), (chosen, None), (chosen, guesses(dataset, chosen))):
        fits = folded.fit_inputs(dataset, dataset.splits["train"].inputs, scaling_of(dataset, weight), guessed)
        logits, *_ = folded.blend(dataset, [fits]).values(features(name)[0]).values()
        scores.append(score(name, np.array(dataset.classes)[logits.argmax(axis=1)], test.label.to_numpy()))
    return scores


def mean_score(name: str, labels: int) -> float:
    return float(np.mean([trained(name, labels, draw).score for draw in range(DRAWS)]))


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def scores(names: Iterable[str]) -> None:
    print_row("set", "labels", "relvae", "the usual probe")
    for labels in sorted(BUDGETS, key=lambda labels: labels != 100):
        for name in names:
            usual = np.mean([usual_probe(name, labels, draw) for draw in range(DRAWS)])
            print_row(name, labels, mean_score(name, labels), usual)


def parts(names: Iterable[str]) -> None:
    print_row("set, with 100 labels", "our probe", "on the chosen layers", "with guesses", "with the VAE")
    for name in names:
        without = np.mean([without_the_vae(name, 100, draw) for draw in range(DRAWS)], axis=0)
        print_row(name, *without, mean_score(name, 100))


def honesty(names: Iterable[str]) -> None:
    truths = ("on test", "intervals that hold that", "on the unlabelled images", "intervals that hold that")
    print_row("set, with 100 labels", "reported", *truths, "confidence", "accuracy")
    for name in filter(["clothing", LEAVES].__contains__, names):
        runs = pandas.DataFrame([trained(name, 100, draw) for draw in range(HONESTY_DRAWS)])
        cells = [name, runs.reported.mean()]
        for truth in (runs.score, runs.on_unlabelled):
            cells += [truth.mean(), f"{truth.between(runs.low, runs.high).sum()} of {len(runs)}"]
        print_row(*cells, runs.confidence.mean(), runs.accuracy.mean())


if __name__ == "__main__":
    tables = [table for table in (scores, parts, honesty) if table.__name__ in sys.argv] or [scores, parts, honesty]
    for table in tables:
        table([name for name in METRICS if name in sys.argv] or list(METRICS))
