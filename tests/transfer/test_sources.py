"""Runs and sweeps that start from a trained model."""

import json
import shutil

import pytest
import torch

import relvae
from relvae.errors import Notice
from relvae.runs import folders
from tests import harness
from tests.transfer.conftest import clusters, saved

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
QUICK = {"steps": 30, "compile": "never", "folds": 0}


def trained(out=None, **fields):
    features, labels = clusters(seed=1)
    return relvae.train(QUICK | fields, features=features, labels=labels, out=out, progress=False)


def are_equal(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize("mode", ["never", "eager"])
def test_frozen_relations_are_inherited_stay_fixed_and_are_all_scored(source, mode):
    model = trained(relations_from=source, freeze=["relations"], context=["Su"], compile=mode)
    assert (model.config.decoder, model.config.latent_size, model.config.ntn_slices) == ("ntn", 4, 2)
    assert are_equal(model.joint.relations, relvae.load(source).joint.relations)
    untaught = [model.metrics[f"test/relation_accuracy/{name}"] for name in ("Eq", "Gr", "Ls", "Pr")]
    assert model.metrics["test/relation_accuracy/untaught"] == pytest.approx(sum(untaught) / 4)


def test_the_context_teaches_its_own_decoders_alone(source):
    before = relvae.load(source).joint.relations.linear
    after = trained(relations_from=source, context=["Su"]).joint.relations.linear
    assert (before != after).flatten(1).any(dim=1).tolist() == [False, False, True, False, False]


def test_a_frozen_encoder_gives_its_sources_codes_and_an_unfrozen_one_moves_on(source):
    features, _ = clusters(seed=2)
    codes = relvae.load(source).encode(features)
    assert torch.equal(trained(encoder_from=source, freeze=["encoder"]).encode(features), codes)
    moved = trained(encoder_from=source, learning_rate=1e-5).encode(features)
    assert not torch.equal(moved, codes)
    assert torch.allclose(moved, codes, atol=0.05)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"latent_size": 5}, "can only work with 4"),
        ({"decoder": "dc"}, "can only work with ntn"),
        ({"freeze": ["encoder"]}, "Set encoder_from"),
        ({"context": ["Eq.site"]}, "none for Eq.site"),
        ({"relations_from": "nowhere"}, "not a run folder"),
    ],
)
def test_what_cannot_fit_is_refused(source, fields, message):
    with pytest.raises(relvae.InputError, match=message):
        trained(**{"relations_from": source} | fields)


def test_an_encoder_refuses_other_inputs_and_names_the_scored_images_that_it_has_seen(source):
    features, labels = clusters()
    config = QUICK | {"encoder_from": source}
    with pytest.raises(relvae.InputError, match="takes inputs of shape"):
        relvae.train(config, features=features[:, :5], labels=labels, progress=False)
    with pytest.warns(Notice, match="has learned from .* of the images that this run is scored on"):
        relvae.train(config, features=features, labels=labels, progress=False)


def test_a_run_repeats_after_its_source_is_gone_and_notices_a_damaged_copy(source, tmp_path):
    copy = shutil.copytree(source, tmp_path / "source")
    first = trained(tmp_path / "first", relations_from=copy, freeze=["relations"])
    shutil.rmtree(copy)
    assert are_equal(relvae.train(tmp_path / "first", progress=False), first)
    environment = folders.read_info(tmp_path / "first")["environment"]
    assert environment["relations_from.sha256"] == folders.read_info(source)["weights_sha256"]

    (kept,) = (tmp_path / "first" / folders.SOURCES).iterdir()
    kept.write_bytes(kept.read_bytes()[:-4] + bytes(4))
    with pytest.raises(relvae.InputError, match="is damaged"):
        relvae.train(tmp_path / "first", progress=False)


def test_a_sweep_compares_a_source_with_none_and_outlives_it(source, new_sweep, tmp_path):
    copy = shutil.copytree(source, tmp_path / "source")
    base = saved(tmp_path / "new.npz", *clusters(seed=1)) | QUICK
    base |= {"context": ["Su"], "freeze": ["relations"], "evaluations": ["relations"]}
    sweep = new_sweep(base=base, cells={"relations_from": [None, "source"]}, trials=1)
    sweep.run_without_ray()
    shutil.rmtree(copy)
    sweep.run_without_ray("--set", "trials=2")

    listed = sweep.listed()
    assert {trial["config"]["decoder"] for trial in listed} == {"distance", "ntn"}
    last = [trial for trial in listed if trial["config"]["relations_from"]][-1]
    sweep.reproduces(last["run_id"])

    reference = f"demo/{last['cell']}/{last['trial']}"
    child = new_sweep(name="child", base=base | {"relations_from": reference}, trials=1)
    child.run_without_ray()
    (run,) = child.runs("tags.kind = 'trial'")
    assert run.data.tags["env.relations_from.run_id"] == last["run_id"]
    assert f"#/runs/{last['run_id']}" in run.data.tags["mlflow.note.content"]

    scores = sweep.command("evaluate", "models:/child@champion", "--on", source / "dataset.npz", "--json").out
    assert json.loads(scores)["images/scored"] == 240
    child.command("delete", "child", "--yes")
    assert not child.folder.exists()


def test_a_source_does_not_decide_what_is_imported(source, tmp_path):
    copy = shutil.copytree(source, tmp_path / "source")
    config = copy / folders.CONFIG
    config.write_text(config.read_text().replace("decoder: ntn", "decoder: unnamed:Net"))
    outcome = harness.relvae("train", source, "--set", f"relations_from={copy}", "--out", tmp_path / "out", code=2)
    assert "imports only code that you name" in outcome.err
