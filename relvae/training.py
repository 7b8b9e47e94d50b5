"""The joint model as a task for a learner, and its losses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.engine.learner import Task
from relvae.engine.randomness import seeded
from relvae.metrics import Metrics
from relvae.models.joint import JointModel, recipe
from relvae.models.vae import Shape
from relvae.sampling.batches import Batches


class JointLoss(nn.Module):
    """The joint loss from image indices, so that fetching a batch is part of the traced step."""

    def __init__(self, model: JointModel, shape: Shape) -> None:
        super().__init__()
        self.model, self.shape = model, shape

    def terms(
        self,
        beta: Tensor,
        lambda_: Tensor,
        mask_sparsity: Tensor,
        images: Tensor,
        indices: Tensor,
        corners: Tensor,
        *rest: Tensor,
    ) -> dict[str, Tensor]:
        if images.shape[1:] == self.shape:
            pixels = images[indices] if images.is_cuda else images.index_select(0, indices)
        else:
            pixels = images.unfold(2, self.shape[1], 1).unfold(3, self.shape[2], 1)[indices, :, corners[0], corners[1]]
        return self.model.terms(beta, lambda_, mask_sparsity, pixels.float() * (1 / 255), *rest)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.terms(*inputs)["loss"]


def coefficients(config: RunConfig, device: torch.device | str) -> list[Tensor]:
    return [torch.tensor(value, device=device) for value in (config.beta, config.lambda_, config.mask_sparsity)]


def joint_task(batches: Batches) -> Task:
    config, shape = batches.config, batches.shape
    resident = [*coefficients(config, batches.device), batches.images]
    return Task(
        name="model",
        build=lambda: JointLoss(JointModel(config, shape), shape),
        recipe=recipe(config, shape),
        seeds=config.seeds,
        resident=[tensor.expand(config.replicas, *tensor.shape) for tensor in resident],
        draw=batches.draw,
        rate=lambda name: config.learning_rate if name.startswith("model.vae.") else config.relation_learning_rate,
        steps=config.steps,
    )


@torch.no_grad()
def measure_losses(models: Sequence[JointModel], batches: Batches, count: int) -> list[Metrics]:
    """Each replica's loss terms, as their means over `count` fixed batches."""
    resident = [*coefficients(batches.config, batches.device), batches.images]
    results = []
    for model in models:
        loss = JointLoss(model, batches.shape)
        with seeded("losses", device=batches.device):
            terms = [loss.terms(*resident, *batch) for batch in zip(*(t[:count] for t in batches.fixed), strict=True)]
        results.append({name: torch.stack([term[name] for term in terms]).mean().item() for name in terms[0]})
        if batches.lessons and not batches.fixed[-1][:count].any():
            del results[-1]["relation_loss"]  # These batches have no triple, and a loss of 0 would flatter.
    return results
