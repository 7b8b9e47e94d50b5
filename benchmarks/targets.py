"""Unfamiliar images, tags and measurements on real photographs, beside the usual probes.

python -m benchmarks.targets [unfamiliar|new_classes|tags|measurement]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler

import relvae
from benchmarks.label_budgets import BACKBONE, DRAWS, POOLED, features, print_row
from benchmarks.photo_sets import LEAVES, METRICS, photographs, saved, with_labels
from relvae.config.files import parse_config
from relvae.ingest.loading import load_dataset
from relvae.prediction.limits import FLAGGED, familiarity
from relvae.runs.request import read_request


def unfamiliar() -> None:
    """A model of each set, with 100 labels, on each set's test images."""
    print_row("model of", *(f"flags of {name}" for name in METRICS))
    for name in METRICS:
        with saved(with_labels(photographs(name)[1], 100, 0)) as table:
            model = relvae.train(table, progress=False)
        print_row(name, *(float(model.predict(features(other)[0]).unfamiliar.mean()) for other in METRICS))


def new_classes() -> None:
    """A third of the classes is left out of the data. The rival is the cosine to the nearest labelled image."""
    print_row("set", "flags of new classes", "of known ones", "the rival's of new classes", "of known ones")
    for name in [name for name, metric in METRICS.items() if metric == "accuracy"]:
        print_row(name, *np.mean([_flags_without_some_classes(name, draw) for draw in range(DRAWS)], axis=0))


def _flags_without_some_classes(name: str, draw: int) -> list[float]:
    test, others = photographs(name)
    classes = np.random.default_rng(draw).permutation(others.label.unique())
    new = classes[: len(classes) // 3]
    with saved(with_labels(others[~others.label.isin(new)], 100, draw)) as table:
        dataset = load_dataset(parse_config(read_request(table, (), is_config=True)))
    train = dataset.splits["train"]
    judge = familiarity(dataset, codes=np.empty((0, 0)))
    assert judge
    test_rows = torch.from_numpy(features(name)[0])
    directions = judge.directions(torch.from_numpy(train.images))
    labelled = directions[train.labels >= 0]
    least = (directions[train.labels < 0] @ labelled.T).amax(dim=1).quantile(FLAGGED)
    by_rival = (judge.directions(test_rows) @ labelled.T).amax(dim=1) < least
    is_new = test.label.isin(new).to_numpy()
    return [flags.numpy()[images].mean() for flags in (judge(test_rows), by_rival) for images in (is_new, ~is_new)]


def _standardised(name: str, width: int | None) -> tuple[np.ndarray, np.ndarray]:
    scaler = StandardScaler().fit(features(name)[1][:, :width])
    test, others = (scaler.transform(part[:, :width]) for part in features(name))
    return test, others


def tags() -> None:
    """The leaves' four stresses, with 150 leaves tagged."""
    folder = Path(os.environ["RELVAE_PHOTOS"], LEAVES).resolve()
    table = pandas.read_csv(folder / "tags.csv")
    lists = dict(zip((str(folder / file) for file in table.file), table.tags, strict=True))
    test, others = (part.assign(label=part.file.map(lists)) for part in photographs(LEAVES))
    truth, marks = (part.label.str.get_dummies(";").drop(columns="none") for part in (test, others))
    test_rows, rows = _standardised(LEAVES, None)

    scores = []
    for draw in range(DRAWS):
        given = with_labels(others, 150, draw)
        with saved(given) as path:
            model = relvae.train({"dataset": str(path), "tags": "label", "backbone": BACKBONE}, progress=False)
        answers = model.predict(features(LEAVES)[0])
        ours = answers[[f"p_{tag}" for tag in truth]]
        known = given.label.notna().to_numpy()
        probes = [LogisticRegression().fit(rows[known], marks[tag][known]) for tag in truth]
        usual = np.column_stack([probe.predict_proba(test_rows)[:, 1] for probe in probes])
        briers = [np.square(np.asarray(each) - truth.to_numpy()).mean() for each in (ours, usual)]
        scores.append([average_precision_score(truth, ours), average_precision_score(truth, usual), *briers])
    print_row("mean average precision", "of logistic regression", "Brier score", "of logistic regression")
    print_row(*np.mean(scores, axis=0))


def _saturation(file: str) -> float:
    return float(np.asarray(Image.open(file).convert("HSV"))[..., 1].mean())


def _bits_a_pixel(file: str) -> float:
    """How much detail a JPEG has."""
    return 8 * Path(file).stat().st_size / float(np.prod(Image.open(file).size))


def measurement() -> None:
    """With 150 images measured. The ridge's penalty, and whether it reads the early layers, go by leave-one-out."""
    print_row("set", "measurement", "mean error", "of a tuned ridge", "intervals that hold the truth")
    for name, measure in (("clothing", _saturation), ("groceries", _bits_a_pixel), (LEAVES, _saturation)):
        test, others = (part.assign(label=part.file.map(measure)) for part in photographs(name))
        truth = test.label.to_numpy()
        scores = []
        for draw in range(DRAWS):
            given = with_labels(others, 150, draw)
            with saved(given) as path:
                answers = relvae.train(path, progress=False).predict(features(name)[0])
            errors = [np.abs(each - truth).mean() for each in (answers.value, _tuned_ridge(name, given.label))]
            scores.append([*errors, np.mean((answers.low <= truth) & (truth <= answers.high))])
        print_row(name, measure.__name__.strip("_"), *np.mean(scores, axis=0))


def _tuned_ridge(name: str, values: pandas.Series) -> np.ndarray:
    known = values.notna().to_numpy()
    fits = []
    for width in (POOLED, None):
        test_rows, rows = _standardised(name, width)
        ridge = RidgeCV(np.geomspace(0.1, 1e5, 13)).fit(rows[known], values[known])
        fits.append((ridge.best_score_, ridge.predict(test_rows)))
    return np.asarray(max(fits, key=lambda fit: fit[0])[1])


if __name__ == "__main__":
    every = [tags, measurement, new_classes, unfamiliar]
    for table in [table for table in every if table.__name__ in sys.argv] or every:
        table()
