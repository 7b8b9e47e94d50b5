"""What a run does with a user's data when nothing is set."""

import numpy as np
import pytest
import torch

import relvae
from relvae.config import RunConfig
from relvae.evaluation import catalogue, scoring
from relvae.evaluation.base import EvaluationContext
from relvae.ingest.loading import load_dataset
from relvae.runs import local
from relvae.runs.diagnosis import unfitness
from relvae.runs.request import read_request
from relvae.runs.run import Run
from relvae.sampling.batches import Batches

CPU = torch.device("cpu")
QUICK = {"steps": 200, "compile": "never", "learning_rate": 3e-3, "evaluations": ["relations"]}


@pytest.fixture(scope="module")
def arrays(digits):
    return {"images": digits.splits["train"].images, "labels": digits.splits["train"].labels}


def checked(arrays, **fields):
    return local.check(read_request({"dataset": "dataset.npz"} | fields, (), True), {}, CPU, arrays=arrays)


def judged(folder, ranks, count=1500):
    pairs = np.random.default_rng(0).integers(len(ranks), size=(count, 2))
    (folder / "pairs.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs if ranks[a] > ranks[b]))
    return str(folder / "pairs.csv")


def test_no_class_of_the_users_is_withheld_unasked_and_the_objective_follows(arrays):
    run = checked(arrays)
    assert run.config.held_out == ()
    assert "transductive" not in run.config.evaluations
    measured = catalogue.measured(run.config, run.dataset)
    assert catalogue.default_objective(measured, run.config, run.dataset).startswith("probe_")
    asked = checked(arrays, held_out=[2, 5])
    measured = catalogue.measured(asked.config, asked.dataset)
    assert catalogue.default_objective(measured, asked.config, asked.dataset) == "zero_shot_f1"


def test_only_images_that_share_more_than_they_differ_are_centred(arrays):
    strokes = np.random.default_rng(0).random(arrays["images"].shape) < 0.2
    assert [checked(arrays | {"images": images}).config.centre for images in (strokes, ~strokes)] == [False, True]


def test_names_without_an_order_teach_eq_alone(arrays):
    assert checked(arrays | {"labels": np.array(list("abcdefghij"))[arrays["labels"]]}).config.context == ("Eq",)


def test_pairs_teach_unless_the_context_says_otherwise_and_then_they_are_refused(arrays, tmp_path):
    pairs = judged(tmp_path, arrays["labels"])
    assert "Gr" in checked({"images": arrays["images"]}, pairs=pairs).config.context
    with pytest.raises(relvae.InputError, match="judged for Gr, which is not in the context"):
        checked(arrays, pairs=pairs, context=["Eq"])


def test_labels_teach_a_judged_order_too_if_they_agree_with_it(arrays, tmp_path):
    run = checked(arrays, pairs=judged(tmp_path, arrays["labels"]), context=["Gr"])
    batches = Batches(run.config, run.dataset, "train", CPU)
    batch = batches.draw(0, 0)
    labels = torch.tensor(run.dataset.splits["train"].labels)
    first, second = labels[batch.indices].gather(1, batch.triples.pairs.flatten(1)).chunk(2, dim=1)
    assert len(batches.lessons) == 2
    assert torch.equal(first > second, batch.triples.truth[..., 0] == 1)
    torch.testing.assert_close(batch.triples.weights.sum(dim=(1, 2)), torch.ones(batches.steps))
    unrelated = judged(tmp_path, np.random.default_rng(1).random(len(arrays["labels"])))
    assert not checked(arrays, pairs=unrelated).config.labels_join_pairs


def test_a_judged_order_is_scored_on_the_labelled_images_too(arrays, tmp_path):
    model = relvae.train(QUICK | {"pairs": judged(tmp_path, arrays["labels"]), "context": ["Gr"]}, **arrays)
    assert min(model.metrics[f"test/relation_accuracy/Gr{part}"] for part in ("", "/labelled")) > 0.8


@pytest.mark.parametrize("share_labelled", [1, 0.2])
def test_validation_losses_are_of_one_set_of_images_whatever_the_config(arrays, share_labelled):
    known = np.random.default_rng(0).random(len(arrays["labels"])) < share_labelled
    given = arrays | {
        "labels": np.where(known, arrays["labels"], np.nan),
        "part": np.resize(["train", "val", "test"], len(known)),
    }
    config = RunConfig.parse(
        {"dataset": "dataset.npz", "split": "part", "held_out": [], "evaluations": [], "compile": "eager"}
    )
    dataset = load_dataset(config, given)
    joints = Run(config, dataset, CPU).joints

    def losses(**fields):
        return scoring.score(EvaluationContext(config.replace(fields), dataset, joints, ["val"])).scores[0]

    assert losses(batch_size=8) == losses(batch_size=256) == losses()
    assert losses(context=[])["val/reconstruction"] == losses()["val/reconstruction"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({}, None), ({"learning_rate": 10, "beta": 4, "lambda": 1000}, "blew up"), ({"beta": 300}, "collapsed")],
    ids=str,
)
def test_a_dead_model_is_told_from_a_sound_one_at_its_first_rung(digits, fields, reason):
    run = Run(RunConfig.parse(QUICK | {"steps": 600, "context": ["Eq"]} | fields), digits, CPU)
    run.train(150)
    said = unfitness(run.evaluate([]))
    assert reason in said if reason else said is None


def test_one_code_for_all_images_is_collapsed_however_far_from_the_prior(digits):
    run = Run(RunConfig.parse(QUICK | {"compile": "eager"}), digits, CPU)
    run.joints[0].vae.encoder[-1].weight.data.zero_()
    run.joints[0].vae.encoder[-1].bias.data.fill_(2)
    metrics = run.evaluate([])
    assert metrics["val/kl"] > 10
    assert "collapsed" in unfitness(metrics)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("leaves/labels.csv", "leaves"),
        ("My scans (2).xlsx", "My-scans-2"),
        ("birds/images/", "birds"),
        ("photos/", "photos"),
    ],
)
def test_data_in_place_of_a_config_or_a_spec_gets_the_presets_for_photographs(tmp_path, monkeypatch, path, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).mkdir() if path.endswith("/") else (tmp_path / path).touch()
    config, spec = (read_request(path.rstrip("/"), (), is_config) for is_config in (True, False))
    assert (config.path.stem, spec.path.stem, spec.data["name"]) == ("photos", "photos-search", name)
    assert config.data["dataset"] == spec.data["base"]["dataset"] == path.rstrip("/")


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_an_images_code_does_not_depend_on_its_batch(arrays):
    images = arrays["images"] / np.float32(127.5) - 1
    model = relvae.train({"steps": 20, "compile": "eager", "evaluations": [], "context": []}, images=images)
    bright = np.abs(images[:1])  # All in 0 to 1, like an image on the usual scale.
    torch.testing.assert_close(model.encode(bright), model.encode(np.concatenate([bright, images[1:2]]))[:1])
    torch.testing.assert_close(model.encode_unit(arrays["images"][:5] / 255), model.encode(images[:5]))
    with pytest.raises(relvae.InputError, match="floats in -1 to 1"):
        model.encode(images * 255)


@pytest.mark.parametrize(("content", "is_config"), [('{"steps": 5, "x": []}', True), ('[{"file": "a"}]', False)])
def test_a_json_file_is_a_config_unless_it_is_a_list(tmp_path, content, is_config):
    (tmp_path / "run.json").write_text(content)
    assert ("steps" in read_request(tmp_path / "run.json", (), True).data) == is_config
