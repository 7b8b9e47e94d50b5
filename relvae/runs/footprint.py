"""How much memory a run needs beside its data, worked out before any of it is taken."""

import math
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from relvae import extensions, memory
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.learner import training
from relvae.engine.randomness import seeded
from relvae.models.joint import JointModel
from relvae.parsing.documents import FieldError
from relvae.sampling.triples import block_steps

WEIGHT_COPIES = 8  # The weight, its gradient and Adam's two moments, and about as much again to write a checkpoint.
ACTIVATION_COPIES = 2  # Each that is kept for the backward pass, and its gradient.
BYTES_A_DRAWN_PAIR = 12  # Drawing a triple looks at every image of its batch.
BYTES_A_PIXEL = 16  # Four floats: the image, its logit, the error and the gradient.
ROWS = 2


def check_fits(config: RunConfig, dataset: Dataset, available: float, where: str) -> None:
    """Refuse a run that needs more than is `available`. `where` ends the sentence "... GB is", as in "free"."""
    weights, batch = _needs(config, dataset, available)
    if weights + batch > available:
        if batch > weights:
            field = "batch_size"
            fix = "Lower batch_size or triples_per_image"
        else:
            field = "architecture"
            fix = "Use a smaller network or image_size"
        if config.replicas > 1:
            field = "replicas"
            fix += ", or fewer replicas"
        raise FieldError(
            (field,),
            f"the model needs about {memory.in_words(weights)} of memory and a batch {memory.in_words(batch)}, "
            f"and {memory.in_words(available)} is {where}. {fix}.",
        )


def stored_bytes(config: RunConfig, dataset: Dataset) -> int:
    """The size of the training inputs on a run's device, with their padding for shifts. Each fold has its own."""
    values = dataset.splits["train"].inputs.values
    growth = [(side + 2 * config.shift) / side for side in values.shape[2:]]
    return (1 + len(dataset.all_folds)) * round(values.nbytes * math.prod(growth))


def gpu_bytes(config: RunConfig, dataset: Dataset) -> int:
    """What one run holds on its card."""
    return sum(_needs(config, dataset, math.inf)) + stored_bytes(config, dataset)


def _needs(config: RunConfig, dataset: Dataset, available: float) -> tuple[int, int]:
    """Bytes for the weights and for a batch, over all replicas. The weights are counted before any is made."""
    is_own = any(map(extensions.is_import_path, (config.architecture, config.decoder)))
    with seeded("footprint"):
        with nullcontext() if is_own else torch.device("meta"):
            model = JointModel(config, dataset.shape)
        models = config.replicas * (1 + len(dataset.all_folds))
        weights = models * WEIGHT_COPIES * sum(weight.nbytes for weight in model.parameters())
        if weights > available:
            return weights, 0
        model = model if is_own else JointModel(config, dataset.shape)
        size = min(config.batch_size, len(dataset.splits["train"].labels))

        def codes(rows: int) -> Tensor:
            return torch.rand(rows, config.latent_size, requires_grad=True)

        def through_the_vae(rows: int) -> object:
            return model.posterior(torch.rand(rows, *dataset.shape)), model.vae.decode(codes(rows))

        batch = size * (_bytes_per_row(model, through_the_vae) + BYTES_A_PIXEL * math.prod(dataset.shape))
        triples = 0
        relations = model.relations
        if relations:
            triples = size * config.triples_per_image
            pairs = triples
            if config.has_views:  # Twice the images at most, and each view meets every image.
                batch = 2 * batch
                pairs = triples + size * size
            batch += pairs * _bytes_per_row(model, lambda rows: relations(codes(rows), codes(rows)))
    drawing = block_steps(size) * triples * size * BYTES_A_DRAWN_PAIR
    return weights, config.replicas * batch + drawing


def _bytes_per_row(model: nn.Module, forward: Callable[[int], object]) -> int:
    """The bytes that one more row adds to what a forward pass keeps."""

    def kept(rows: int) -> int:
        tensors: dict[int, Tensor] = {}

        def note(tensor: Tensor) -> Tensor:
            tensors[tensor.untyped_storage().data_ptr()] = tensor
            return tensor

        with training(model), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            forward(rows)
        return sum(tensor.nbytes for tensor in tensors.values())

    return ACTIVATION_COPIES * max(0, kept(2 * ROWS) - kept(ROWS)) // ROWS
