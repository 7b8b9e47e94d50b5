"""Scores on images and classes that a model never saw."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_distances, euclidean_distances

import relvae
from relvae.config import RunConfig
from relvae.evaluation import separation
from relvae.ingest.loading import load_dataset
from tests import harness
from tests.transfer.conftest import QUICK, clusters, saved

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")


def pair_auroc(distances, labels):
    pairs = np.triu_indices(len(labels), 1)
    return roc_auc_score((labels[:, None] == labels)[pairs], -distances[pairs])


def test_the_metrics_of_points_on_a_line():
    points = torch.tensor([[0.0], [1.0], [4.0], [2.5], [6.0], [6.0]])
    labels = np.array([0, 0, 0, 1, 1, 1])
    scores = {name: cases.score for name, cases in separation.measure(points, labels).items()}
    assert scores["transfer/pair_auroc"] == pytest.approx(pair_auroc(euclidean_distances(points), labels))
    assert scores["transfer/neighbour_accuracy"] == pytest.approx(4 / 6)
    distances = euclidean_distances(points)
    episodes = [(a, b) for a in range(3) for b in range(3, 6)]
    hits = [distances[[a, b], i].argmin() == labels[i] for a, b in episodes for i in range(6) if i not in (a, b)]
    assert scores["transfer/one_shot_accuracy"] == pytest.approx(np.mean(hits), abs=0.04)


def test_the_interval_of_the_auroc_is_as_wide_as_other_samples_differ():
    samples = [clusters(classes=3, size=20, seed=seed) for seed in range(60)]
    found = [separation.measure(torch.tensor(x[:, :2]), y)["transfer/pair_auroc"] for x, y in samples]
    spread = 1.96 * np.std([cases.score for cases in found])
    assert np.mean([cases.margin(None) for cases in found]) == pytest.approx(spread, rel=0.3)


def test_known_classes_get_the_predictors_scores_and_all_get_the_transfer_scores(source):
    model = relvae.load(source)
    features, labels = clusters(classes=12, size=10, seed=1)
    features = features[labels > 2]
    labels = labels[labels > 2]
    scores = model.evaluate(features, labels)
    is_known = labels < 8
    assert scores["probe_accuracy"] == pytest.approx((model.predict(features).label == labels)[is_known].mean())
    assert scores["images/of_known_classes"] == is_known.sum()
    codes = model.encode(features).double()
    assert scores["transfer/pair_auroc"] == pytest.approx(pair_auroc(euclidean_distances(codes), labels))
    raw = pair_auroc(cosine_distances(features), labels)
    assert scores["reference/transfer/pair_auroc"] == pytest.approx(raw, abs=1e-4)
    assert model.evaluate(features[labels == 3], labels[labels == 3])["probe_accuracy"] > 0.5


def test_images_that_the_model_learned_from_are_left_out_and_counted(source):
    splits = pd.read_csv(source / "splits.csv").split
    scores = json.loads(harness.relvae("evaluate", source, "--on", source / "dataset.npz", "--json").out)
    assert scores["images/scored"] == (splits == "test").sum()
    assert scores["images/left_out_as_seen"] == (splits != "test").sum()
    assert scores["probe_accuracy"] == pytest.approx(relvae.load(source).metrics["test/probe_accuracy"])
    assert "raw features on test" in harness.relvae("evaluate", source, "--on", source / "dataset.npz").out


def test_a_model_of_pixels_reads_a_table_of_other_sizes_and_refuses_it_without_on(tmp_path):
    random = np.random.default_rng(0)
    for site, side in (("a", 8), ("b", 12)):
        rows = [{"file": f"{site}{row}.png", "grade": ("dark", "light")[row % 2]} for row in range(40)]
        for number, row in enumerate(rows):
            pixels = random.integers(0, 100, (side, side), np.uint8) + 150 * (number % 2)
            Image.fromarray(pixels).save(tmp_path / row["file"])
        pd.DataFrame(rows).to_csv(tmp_path / f"{site}.csv", index=False)
    config = QUICK | {"dataset": tmp_path / "a.csv", "label": "grade", "evaluations": ["latents"]}
    scores = relvae.train(config, out=tmp_path / "model", progress=False).evaluate(tmp_path / "b.csv")
    assert scores["probe_accuracy"] == 1
    assert scores["images/scored"] == 40
    refusal = harness.relvae("evaluate", tmp_path / "model", "--set", f"dataset={tmp_path / 'b.csv'}", code=2)
    assert "--on" in refusal.err


def test_transfer_data_has_two_halves_without_training_images_and_counts_in_the_hash(tmp_path):
    features, labels = clusters()
    new_features, new_labels = clusters(classes=12, size=10, seed=1)
    fields = QUICK | saved(tmp_path / "own.npz", features, labels) | {"folds": 2}
    saved(tmp_path / "other.npz", np.vstack([new_features, features[:7]]), np.append(new_labels, labels[:7]))
    config = fields | {"transfer_data": str(tmp_path / "other.npz")}
    dataset = load_dataset(RunConfig.parse(config))
    assert [len(half.labels) for half in dataset.transfer.values()] == [60, 60]
    assert set(dataset.transfer["val"].contents).isdisjoint(dataset.transfer["test"].contents)
    assert "left out 7 that the model has learned from" in dataset.remarks[0]
    assert dataset.hash != load_dataset(RunConfig.parse(fields)).hash

    model = relvae.train(config, progress=False)
    for name, half in dataset.transfer.items():
        expected = model.evaluate(half.images, half.labels)["transfer/pair_auroc"]
        assert model.metrics[f"{name}/transfer/pair_auroc"] == pytest.approx(expected)


@pytest.mark.parametrize("classes", [4, 5, 6, 7, 20])
def test_no_class_fold_trains_on_a_class_that_it_or_the_test_scores(tmp_path, classes):
    features, labels = clusters(classes, size=8)
    fields = saved(tmp_path / "own.npz", features, np.where(np.arange(len(labels)) < classes, np.nan, labels))
    dataset = load_dataset(RunConfig.parse(fields | {"class_folds": 3}))
    assert set(dataset.splits["train"].labels) == {-1, *range(classes)}
    tested = set()
    for fold in dataset.class_folds:
        parts = [set(split.labels) for split in fold.splits.values()]
        assert sorted(label for part in parts for label in part) == list(range(classes))
        assert min(map(len, parts)) >= 2
        tested.add(frozenset(fold.splits["test"].labels) if "test" in fold.splits else None)
    assert len(tested) == 1
    assert (None in tested) == (classes < 6)


def test_held_out_classes_are_scored_beside_the_raw_features():
    features, labels = clusters()
    metrics = relvae.train(QUICK | {"held_out": [1, 4, 6]}, features=features, labels=labels, progress=False).metrics
    assert metrics["test/reference/zero_shot_auroc"] == pytest.approx(
        metrics["test/reference/transfer/pair_auroc"], abs=0.03
    )
    assert metrics["test/reference/zero_shot_f1"] > 0.7


def test_kept_features_take_their_share_of_the_codes_and_change_nothing_else(tmp_path):
    features, labels = clusters()
    fields = QUICK | {"folds": 2}
    plain = relvae.train(fields, features=features, labels=labels, progress=False)
    relvae.train(fields | {"feature_share": 0.8}, features=features, labels=labels, out=tmp_path, progress=False)
    model = relvae.load(tmp_path)
    codes = model.encode(features)
    assert codes.shape == (240, 4 + 12)
    assert codes[:, 4:].var(dim=0).sum() / codes.var(dim=0).sum() == pytest.approx(0.8, abs=0.01)
    assert torch.equal(codes[:, :4], plain.encode(features))
    assert torch.equal(model.decode(codes), plain.decode(codes[:, :4]))
    assert torch.equal(model.relate("Eq", features), plain.relate("Eq", features))
    assert model.predict(features).equals(plain.predict(features))


def test_a_sweep_over_class_folds_says_whether_to_take_the_codes(new_sweep, tmp_path):
    features, labels = clusters()
    shared_noise = 4 * np.random.default_rng(1).normal(size=(len(labels), 1))  # Any class shows how to ignore it.
    base = saved(tmp_path / "own.npz", features + shared_noise, labels) | QUICK
    base |= {"class_folds": 2, "context": ["Eq"], "evaluations": ["transfer"]}
    cells = {"codes": {"kept": {"feature_share": 0.9}, "narrow": {"latent_size": 1}}}
    sweep = new_sweep(base=base, cells=cells, search={}, confirm_seeds=1)
    sweep.run_without_ray()
    assert {row["cell"]: row["take"] for row in sweep.listed("best")} == {"kept": "codes", "narrow": "raw features"}
    assert "Take the codes" in (sweep.folder / "report.html").read_text()
    (run,) = sweep.runs("tags.kind = 'sweep'")
    assert run.data.tags["take"] == "codes"
    assert run.data.tags["objective"] == "val/transfer/pair_auroc"


def test_an_evaluation_of_ones_own_is_told_its_split(tmp_path):
    code = "def score(model, train, split):\n    return {'letters': len(train.name + split.name)}\n"
    (tmp_path / "telling_splits.py").write_text(code)
    features, labels = clusters()
    config = QUICK | {"evaluations": ["telling_splits:score"]}
    model = relvae.train(config, features=features, labels=labels, include=[tmp_path / "telling_splits.py"])
    assert (model.metrics["val/letters"], model.metrics["test/letters"]) == (8, 9)
