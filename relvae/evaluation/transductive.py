"""Zero-shot isEqual on classes that Eq was never trained on."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from relvae.data.puzzles import ImagesByLabel
from relvae.evaluation import Coded
from relvae.learner import Learner, across_replicas
from relvae.models.joint import bernoulli_error
from relvae.randomness import initialising, stream

PAIRS = 20_000
BASELINE_PAIRS = 256


def draw_pairs(images: ImagesByLabel, classes: Sequence[int], count: int, random: torch.Generator) -> Tensor:
    """Indices (2, count) of two different images within `classes`: even pairs unequal, odd ones equal."""
    device, size = random.device, len(classes)
    first = torch.randint(size, (count,), generator=random, device=device)
    offset = torch.randint(1, size, (count,), generator=random, device=device)
    offset[1::2] = 0
    labels = torch.tensor(classes, device=device)
    left = images.draw(labels[first], random)
    return torch.stack([left, images.draw(labels[(first + offset) % size], random, avoid=left)])


@torch.no_grad()
def score_equality(
    equal: Callable[[Tensor, Tensor], Tensor], codes: Tensor, labels: Tensor, classes: Sequence[int]
) -> dict[str, float]:
    """F1, accuracy and AUROC of the logits `equal` on balanced pairs, the same pairs for every model."""
    pairs = draw_pairs(ImagesByLabel(labels.cpu()), classes, 2 * PAIRS, stream("pairs")).to(codes.device)
    logits = torch.cat([equal(*codes[part]) for part in pairs.split(4096, dim=1)]).cpu().numpy()
    if not np.isfinite(logits).all():
        return dict.fromkeys(("f1", "accuracy", "auroc"), float("nan"))
    truth, said = np.arange(len(logits)) % 2 == 1, logits > 0
    return {
        "f1": float(2 * (said & truth).sum() / (said.sum() + truth.sum())),
        "accuracy": float((said == truth).mean()),
        "auroc": float(roc_auc_score(truth, logits)),
    }


class _EqualityLoss(nn.Module):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, codes: Tensor, pairs: Tensor) -> Tensor:
        logits = self.decoder(codes[pairs[0]], codes[pairs[1]])[:, 0]
        return bernoulli_error(logits, torch.arange(len(logits), device=logits.device) % 2).mean()


def fit_equality(
    build: Callable[[], nn.Module],
    train: Coded,
    seen: Sequence[int],
    seeds: Sequence[int],
    steps: int,
    rate: float,
) -> list[nn.Module]:
    """The baseline: an Eq decoder for each replica, fitted on its frozen codes of the `seen` classes."""
    decoders = []
    for seed in seeds:
        with initialising(seed, "baseline"):
            decoders.append(build())
    images = ImagesByLabel(train.labels)

    def draw(seed: int, block: int) -> list[Tensor]:
        random = stream(seed, "baseline", block, device=train.codes.device)
        return [draw_pairs(images, seen, 100 * BASELINE_PAIRS, random).view(2, 100, -1).transpose(0, 1)]

    Learner(
        [_EqualityLoss(decoder) for decoder in decoders],
        [train.codes],
        lambda block: across_replicas([draw(seed, block) for seed in seeds]),
        lambda _: rate,
        steps,
    ).train(steps)
    return decoders
