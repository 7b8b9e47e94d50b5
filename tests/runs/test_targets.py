"""Tags, measurements, and images that are unlike those that a model learned from."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import relvae
from relvae.config import RunConfig
from relvae.errors import InputError
from relvae.evaluation import catalogue
from relvae.ingest.loading import load_dataset
from relvae.prediction import measures
from tests import harness

pytestmark = [pytest.mark.filterwarnings("ignore::relvae.errors.Notice"), pytest.mark.xdist_group("targets")]
QUICK = {"steps": 30, "compile": "eager", "latent_size": 8}
RANDOM = np.random.default_rng(0)
NAMES = np.array(["miner", "rust", "leaf spot"])
MARKS = RANDOM.random((900, 3)) < [0.5, 0.3, 0.2]
SIZES = 50 + 10 * RANDOM.normal(size=900)
HIDDEN = np.column_stack([3 * MARKS, SIZES / 4, np.zeros((900, 2))]) + RANDOM.normal(size=(900, 6))
FEATURES = (HIDDEN @ RANDOM.normal(size=(6, 40)) + 0.3 * RANDOM.normal(size=(900, 40))).astype(np.float32)
LISTS = [";".join(NAMES[row]) or "none" for row in MARKS]
NEW = slice(300, None)


def config_of(folder, columns, known=120, **fields):
    """The first 300 rows as a dataset, in which only some have these columns filled."""
    folder.mkdir(exist_ok=True)
    np.save(folder / "features.npy", FEATURES[:300])
    table = pd.DataFrame({name: list(cells[:known]) for name, cells in columns.items()}, dtype=object)
    table.reindex(range(300)).assign(row=range(300)).to_csv(folder / "table.csv", index=False)
    return QUICK | {"dataset": str(folder / "table.csv"), "features": str(folder / "features.npy")} | fields


def factors(config):
    dataset = load_dataset(RunConfig.parse(config))
    train = dataset.splits["train"]
    order = np.argsort(train.names.astype(int))
    return {factor.name: train.values(factor)[order][:120] for factor in dataset.factors}


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    relvae.train(config_of(folder, {"tags": LISTS}, tags="tags"), out=folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    relvae.train(config_of(folder, {"label": SIZES.round(2)}), out=folder / "run")
    return folder / "run"


def test_each_tag_teaches_and_gets_a_calibrated_probability(tagged):
    model = relvae.load(tagged)
    assert set(model.config.context) == {f"Gr.{name}" for name in NAMES}
    answers = model.predict(FEATURES[NEW])
    probabilities = answers[[f"p_{name}" for name in NAMES]].to_numpy()
    assert metrics.average_precision_score(MARKS[NEW], probabilities) > 0.8
    np.testing.assert_allclose(probabilities.mean(axis=0), MARKS[NEW].mean(axis=0), atol=0.08)
    for listed, row in zip(answers.tags, probabilities, strict=True):
        assert set(listed.split(";")) == (set(NAMES[row > 0.5]) or {"none"})


def test_the_mean_over_tags_stands_beside_the_plain_probe_and_is_the_objective(tagged):
    model = relvae.load(tagged)
    for name in ("probe_average_precision", "probe_f1"):
        each = [model.metrics[f"val/{name}/{tag}"] for tag in ("miner", "rust", "leaf_spot")]
        assert model.metrics[f"val/{name}"] == pytest.approx(np.mean(each))
        assert model.metrics[f"val/low/{name}"] < np.mean(each) < model.metrics[f"val/high/{name}"]
        assert model.metrics[f"val/reference/{name}"] > model.metrics[f"val/majority/{name}"]
    dataset = load_dataset(model.config)
    measurable = catalogue.measured(model.config, dataset)
    assert catalogue.default_objective(measurable, model.config, dataset) == "probe_average_precision"


@pytest.mark.parametrize(
    "written",
    [
        lambda tags: " | ".join(tags) or "None",
        lambda tags: ", ".join(reversed(tags)) or "NONE",
        lambda tags: str(list(map(str, tags))),
        lambda tags: str(tags),
    ],
)
def test_lists_are_read_as_people_write_them(written, tmp_path):
    found = factors(config_of(tmp_path, {"tags": [written(NAMES[row]) for row in MARKS]}, tags="Tags"))
    assert {name: values.tolist() for name, values in found.items()} == dict(
        zip(NAMES, MARKS[:120].T.tolist(), strict=True)
    )


def test_columns_of_marks_may_be_unknown_for_some_images(tmp_path):
    columns = {"miner": MARKS[:, 0] * 1, "rust": ["", "", *np.where(MARKS[2:, 1], "Yes", "no")]}
    config = config_of(tmp_path, columns, tags=["miner", "rust"])
    np.testing.assert_array_equal(factors(config)["rust"], [np.nan, np.nan, *MARKS[2:120, 1]])
    assert relvae.train(config | {"folds": 0}).metrics["test/probe_average_precision"] > 0.6


@pytest.mark.parametrize(
    ("columns", "fields", "message"),
    [
        ({"label": LISTS}, {}, "a list of tags\\? Then set `tags: label`"),
        ({"tags": ["a b", "a", "b"] * 40}, {"tags": "tags"}, "one tag or several"),
        ({"tags": ["a;none", "a", "b"] * 40}, {"tags": "tags"}, "has tags, and none"),
        ({"rust": [0, 1] * 60}, {"tags": "rust"}, "tags: \\[rust\\]"),
        ({"rust": ["", 1] * 60}, {"tags": ["rust"]}, "Write 0"),
        ({"rust": [0, 1, 2] * 40}, {"tags": ["rust"]}, "row 4: rust is '2'"),
        ({"label": [-999, *SIZES.round(2)]}, {}, "does the label '-999' mean"),
        ({"label": range(120)}, {}, "factors: \\[label=continuous\\]"),
    ],
)
def test_what_may_be_misread_is_asked_about(columns, fields, message, tmp_path):
    with pytest.raises(InputError, match=message):
        factors(config_of(tmp_path, columns, **fields))


@pytest.mark.parametrize(("labels", "fields"), [(["apple, red", "apple, green"] * 60, {}), (LISTS, {"tags": False})])
def test_classes_may_have_separators_in_their_names(labels, fields, tmp_path):
    dataset = load_dataset(RunConfig.parse(config_of(tmp_path, {"label": labels}, **fields)))
    assert set(dataset.classes) == set(labels[:120])


def test_a_measurement_is_predicted_in_its_units_with_an_interval(measured):
    model = relvae.load(measured)
    assert model.config.context == ("Gr",)
    answers = model.predict(FEATURES[NEW])
    error = np.abs(answers.value - SIZES[NEW]).mean()
    assert error < 3.5
    assert model.metrics["val/probe_mae"] == pytest.approx(error, rel=0.25)
    assert model.metrics["val/probe_spearman"] > 0.85
    assert 0.83 < np.mean((answers.low < SIZES[NEW]) & (answers.high > SIZES[NEW])) < 0.96
    dataset = load_dataset(model.config)
    assert catalogue.default_objective(catalogue.measured(model.config, dataset), model.config, dataset) == "probe_mae"


def test_whole_numbers_are_a_measurement_when_declared(tmp_path):
    config = config_of(tmp_path, {"age": SIZES.astype(int)}, label="age", factors=["age=continuous"], folds=0)
    assert {"value", "low", "high"} <= set(relvae.train(config).predict(FEATURES[NEW]))


def test_factors_teach_where_there_is_nothing_else(tmp_path):
    config = config_of(tmp_path, {"size": SIZES, "site": LISTS}, factors=["size", "site"])
    assert set(relvae.train(config).config.context) == {"Gr.size", "Eq.site"}


def test_other_images_are_unfamiliar_and_few_ordinary_ones(measured, tmp_path):
    others = FEATURES.mean(axis=0) + FEATURES.std(axis=0) * np.random.default_rng(1).normal(size=(100, 40))
    np.save(tmp_path / "mixed.npy", np.concatenate([FEATURES[NEW], others]).astype(np.float32))
    printed = harness.relvae("predict", measured, tmp_path / "mixed.npy", "--out", tmp_path / "answers.csv")
    flagged = pd.read_csv(tmp_path / "answers.csv").unfamiliar
    assert 0 < flagged[:600].mean() < 0.06
    assert flagged[600:].all()
    assert f"learned from: {flagged.sum()}." in printed.out + printed.err


def test_an_exported_file_gives_the_same_tags_intervals_and_flags(tagged, measured, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    features = np.concatenate([FEATURES[NEW], FEATURES[:20, ::-1]])
    for run, names in ((tagged, {"tag_rust": "p_rust"}), (measured, {name: name for name in ("value", "low", "high")})):
        harness.relvae("export", run, "--out", tmp_path / f"{run.parent.name}.onnx")
        session = onnxruntime.InferenceSession(tmp_path / f"{run.parent.name}.onnx")
        flagged, *outputs = session.run(["unfamiliar", *names], {"features": features})
        answers = relvae.load(run).predict(features)
        assert flagged.tolist() == answers.unfamiliar.tolist()
        for values, column in zip(outputs, names.values(), strict=True):
            np.testing.assert_allclose(values.reshape(len(features), -1)[:, -1], answers[column], atol=1e-3)


@pytest.mark.parametrize(
    ("columns", "fields", "objective"),
    [({"tags": LISTS}, {"tags": "tags"}, "probe_average_precision"), ({"label": SIZES.round(2)}, {}, "probe_mae")],
)
def test_a_sweep_reports_and_registers_a_champion_that_answers_alike(columns, fields, objective, new_sweep, tmp_path):
    base = config_of(tmp_path / "data", columns, folds=2, evaluations=["latents"], **fields)
    search = {"learning_rate": {"low": 1e-3, "high": 5e-3}}
    sweep = new_sweep(base=base, search=search, trials=2, asha=None, confirm_seeds=0, keep_first=True)
    assert f"Its own val/{objective} is" in sweep.run_without_ray()
    assert objective in (sweep.folder / "report.html").read_text()

    sweep.command("get", "demo", "--out", tmp_path / "champion")
    features = np.concatenate([FEATURES[NEW], FEATURES[:20, ::-1]])
    expected = relvae.load(tmp_path / "champion").predict(features).drop(columns="file")
    assert expected.unfamiliar[-20:].all()
    registered = mlflow.pyfunc.load_model(sweep.client().get_model_version_by_alias("demo", "champion").source)
    pd.testing.assert_frame_equal(registered.predict(features)[list(expected)], expected, atol=1e-4)


def test_kept_features_are_exported_with_the_codes(tmp_path):
    model = relvae.train(config_of(tmp_path, {"label": MARKS[:, 0]}, feature_share=0.5, folds=0), out=tmp_path / "run")
    harness.relvae("export", tmp_path / "run", "--out", tmp_path / "model.pt2")
    outputs = torch.export.load(tmp_path / "model.pt2").module()(torch.from_numpy(FEATURES[NEW]))
    np.testing.assert_allclose(outputs["codes"], model.encode(FEATURES[NEW]), atol=1e-4)
    assert outputs["unfamiliar"].tolist() == model.predict(FEATURES[NEW]).unfamiliar.tolist()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 3)), min_size=1, max_size=20))
def test_average_precision_and_f1_are_scikit_learns(rows):
    scores, truth, counts = np.array([*rows, (2, True, 1)], float).T
    assert measures.average_precision(scores, truth, counts[None]) == pytest.approx(
        metrics.average_precision_score(truth, scores, sample_weight=counts)
    )
    assert measures.f1((scores > 2) * 1, truth, counts[None]) == pytest.approx(
        metrics.f1_score(truth, scores > 2, sample_weight=counts)
    )
