import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relvae.config import RunConfig
from relvae.data.inputs import Features
from relvae.models.joint import Coefficients, JointModel
from relvae.relations import PREDICATES, Relation
from relvae.sampling.batch import Batch, Triples
from relvae.sampling.batches import Batches
from relvae.sampling.triples import allowed_pairs, draw_triples

CPU = torch.device("cpu")


class FixedVAE(torch.nn.Module):
    def encode(self, images):
        return torch.tensor([[1.0, 0], [0, 2]]), torch.tensor([[0, 0], [math.log(4), 0]])

    def decode(self, codes):
        return codes.view(2, 1, 1, 2)


def test_the_loss_of_a_batch_worked_out_by_hand():
    model = JointModel(RunConfig(latent_size=2, context=["Gr"], decoder="dc-shared"), (1, 1, 2)).requires_grad_(False)
    model.vae = FixedVAE()
    model.relations.mask[:] = 0
    model.relations.form[0, 1] = 50
    images = torch.tensor([[1.0, 0], [0, 1]]).view(2, 1, 1, 2)
    noise = torch.tensor([[0.0, 0], [1, 0]])
    # The codes, and so the pixels' logits, are (1, 0) and (2, 2). Gr's logit is the mean of their difference.
    reconstruction = (0.313262 + 0.693147 + 2.126928 + 0.126928) / 2
    kl = (0.5 + (4 - 1 - math.log(4)) / 2 + 2) / 2
    relation = 0.201413  # The false triple has the logit −1.5, and the true one 1.5.
    triples = Triples(torch.tensor([[0, 1], [1, 0]]), torch.tensor([[0.0], [1]]), torch.full((2, 1), 0.5))
    terms = model.terms(images, Batch(torch.arange(2), noise, triples), Coefficients(*torch.tensor([3.0, 10, 0.5, 0])))
    loss = reconstruction + 3 * kl + 10 * (relation + 0.5 * math.log(2))
    expected = {"reconstruction": reconstruction, "kl": kl, "relation_loss": relation, "loss": loss}
    assert {name: value.item() for name, value in terms.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("architecture", ["mlp", "conv", "conv-mlp", "linear"])
@given(st.sampled_from([1, 3]), st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 2, 7]))
def test_every_architecture_takes_any_image_shape(architecture, channels, height, width, levels):
    config = RunConfig(architecture=architecture, latent_size=3, latent_levels=levels)
    vae = JointModel(config, (channels, height, width)).vae
    images = torch.rand(2, channels, height, width)
    assert vae.decode(vae.encode(images)[0]).shape == images.shape


def test_a_units_mean_averages_its_own_levels():
    vae = JointModel(RunConfig(latent_size=2, latent_levels=3), (1, 2, 2)).vae.requires_grad_(False)
    head = vae.encoder[-1]
    head.levels[:] = torch.tensor([[-1.0, 0, 4], [10, 20, 30]])
    head.scores.weight[:] = 0
    head.scores.bias[:] = torch.tensor([1.0, 2, 1, 0, 0, 1]).log()
    assert vae.encode(torch.rand(1, 1, 2, 2))[0][0].tolist() == pytest.approx([0.75, 30])


@pytest.mark.parametrize(
    ("architecture", "encoder", "decoder"),
    [
        ("mlp", [1, 3, 5], [0, 2, 4]),
        ("conv", [0, 2, 4, 7, 9], [0, 2, 5, 7, 9]),
        ("conv-mlp", [0, 2, 4, 7, 9], [0, 2, 4]),
    ],
)
def test_weights_keep_the_names_that_stored_runs_have(architecture, encoder, decoder):
    vae = JointModel(RunConfig(architecture=architecture), (1, 28, 28)).vae
    layers = [f"encoder.{index}" for index in encoder] + [f"decoder.{index}" for index in decoder]
    assert list(vae.state_dict()) == [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]


@given(
    st.lists(st.integers(0, 9), min_size=2, max_size=20),
    st.lists(st.sampled_from(list(PREDICATES)), min_size=1, unique=True),
    st.sets(st.integers(0, 9), max_size=5),
)
def test_triples_are_true_to_the_labels_in_any_batch(labels, context, withheld):
    allowed = allowed_pairs(list(map(Relation, context)), 10, withheld)
    pairs, truths, weights = draw_triples(torch.tensor([labels]), allowed, 40, torch.Generator().manual_seed(0))
    assert pairs.min() >= 0
    assert pairs.max() < len(labels)
    for triple, relation in weights[0].nonzero().tolist():
        i, j = pairs[0, :, triple].tolist()
        assert i != j
        assert PREDICATES[context[relation]](labels[i], labels[j]) == truths[0, triple].item()
        assert context[relation] != "Eq" or not {labels[i], labels[j]} & withheld
    assert {round(weights[0, truth::2].sum().item(), 4) for truth in (0, 1)} <= {0, 0.5}


def test_training_withholds_both_digit_sets_from_eq_alone(digits):
    batches = Batches(RunConfig(held_out=[2, 5, 7], selection_held_out=[0, 9]), digits, "train", CPU)
    indices, _, (pairs, _, weights), *_ = batches.draw(seed=0, block=0)
    labels = (
        torch.tensor(digits.splits["train"].labels)[indices].gather(1, pairs.flatten(1)).view_as(pairs).transpose(0, 1)
    )
    met = [set(labels[:, weights[..., relation] > 0].flatten().tolist()) for relation in range(3)]
    assert met == [{1, 3, 4, 6, 8}, set(range(10)), set(range(10))]
    assert weights.shape[1] == 2 * 64
    assert weights.sum(dim=1).mean(dim=0).tolist() == pytest.approx([1 / 3] * 3, abs=0.02)


def test_an_epoch_shows_no_image_twice(digits):
    batches = Batches(RunConfig(), digits, "train", CPU)
    steps = torch.cat([batches.in_turn(0, block, 64) for block in range(2)])
    per_epoch = len(batches.stored) // 64
    for epoch in steps.split(per_epoch):
        assert len(epoch.unique()) == epoch.numel()


def test_features_are_reconstructed_by_their_squared_error_whatever_their_units():
    features = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
    losses = []
    for values in (features, 1000 + 50 * features):
        torch.manual_seed(0)
        model = JointModel(RunConfig(architecture="linear", context=[]), (6,)).requires_grad_(False)
        inputs = Features(values)
        model.centring.fit(inputs)
        model.vae.decoder[0].weight[:] = model.vae.decoder[0].bias[:] = 0
        batch = Batch(torch.arange(50), torch.zeros(50, 10))
        losses.append(model.terms(inputs.take(batch.indices), batch, Coefficients(*torch.ones(4))))
        torch.testing.assert_close(model.reconstruct(torch.zeros(1, 10))[0], torch.tensor(values.mean(axis=0)))
    assert [terms["reconstruction"].item() for terms in losses] == pytest.approx([3, 3], rel=1e-4)
    assert losses[0]["kl"].item() == pytest.approx(losses[1]["kl"].item(), rel=1e-4)
