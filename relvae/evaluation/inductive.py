"""Arithmetic Raven matrices, solved by a reasoner on frozen codes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.learner import Mode, Task
from relvae.engine.modes import side_learner
from relvae.engine.randomness import send, stream
from relvae.evaluation.base import Coded, Evaluation, EvaluationContext, Findings
from relvae.evaluation.intervals import Cases, labelled_groups
from relvae.evaluation.puzzle_figure import draw_puzzle
from relvae.metrics import Metrics, rise_of
from relvae.models.reasoners import REASONERS
from relvae.parsing.documents import FieldError
from relvae.sampling.by_label import ImagesByLabel
from relvae.sampling.puzzles import CANDIDATES, draw_puzzles
from relvae.sampling.sources import missing_order

BATCH_SIZE = 32
BLOCK_STEPS = 100
LEARNING_RATE = 5e-3
CHECKS = 4
PUZZLES = {"val": 4000, "test": 10_000}
METRIC_OF = {"rows": "rpm_accuracy", "wren": "rpm_wren_accuracy"}


class Example(NamedTuple):
    """A validation puzzle's 14 image indices, its answer, and the first replica's choice."""

    tiles: list[int]
    answer: int
    choice: int


class Solved(NamedTuple):
    """How a reasoner did on each split. `rise` is what the second half of its training added on validation."""

    by_split: dict[str, Cases]
    rise: float


class PuzzleLoss(nn.Module):
    def __init__(self, reasoner: nn.Module) -> None:
        super().__init__()
        self.reasoner = reasoner

    def logits(self, codes: Tensor, tiles: Tensor) -> Tensor:
        puzzle = codes[tiles]
        return self.reasoner(puzzle[:, :8], puzzle[:, 8:])

    def forward(self, codes: Tensor, tiles: Tensor, answers: Tensor) -> Tensor:
        log_probabilities = self.logits(codes, tiles).log_softmax(dim=1)
        return -log_probabilities.gather(1, answers[:, None]).mean()


def reasoner_task(build: Callable[[int], nn.Module], train: Coded, seeds: Sequence[int], steps: int) -> Task:
    images = ImagesByLabel(train.labels)

    def draw(seed: int, block: int) -> list[Tensor]:
        random = stream(seed, "puzzles", block)
        puzzles = draw_puzzles(BLOCK_STEPS * BATCH_SIZE, images, random)
        return [send(part, train.codes.device).unflatten(0, (BLOCK_STEPS, BATCH_SIZE)) for part in puzzles]

    return Task(
        name="reasoner",
        build=lambda: PuzzleLoss(build(train.codes.shape[2])),
        recipe=build,
        seeds=seeds,
        resident=[train.codes],
        draw=draw,
        rate=lambda _: LEARNING_RATE,
        steps=steps,
    )


def score_puzzles(
    build: Callable[[int], nn.Module],
    splits: Mapping[str, Coded],
    seeds: Sequence[int],
    steps: int,
    mode: str = Mode.TRACED,
) -> tuple[list[Solved], Example]:
    """Each replica's accuracy on the splits other than train, at the step that is best on validation."""
    train = splits["train"].codes
    mean = train.mean(1, keepdim=True)
    deviation = train.std(1, keepdim=True)
    # Inactive units keep their small scale: stretching them would hand the reasoner pure noise.
    scale = deviation.maximum(0.1 * deviation.amax(2, keepdim=True)).clamp(min=1e-8)
    codes = {name: (split.codes - mean) / scale for name, split in splits.items()}
    puzzles = {
        name: draw_puzzles(PUZZLES[name], ImagesByLabel(split.labels), stream(name, "puzzles"))
        for name, split in splits.items()
        if name != "train"
    }
    task = reasoner_task(build, Coded(codes["train"], splits["train"].labels), seeds, steps)
    learner = side_learner(task, mode)
    losses = learner.modules

    @torch.no_grad()
    def choices(replica: int, name: str) -> Tensor:
        tiles, _ = puzzles[name]
        parts = tiles.to(train.device).split(100 if train.is_cpu else 5000)
        logits = [losses[replica].logits(codes[name][replica], part) for part in parts]
        return torch.cat(logits).argmax(1).cpu()

    def solved(replica: int, name: str) -> Cases:
        tiles, answers = puzzles[name]
        return Cases.of_share((choices(replica, name) == answers).numpy(), tiles.numpy().T)

    curves: list[list[float]] = [[] for _ in seeds]
    kept = {}
    on_val = {}
    for check in range(1, CHECKS + 1):
        learner.train(steps * check // CHECKS)
        for replica, (loss, curve) in enumerate(zip(losses, curves, strict=True)):
            cases = solved(replica, "val")
            if cases.score > max(curve, default=-1):
                on_val[replica] = cases
                kept[replica] = copy.deepcopy(loss.state_dict())
            curve.append(cases.score)
    for replica, loss in enumerate(losses):
        loss.load_state_dict(kept[replica])
    scores = []
    for replica, curve in enumerate(curves):
        by_split = {name: on_val[replica] if name == "val" else solved(replica, name) for name in puzzles}
        scores.append(Solved(by_split, rise=max(curve) - max(curve[: CHECKS // 2])))
    tiles, answers = puzzles["val"]
    return scores, Example(tiles[0].tolist(), int(answers[0]), int(choices(0, "val")[0]))


def _metrics(result: Solved, reasoner: str, subject: EvaluationContext) -> Metrics:
    metric = METRIC_OF[reasoner]
    metrics = {}
    for split in subject.splits:
        cases = result.by_split[split]
        metrics[f"{split}/{metric}"] = cases.score
        if subject.wanted is None:
            metrics |= cases.interval(split, metric, labelled_groups(subject.dataset.splits[split]))
    # With folds, this model has trained on the validation images, and the folds tell the rise.
    return metrics | {rise_of(reasoner): result.rise} if "val" in subject.splits else metrics


class Inductive(Evaluation):
    def check(self, config: RunConfig, dataset: Dataset) -> None:
        if not config.reasoners:
            raise FieldError(("reasoners",), "the inductive evaluation needs rows, wren or both")
        if len(dataset.classes) < CANDIDATES:
            raise FieldError(
                ("evaluations",),
                f"a puzzle needs {CANDIDATES} classes for its candidates, and the dataset has {len(dataset.classes)}. "
                "Drop inductive from `evaluations`.",
            )
        if not dataset.ordered:
            otherwise = "Or drop inductive from `evaluations`."
            raise FieldError(("classes",), f"class order decides a puzzle's sums, {missing_order(dataset)} {otherwise}")
        for name, split in dataset.splits.items():
            sizes = split.class_sizes(len(dataset.classes))
            if not sizes.all():
                raise FieldError(
                    ("evaluations",),
                    f"a puzzle may need any class, and no {name} image is labelled {dataset.classes[sizes.argmin()]}. "
                    "Label more, or drop inductive from `evaluations`.",
                )

    def is_default(self, config: RunConfig, dataset: Dataset) -> bool:
        """Whether the data is a built-in one. Sums of a user's classes seldom mean anything."""
        return dataset.is_built_in and self.supports(config, dataset)

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        return [METRIC_OF[reasoner] for reasoner in config.reasoners]

    def score(self, subject: EvaluationContext) -> Findings:
        config = subject.config
        coded = {name: subject.coded(name).labelled() for name in ("train", "val", *subject.splits)}
        steps = {"rows": config.rows_steps, "wren": config.wren_steps}
        scores: list[Metrics] = [{} for _ in subject.joints]
        figures: dict[str, Callable[[], bytes]] = {}
        for name in config.reasoners:
            if subject.wants(METRIC_OF[name]):
                results, example = score_puzzles(REASONERS[name], coded, config.seeds, steps[name], config.compile)
                val = subject.dataset.splits["val"]
                labelled = np.flatnonzero(val.labels >= 0)
                tiles = val.inputs.pictures(labelled[example.tiles])
                if tiles is not None:
                    figures.setdefault("puzzle", partial(draw_puzzle, tiles, example.answer, example.choice))
                for replica, result in zip(scores, results, strict=True):
                    replica |= _metrics(result, name, subject)
        return Findings(scores, figures)


EVALUATION = Inductive()
