"""A learner: Adam with cosine decay over replicas of a module. It trains the VAE, the baseline and the reasoners."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import torch
from torch import Tensor, nn

from relvae.engine.randomness import seeded
from relvae.engine.trees import Tree, flatten, unflatten

STEPS_BETWEEN_FLUSHES = 50


class Mode(StrEnum):
    """How a learner gets its gradients. Each rounds differently, so a run's environment records the value."""

    COMPILED = "always"
    TRACED = "never"
    EAGER = "eager"


@dataclass(frozen=True)
class Task:
    """What to learn: for each seed, minimise the scalar `build()(*resident, *batch)`.

    `resident` and a batch are sequences of trees (see `trees`). The module gets them in the same structure.

    Attributes:
        name: The random stream of the first weights.
        build: Makes one replica's module.
        recipe: All that decides what `build` makes. Built-in modules with equal recipes share a gradient graph.
        resident: Tensors that are the same at every step, shaped (replicas, ...).
        draw: `draw(seed, n)` is a replica's n-th block of batches, shaped (steps, ...). As that depends on
            nothing else, the step count is all the random state that a checkpoint needs.
        rate: A weight's learning rate, by its name.
    """

    name: str
    build: Callable[[], nn.Module]
    recipe: Hashable
    seeds: Sequence[int]
    resident: Sequence[Tree]
    draw: Callable[[int, int], Sequence[Tree]]
    rate: Callable[[str], float]
    steps: int


class Learner(ABC):
    """A task in training. `modules` always hold the current weights, and are in `eval()` mode between steps."""

    mode: Mode

    def __init__(self, task: Task) -> None:
        self.task = task
        self.device = flatten(task.resident)[0].device
        self.step = 0
        self.modules: list[Any] = []
        for seed in task.seeds:
            with seeded(seed, task.name):
                self.modules.append(task.build().to(self.device).eval())
        self._draw(0)

    def _draw(self, number: int) -> None:
        draws = [self.task.draw(seed, number) for seed in self.task.seeds]
        by_replica = [flatten(draw) for draw in draws]
        self._block = [torch.stack(tensors, dim=1) for tensors in zip(*by_replica, strict=True)]
        self._block_number = number
        self._structure = draws[0]

    def batch(self, step: int) -> list[Tensor]:
        """The step's tensors, flattened and shaped (replicas, ...)."""
        number, offset = divmod(step, len(self._block[0]))
        if number != self._block_number:
            self._draw(number)
        return [tensor[offset] for tensor in self._block]

    def inputs(self, step: int) -> list[Tree]:
        """The module's arguments at a step, with every tensor shaped (replicas, ...)."""
        return [*self.task.resident, *unflatten(self.batch(step), like=self._structure)]

    def decay(self) -> float:
        """The share of their peak that the learning rates have at this step."""
        return 0.5 + 0.5 * math.cos(math.pi * self.step / self.task.steps)

    def _end_step(self) -> None:
        """Count a step, and now and then set Adam's subnormal moments to zero.

        The moment of a dead unit decays until it is subnormal, and rounding then keeps it there. It is far too
        small to move a weight, but Intel's CPUs compute with it so slowly that a step takes up to twice as long.
        `torch.set_flush_denormal` would reach one thread only, and change the arithmetic of the user's code.
        """
        self.step += 1
        if self.step % STEPS_BETWEEN_FLUSHES == 0:
            for moment in self.moments():
                moment.masked_fill_(moment.abs() < torch.finfo(torch.float32).smallest_normal, 0)

    @abstractmethod
    def moments(self) -> list[Tensor]:
        """Adam's running means of the gradients and of their squares."""

    @abstractmethod
    def train(self, until: int) -> None: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def fits(self, state: dict[str, Any]) -> bool:
        """Whether a state's weights have the shapes of these."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@contextmanager
def training(module: nn.Module) -> Iterator[None]:
    """Put a module in training mode with gradients on, and in `eval()` mode afterwards."""
    module.train()
    try:
        with torch.enable_grad():
            yield
    finally:
        module.eval()
