"""The paper's baseline: an Eq decoder fitted afterwards, on a frozen encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import bernoulli_error
from relvae.engine.learner import Task
from relvae.engine.modes import side_learner
from relvae.engine.randomness import send, stream
from relvae.errors import InputError
from relvae.models.joint import build_decoder
from relvae.parsing.documents import FieldError
from relvae.sampling.by_label import ImagesByLabel, draw_pairs
from relvae.training import recipe

PAIRS_A_STEP = 256
BLOCK_STEPS = 100


class _EqualityLoss(nn.Module):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, codes: Tensor, pairs: Tensor) -> Tensor:
        logits = self.decoder(codes[pairs[0]], codes[pairs[1]])[:, 0]
        is_equal = torch.arange(len(logits), device=logits.device) % 2  # The odd pairs are the equal ones.
        return bernoulli_error(logits, is_equal).mean()


def check_held_out(config: RunConfig, dataset: Dataset) -> None:
    withheld = set()
    for field in ("held_out", "selection_held_out"):
        try:
            withheld.update(dataset.labels_of(getattr(config, field)))
        except InputError as error:
            raise FieldError((field,), f"{error}. Set {field} to classes of this dataset.") from error
    if withheld and dataset.judged("Eq"):
        raise FieldError(("held_out",), "the pairs teach Eq, and no class can be withheld from those. Set it to [].")
    classes = len(dataset.classes)
    if withheld and classes - len(withheld) < 2:
        raise FieldError(("held_out",), f"of {classes} classes, Eq needs two to learn from. Hold out fewer.")


def seen_labels(config: RunConfig, dataset: Dataset) -> list[int]:
    return sorted(set(range(len(dataset.classes))).difference(dataset.withheld(config)))


def unseen_labels(config: RunConfig, dataset: Dataset, split: str) -> list[int]:
    """The held-out labels on which a split is scored."""
    strict = split == "val" and config.selection_held_out
    return dataset.labels_of(config.selection_held_out if strict else config.held_out)


def with_pairs(labels: Sequence[int], dataset: Dataset, split: str) -> list[int]:
    """Those of the labels that two or more of the split's images have."""
    sizes = dataset.splits[split].class_sizes(len(dataset.classes))
    return [label for label in labels if sizes[label] > 1]


def baseline_task(config: RunConfig, dataset: Dataset, codes: Tensor, labels: Tensor) -> Task:
    images = ImagesByLabel(labels)
    seen = with_pairs(seen_labels(config, dataset), dataset, "train")

    def draw(seed: int, block: int) -> list[Tensor]:
        pairs = draw_pairs(images, seen, BLOCK_STEPS * PAIRS_A_STEP, stream(seed, "baseline", block))
        return [send(pairs, codes.device).view(2, BLOCK_STEPS, -1).transpose(0, 1)]

    return Task(
        name="baseline",
        build=lambda: _EqualityLoss(build_decoder(config, 1)),
        recipe=recipe(config, dataset.shape),
        seeds=config.seeds,
        resident=[codes],
        draw=draw,
        rate=lambda _: config.relation_learning_rate,
        steps=config.baseline_steps,
    )


def fit_baselines(config: RunConfig, dataset: Dataset, codes: Tensor, labels: Tensor) -> Sequence[nn.Module]:
    """An Eq decoder for each replica, fitted on its training codes of the classes that are not held out."""
    learner = side_learner(baseline_task(config, dataset, codes, labels), config.compile)
    learner.train(config.baseline_steps)
    return [loss.decoder for loss in learner.modules]
