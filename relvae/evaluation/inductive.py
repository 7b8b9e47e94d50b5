"""Arithmetic Raven matrices, solved by a reasoner on frozen codes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relvae.data.puzzles import ImagesByLabel, draw_puzzles
from relvae.evaluation import Coded
from relvae.learner import Learner, across_replicas
from relvae.randomness import initialising, stream

BATCH_SIZE = 32
LEARNING_RATE = 5e-3
CHECKS = 4
PUZZLES = {"val": 4000, "test": 10_000}


class Example(NamedTuple):
    """A validation puzzle's 14 image indices, its answer, and the first replica's choice."""

    tiles: list[int]
    answer: int
    choice: int


class PuzzleLoss(nn.Module):
    def __init__(self, reasoner: nn.Module) -> None:
        super().__init__()
        self.reasoner = reasoner

    def logits(self, codes: Tensor, tiles: Tensor) -> Tensor:
        puzzle = codes[tiles]
        return self.reasoner(puzzle[:, :8], puzzle[:, 8:])

    def forward(self, codes: Tensor, tiles: Tensor, answers: Tensor) -> Tensor:
        return -self.logits(codes, tiles).log_softmax(dim=1).gather(1, answers[:, None]).mean()


def reasoner_learner(losses: Sequence[PuzzleLoss], train: Coded, seeds: Sequence[int], steps: int) -> Learner:
    images = ImagesByLabel(train.labels)

    def draw(seed: int, block: int) -> list[Tensor]:
        random = stream(seed, "puzzles", block, device=train.codes.device)
        return [part.unflatten(0, (100, BATCH_SIZE)) for part in draw_puzzles(100 * BATCH_SIZE, images, random)]

    return Learner(
        losses,
        [train.codes],
        lambda block: across_replicas([draw(seed, block) for seed in seeds]),
        lambda _: LEARNING_RATE,
        steps,
    )


def score_puzzles(
    build: Callable[[int], nn.Module], splits: Mapping[str, Coded], seeds: Sequence[int], steps: int
) -> tuple[list[dict[str, float]], Example]:
    """Each replica's accuracy on the splits other than train, at the step that is best on validation."""
    train = splits["train"].codes
    mean, deviation = train.mean(1, keepdim=True), train.std(1, keepdim=True)
    # Inactive units keep their small scale: stretching them would hand the reasoner pure noise.
    scale = deviation.maximum(0.1 * deviation.amax(2, keepdim=True)).clamp(min=1e-8)
    codes = {name: (split.codes - mean) / scale for name, split in splits.items()}
    puzzles = {
        name: draw_puzzles(PUZZLES[name], ImagesByLabel(split.labels.cpu()), stream(name, "puzzles"))
        for name, split in splits.items()
        if name != "train"
    }
    losses = []
    for seed in seeds:
        with initialising(seed, "reasoner"):
            losses.append(PuzzleLoss(build(train.shape[2])))
    learner = reasoner_learner(losses, Coded(codes["train"], splits["train"].labels), seeds, steps)

    @torch.no_grad()
    def choices(replica: int, name: str) -> Tensor:
        parts = puzzles[name][0].to(train.device).split(100 if train.is_cpu else 5000)
        return torch.cat([losses[replica].logits(codes[name][replica], part).argmax(1) for part in parts]).cpu()

    def accuracy(replica: int, name: str) -> float:
        return int((choices(replica, name) == puzzles[name][1]).sum()) / PUZZLES[name]

    best = [-1.0] * len(seeds)
    kept = [weight.clone() for weight in learner.weights]
    for check in range(1, CHECKS + 1):
        learner.train(steps * check // CHECKS)
        for replica in range(len(seeds)):
            if (score := accuracy(replica, "val")) > best[replica]:
                best[replica] = score
                for target, weight in zip(kept, learner.weights, strict=True):
                    target[replica] = weight[replica]
    for weight, source in zip(learner.weights, kept, strict=True):
        weight.copy_(source)
    scores = [
        {name: score if name == "val" else accuracy(replica, name) for name in puzzles}
        for replica, score in enumerate(best)
    ]
    tiles, answers = puzzles["val"]
    return scores, Example(tiles[0].tolist(), int(answers[0]), int(choices(0, "val")[0]))
