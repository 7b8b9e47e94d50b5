"""The joint model as a task for a learner, and its losses."""

import math
from collections.abc import Sequence
from operator import itemgetter

import torch
from torch import Tensor, nn

from relvae.config import ModelConfig, RunConfig, TrainingConfig
from relvae.config.transfer import ENCODER
from relvae.data.datasets import Dataset
from relvae.data.inputs import Shape
from relvae.engine.learner import Task
from relvae.engine.randomness import seeded
from relvae.engine.trees import map_tensors
from relvae.metrics import Metrics
from relvae.models.joint import Coefficients, JointModel
from relvae.models.source import SourceModel, frozen_module
from relvae.prediction.layers import early_weight
from relvae.prediction.scaling import column_weights
from relvae.sampling.batch import Batch, joined
from relvae.sampling.batches import Batches

JOINED_VALUES = 2**17


class JointLoss(nn.Module):
    """The joint loss from image indices, so that fetching a batch is part of the traced step."""

    def __init__(self, model: JointModel, shape: Shape) -> None:
        super().__init__()
        self.model = model
        self.shape = shape

    def forward(self, weights: Coefficients, stored: Tensor, batch: Batch) -> Tensor:
        return self.terms(weights, stored, batch)["loss"]

    def terms(self, weights: Coefficients, stored: Tensor, batch: Batch) -> dict[str, Tensor]:
        if batch.corners is None:
            rows = stored[batch.indices] if stored.is_cuda else stored.index_select(0, batch.indices)
        else:
            windows = stored.unfold(2, self.shape[1], 1).unfold(3, self.shape[2], 1)
            rows = windows[batch.indices, :, batch.corners[0], batch.corners[1]]
        return self.model.terms(self.model.kind.as_floats(rows), batch, weights)


def coefficients(config: RunConfig, device: torch.device) -> Coefficients:
    return Coefficients(*(torch.tensor(value, device=device) for value in config.values(Coefficients._fields)))


def recipe(config: RunConfig, shape: Shape) -> tuple[object, ...]:
    """All that builds a config's modules. Runs that agree in it share a gradient graph."""
    fields = [field for field in ModelConfig.names() if field not in Coefficients._fields]
    return shape, config.frozen_parts, *config.values(fields)


def joint_task(batches: Batches, dataset: Dataset, sources: Sequence[SourceModel] = ()) -> Task:
    """The task of training the joint model on these batches. `sources` are those that their config names."""
    config = batches.config
    assert {source.part: source.name for source in sources} == config.source_names

    def build() -> JointLoss:
        model = JointModel(config, dataset.shape)
        if model.centring is not None and ENCODER not in config.source_names:
            weights = column_weights(dataset, early_weight(config, dataset))
            model.centring.fit(dataset.splits["train"].inputs, weights)
        for source in sources:
            source.load_into(model)
        for part in config.frozen_parts:
            frozen_module(model, part).requires_grad_(False)
        return JointLoss(model, dataset.shape)

    resident = [coefficients(config, batches.device), batches.stored]
    return Task(
        name="model",
        build=build,
        recipe=recipe(config, dataset.shape),
        seeds=config.seeds,
        resident=map_tensors(lambda tensor: tensor.expand(config.replicas, *tensor.shape), resident),
        draw=lambda seed, block: [batches.draw(seed, block)],
        rate=lambda name: _learning_rate(config, name),
        steps=config.steps,
    )


def _learning_rate(config: TrainingConfig, weight: str) -> float:
    return config.learning_rate if weight.startswith("model.vae.") else config.relation_learning_rate


def _in_few_passes(block: Batch, count: int, batches: Batches) -> list[Batch]:
    """A block's first steps, with small batches joined, since most of their time would go on Python."""
    config = batches.config
    values = batches.size * max(math.prod(batches.shape), config.triples_per_image * config.latent_size)
    most = 1 if block.views else max(1, JOINED_VALUES // values)  # A view meets every image of its batch.
    divisors = [number for number in range(1, count + 1) if count % number == 0]
    size = max(divisor for divisor in divisors if divisor <= most)
    if size == 1:
        return [map_tensors(itemgetter(step), block) for step in range(count)]
    spans = [slice(step, step + size) for step in range(0, count, size)]
    return [joined(map_tensors(itemgetter(span), block)) for span in spans]


@torch.no_grad()
def measure_losses(models: Sequence[JointModel], batches: Batches, count: int) -> list[Metrics]:
    """Each replica's loss terms, as their means over `count` fixed batches."""
    weights = coefficients(batches.config, batches.device)
    block = batches.fixed
    steps = _in_few_passes(block, min(count, batches.steps), batches)
    results = []
    for model in models:
        loss = JointLoss(model, batches.shape)
        with seeded("losses", device=batches.device):
            terms = [loss.terms(weights, batches.stored, batch) for batch in steps]
        means = {}
        for name in terms[0]:
            by_step = torch.stack([term[name] for term in terms])
            means[name] = by_step.mean().item()
        if block.triples is not None and not block.triples.weights[:count].any():
            del means["relation_loss"]  # These batches have no triple, and a loss of 0 would flatter.
        results.append(means)
    return results
