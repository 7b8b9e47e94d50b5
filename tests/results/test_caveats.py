"""What the standings say beside their scores, with the workers' reports made up."""

import random
import statistics

import numpy as np
import pytest
import torch

from relvae.config import RunConfig
from relvae.evaluation.transductive import ask_equality
from sweeps.record.messages import State
from sweeps.record.trial import Role
from sweeps.results import caveats, edges
from sweeps.results.intervals import share_margin
from sweeps.results.standings import standings
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.store import open_store
from tests.harness import relvae
from tests.search.test_dispatch import dispatcher, play
from tests.search.test_planner import F1, end


def test_the_interval_covers_the_truth_with_replicas_too(tmp_path):
    confirm = {"replicas": 4}
    driver = dispatcher(tmp_path, cells={}, search={}, confirm_seeds=5, confirm=confirm)
    driver.planner.confirming = lambda config: config.replace(confirm)
    play(driver)
    best = standings(driver.record).champion
    covered = []
    seeds = [RunConfig.parse(run.config).seeds for run in best.confirmations]
    for world in map(random.Random, range(2000)):
        luck = {seed: world.gauss() for own in seeds for seed in own}
        for run, own in zip(best.confirmations, seeds, strict=True):
            run.metrics[F1] = statistics.fmean(luck[seed] for seed in own)
        covered.append(abs(best.confirmed(F1).mean) <= best.confirmed(F1).margin)
    assert 0.935 < statistics.fmean(covered) < 0.965


@pytest.mark.parametrize("images", [30, 120])
def test_the_samples_error_is_about_what_fresh_images_show(images):
    """Three classes in a plane, and a fixed rule for which codes are equal."""
    draw = np.random.default_rng(0)
    labels = torch.arange(images) % 3
    scores = []
    for _ in range(60):
        codes = 3 * torch.eye(3)[labels] + 0.7 * torch.from_numpy(draw.normal(size=(images, 3)))
        scores.append(ask_equality(lambda a, b: 3 - (a - b).norm(dim=1), codes, labels, [0, 1, 2]).scores()["f1"])
    assert 0.4 < 1.96 * statistics.stdev(scores) / share_margin(statistics.fmean(scores), images) < 1.2


def test_a_cell_that_lost_seeds_says_so_and_ranks_after_a_sound_one(tmp_path):
    folder = tmp_path / "demo"
    driver = dispatcher(folder, search={}, confirm_seeds=5)
    while driver.next_job("slot"):
        trial = driver.live["slot"]
        if trial.cell == "dc" and trial.role is Role.CONFIRMATION and trial.number < 2:
            end(driver, State.DIVERGED)
        else:
            end(driver, State.FINISHED, **{F1: 0.9 if trial.cell == "dc" else 0.8})
    ranking = standings(driver.record)
    assert [result.cell.name for result in ranking.results] == ["ntn", "dc"]
    assert not ranking.tied
    driver.record.manifest.write(folder)
    assert "dc was confirmed on 3 of 5 seeds" in relvae("best", "demo", "--root", tmp_path).out
    (folder / "sweep-id").write_text("x")
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    with pytest.raises(Exception, match="weights of ntn's winner are missing"):  # Nothing was trained.
        Mirror(driver.record, uri).catch_up(ended=True)
    client = open_store(uri)
    cells = client.search_runs([client.get_experiment_by_name("demo").experiment_id], "tags.kind = 'cell'")
    assert sorted(run.data.tags["confirmed_on"] for run in cells) == ["3 of 5 seeds", "5 of 5 seeds"]


def test_cells_are_ranked_and_tied_within_their_group(tmp_path):
    cells = {"decoder": ["dc", "ntn"], "held_out": [[2, 5, 7], [0, 1]]}
    scores = {"dc/held_out=2+5+7": 0.7, "ntn/held_out=2+5+7": 0.8, "dc/held_out=0+1": 0.95, "ntn/held_out=0+1": 0.95}
    driver = dispatcher(tmp_path, cells=cells, search={}, confirm_seeds=2)
    play(driver, lambda trial: scores[trial.cell])
    ranking = standings(driver.record)
    assert [result.cell.name for result in ranking.leaders] == ["ntn/held_out=2+5+7", "dc/held_out=0+1"]
    assert [result.cell.name for result in ranking.tied] == ["ntn/held_out=0+1"]
    assert "the best of the first group, with held_out=2+5+7" in caveats.how_chosen(ranking)


def test_label_budgets_are_ranked_together(tmp_path):
    assert len(standings(dispatcher(tmp_path, cells={"label_budget": [50, 200]}).record).groups) == 1


@pytest.mark.parametrize(
    ("field", "bounds", "value", "change"),
    [
        ("beta", {"low": 1, "high": 4, "log": True}, 4, "search.beta.high=8.0"),
        ("beta", {"low": 1, "high": 4}, 1, "search.beta.low=0.5"),
        ("latent_size", {"low": 8, "high": 16, "step": 4}, 16, "search.latent_size.high=20"),
        ("latent_size", [4, 10, 16], 16, "search.latent_size.choices=[4, 10, 16, 22]"),
        ("triples_per_image", {"low": 2, "high": 8}, 8, "search.triples_per_image.high=10"),
        ("beta", {"low": 0, "high": 4}, 0, None),
        ("learning_rate", {"low": 0.0005, "high": 0.005, "log": True}, 0.0044, "search.learning_rate.high=0.0158"),
    ],
)
def test_a_winner_at_an_edge_comes_with_a_valid_wider_range(tmp_path, field, bounds, value, change):
    driver = dispatcher(tmp_path, cells={}, search={field: bounds}, start_from=[{field: value}], trials=1)
    play(driver)
    changes = edges.widening(list(edges.edges(standings(driver.record).champion)))
    assert [f"{key}={value}" for key, value in changes.items()] == ([change] if change else [])
