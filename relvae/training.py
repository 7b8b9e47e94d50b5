"""A resumable trainer for the joint model."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.triples import allowed_pairs, block_steps, draw_triples
from relvae.learner import Learner, across_replicas
from relvae.models.joint import JointModel
from relvae.randomness import initialising, stream


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without a copy on the CPU, also of the read-only arrays in Ray's object store."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array).to(device)


def withheld_labels(config: RunConfig, dataset: Dataset) -> list[int]:
    if "held_out" in config.idle_fields():
        return []
    return dataset.labels_of(config.held_out + config.selection_held_out)


class Batches:
    """The batches of one split, with their noise and triples, as a function of the seed and the block."""

    def __init__(self, config: RunConfig, dataset: Dataset, split: str, device: torch.device) -> None:
        self.config, self.split, self.device = config, split, device
        self.shift = config.shift if split == "train" else 0
        self.images = on_device(dataset.splits[split].images, device)
        if self.shift:
            self.images = nn.functional.pad(self.images, [self.shift] * 4)
        self.labels = on_device(dataset.splits[split].labels, device)
        self.size = min(config.batch_size, len(self.labels))
        if config.context:
            withheld = withheld_labels(config, dataset)
            self.allowed = allowed_pairs(config.context, len(dataset.classes), withheld).to(device)

    def indices(self, seed: int, block: int) -> Tensor:
        """Each epoch is a new permutation without its last, short batch: no batch has an image twice."""
        per_epoch, steps = len(self.labels) // self.size, block_steps(self.size)
        first, offset = divmod(block * steps, per_epoch)
        epochs = []
        for epoch in range(first, first + (offset + steps - 1) // per_epoch + 1):
            random = stream(seed, self.split, "epoch", epoch, device=self.device)
            order = torch.randperm(len(self.labels), generator=random, device=self.device)
            epochs.append(order[: per_epoch * self.size].view(per_epoch, self.size))
        return torch.cat(epochs)[offset : offset + steps]

    def draw(self, seed: int, block: int) -> list[Tensor]:
        indices = self.indices(seed, block)
        random = stream(seed, self.split, "block", block, device=self.device)
        noise = torch.randn(*indices.shape, self.config.latent_size, generator=random, device=self.device)
        corners = torch.randint(2 * self.shift + 1, (len(indices), 2, self.size), generator=random, device=self.device)
        batch = [indices, corners, noise]
        if self.config.context:
            count = self.config.triples_per_image * self.size
            batch += draw_triples(self.labels[indices], self.allowed, count, random)
        return batch


class Objective(nn.Module):
    """The joint loss from image indices, so that fetching a batch is part of the traced step."""

    def __init__(self, model: JointModel, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.model, self.shape = model, shape

    def extra_repr(self) -> str:
        return f"shape={self.shape}"

    def terms(
        self, coefficients: Tensor, images: Tensor, indices: Tensor, corners: Tensor, *rest: Tensor
    ) -> dict[str, Tensor]:
        if images.shape[1:] == self.shape:
            pixels = images[indices] if images.is_cuda else images.index_select(0, indices)
        else:
            pixels = images.unfold(2, self.shape[1], 1).unfold(3, self.shape[2], 1)[indices, :, corners[0], corners[1]]
        return self.model.terms(coefficients, pixels.float() * (1 / 255), *rest)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.terms(*inputs)["loss"]


class Trainer:
    def __init__(self, config: RunConfig, dataset: Dataset, device: torch.device, compiled: bool = False) -> None:
        self.config, self.dataset, self.device = config, dataset, device
        self.models = []
        for seed in config.seeds:
            with initialising(seed, "model"):
                self.models.append(JointModel(config, dataset.shape))
        self._objectives = [Objective(model, dataset.shape) for model in self.models]
        self._coefficients = torch.tensor([config.beta, config.lambda_, config.mask_sparsity], device=device)
        self._batches = batches = Batches(config, dataset, "train", device)
        self.learner = Learner(
            self._objectives,
            [tensor.expand(config.replicas, *tensor.shape) for tensor in (self._coefficients, batches.images)],
            lambda block: across_replicas([batches.draw(seed, block) for seed in config.seeds]),
            lambda name: config.learning_rate if name.startswith("model.vae.") else config.relation_learning_rate,
            config.steps,
            compiled,
        )
        self._probes: dict[str, tuple[Tensor, list[Tensor]]] = {}

    @torch.no_grad()
    def losses(self, split: str, batches: int) -> list[dict[str, float]]:
        """Each replica's loss terms, on batches that are the same at every step and for every seed."""
        if split not in self._probes:
            source = self._batches if split == "train" else Batches(self.config, self.dataset, split, self.device)
            self._probes[split] = source.images, source.draw(-1, 0)
        images, block = self._probes[split]
        results = []
        for objective in self._objectives:
            terms = [
                objective.terms(self._coefficients, images, *batch)
                for batch in zip(*(tensor[:batches] for tensor in block), strict=True)
            ]
            results.append({name: torch.stack([term[name] for term in terms]).mean().item() for name in terms[0]})
        return results
