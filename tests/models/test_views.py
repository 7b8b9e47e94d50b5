import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relvae
from relvae.config import RunConfig
from relvae.models.views import view_loss
from relvae.sampling.batches import Batches
from relvae.sampling.warps import draw_warps, warp

CPU = torch.device("cpu")
STILL = {"view_weight": 1, "view_rotation": 0, "view_stretch": 0, "view_shift": 0}


def warped(images, seed=0, **fields):
    config = RunConfig.parse(STILL | fields)
    count, _, height, width = images.shape
    return warp(images, draw_warps(config, 1, count, width / height, torch.Generator().manual_seed(seed))[0])


@given(st.sampled_from([1, 3]), st.integers(1, 20), st.integers(1, 20))
def test_a_warp_of_no_size_changes_nothing(channels, height, width):
    images = torch.rand(2, channels, height, width)
    torch.testing.assert_close(warped(images), images, atol=1e-5, rtol=0)


@given(st.integers(21, 40), st.integers(21, 40), st.integers(0, 99))
def test_a_turn_keeps_a_circle_round_in_an_image_of_any_shape(height, width, seed):
    down, right = torch.meshgrid(*(torch.arange(side) - (side - 1) / 2 for side in (height, width)), indexing="ij")
    blob = torch.exp(-(down**2 + right**2) / 18)[None, None]
    torch.testing.assert_close(warped(blob, seed, view_rotation=180), blob, atol=0.04, rtol=0)


def test_a_shift_goes_up_to_its_share_of_the_side():
    ramp = torch.arange(40.0).expand(500, 1, 40, 40)
    moved = warped(ramp, view_shift=0.1)[:, 0, 20, 20] - 20
    assert 3.9 < moved.abs().max() <= 4
    assert abs(moved.mean()) < 0.3


def test_the_loss_of_views_worked_out_by_hand():
    def equal(a, b):
        return 4 - (a - b).abs()[:, 0]

    # Of the unlabelled images, 3 borrows the label of 2. 4 is like two classes, and 5 and 6 like no other.
    plain = torch.tensor([[0.0], [2], [9], [9.5], [0.5], [20], [20]])
    labels = torch.tensor([0, 1, 1, -1, -1, -1, -1])
    true = [*itertools.permutations((1, 2, 3), 2), *((i, i) for i in range(7))]
    false = [pair for other in (1, 2, 3) for pair in ((0, other), (other, 0))]

    def error(pairs, sign):
        return np.mean([math.log1p(math.exp(sign * (4 - abs(plain[a, 0] + 1 - plain[b, 0])))) for a, b in pairs])

    assert view_loss(equal, plain + 1, plain, labels).item() == pytest.approx((error(true, -1) + error(false, 1)) / 2)


def test_views_see_no_label_beyond_the_budget_or_of_a_held_out_class(digits):
    dataset = digits.with_label_budget(50)
    indices, _, _, (_, labels), *_ = Batches(RunConfig(view_weight=1), dataset, "train", CPU).draw(0, 0)
    shown = (labels >= 0).numpy()
    truth = dataset.splits["train"].labels[indices]
    assert set(truth[shown]) == {0, 1, 3, 4, 6, 8, 9}
    assert (labels.numpy()[shown] == truth[shown]).all()
    assert len(set(indices[shown].tolist())) == 35


def test_views_make_something_of_unlabelled_images():
    fields = {"label_budget": 30, "context": ["Eq"], "held_out": [], "evaluations": ["latents"], "steps": 600}
    fields |= {"lambda": 300, "learning_rate": 3e-3, "initial_log_variance": -6, "compile": "never"}
    plain, viewed = (relvae.train(fields | {"view_weight": weight, "view_shift": 0.05}) for weight in (0, 1))
    assert viewed.metrics["val/probe_accuracy"] > plain.metrics["val/probe_accuracy"] + 0.03


@pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
def test_a_run_with_views_has_no_zero_shot_score():
    fields = {"view_weight": 1, "steps": 1, "rows_steps": 4, "compile": "eager"}
    assert relvae.train(fields).config.held_out == ()
    metrics = relvae.train(fields | {"held_out": [2, 5]}).metrics
    assert "val/seen_f1" in metrics
    assert not [name for name in metrics if "zero_shot" in name]
