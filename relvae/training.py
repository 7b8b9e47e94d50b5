"""The joint model as a task for a learner, and its losses."""

import math
from collections.abc import Sequence
from operator import itemgetter

import torch
from torch import Tensor, nn

from relvae.config import ModelConfig, RunConfig, TrainingConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Shape
from relvae.engine.learner import Task
from relvae.engine.randomness import seeded
from relvae.engine.trees import map_tensors
from relvae.metrics import Metrics
from relvae.models.joint import Coefficients, JointModel
from relvae.sampling.batch import Batch, joined
from relvae.sampling.batches import Batches

JOINED_VALUES = 2**17


class JointLoss(nn.Module):
    """The joint loss from image indices, so that fetching a batch is part of the traced step."""

    def __init__(self, model: JointModel, shape: Shape) -> None:
        super().__init__()
        self.model, self.shape = model, shape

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
    return shape, *config.values(field for field in ModelConfig.names() if field not in Coefficients._fields)


def joint_task(batches: Batches, dataset: Dataset) -> Task:
    config = batches.config

    def build() -> JointLoss:
        model = JointModel(config, dataset.shape)
        if model.centring is not None:
            model.centring.fit(dataset.splits["train"].inputs)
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
    size = max(divisor for divisor in range(1, min(most, count) + 1) if count % divisor == 0)
    if size == 1:
        return [map_tensors(itemgetter(step), block) for step in range(count)]
    return [joined(map_tensors(itemgetter(slice(step, step + size)), block)) for step in range(0, count, size)]


@torch.no_grad()
def measure_losses(models: Sequence[JointModel], batches: Batches, count: int) -> list[Metrics]:
    """Each replica's loss terms, as their means over `count` fixed batches."""
    weights, block = coefficients(batches.config, batches.device), batches.fixed
    steps = _in_few_passes(block, min(count, batches.steps), batches)
    results = []
    for model in models:
        loss = JointLoss(model, batches.shape)
        with seeded("losses", device=batches.device):
            terms = [loss.terms(weights, batches.stored, batch) for batch in steps]
        results.append({name: torch.stack([term[name] for term in terms]).mean().item() for name in terms[0]})
        if block.triples is not None and not block.triples.weights[:count].any():
            del results[-1]["relation_loss"]  # These batches have no triple, and a loss of 0 would flatter.
    return results
