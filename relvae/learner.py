"""Adam with cosine decay over replicas of a module. It trains the VAE, the baseline and the reasoners."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from relvae.tracing import Graph, gradient_graph

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}

Draw = Callable[[int], Sequence[Tensor]]


class Learner:
    """Minimises `module(*resident, *batch)` for each of `modules`, as one batched model.

    `resident` tensors are the same at every step, and are shaped (replicas, ...). `draw(n)` gives the
    n-th block of batches, shaped (steps, replicas, ...). As that depends on n alone, the step count is
    all the random state that a checkpoint needs. `rate` gives a weight's learning rate by its name.
    """

    def __init__(
        self,
        modules: Sequence[nn.Module],
        resident: Sequence[Tensor],
        draw: Draw,
        rate: Callable[[str], float],
        steps: int,
        compiled: bool = False,
    ) -> None:
        self.device = resident[0].device
        self.modules = [module.to(self.device) for module in modules]
        self.resident, self.draw, self.steps, self.compiled = list(resident), draw, steps, compiled
        self.step = 0
        self.weights: list[Tensor] = []
        groups: dict[float, list[int]] = {}
        for name, _ in self.modules[0].named_parameters():
            copies = [module.get_parameter(name) for module in self.modules]
            stacked = torch.stack([copy.detach() for copy in copies])
            for copy, view in zip(copies, stacked, strict=True):
                copy.data = view  # So each module always shows its replica's current weights.
            groups.setdefault(rate(name), []).append(len(self.weights))
            self.weights.append(stacked)
        self._groups = list(groups.values())
        self._peak_rates = torch.tensor(list(groups), device=self.device)
        self._rates = self._peak_rates.clone()
        self._count = torch.zeros((), device=self.device)
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._block_number, self._block = 0, draw(0)
        self._update: Callable[[Sequence[Tensor]], None] | None = None

    def batch(self, step: int) -> list[Tensor]:
        number, offset = divmod(step, len(self._block[0]))
        if number != self._block_number:
            self._block_number, self._block = number, self.draw(number)
        return [tensor[offset] for tensor in self._block]

    def gradient_graph(self) -> Graph:
        inputs = [*self.resident, *self.batch(self.step)]
        return gradient_graph(self.modules[0], self.weights, inputs, self.compiled)

    def train(self, until: int) -> None:
        while self.step < min(until, self.steps):
            self._update = self._update or self._prepare()
            decay = 0.5 + 0.5 * math.cos(math.pi * self.step / self.steps)
            torch.mul(self._peak_rates, decay, out=self._rates)
            self._update(self.batch(self.step))
            self.step += 1

    def _prepare(self) -> Callable[[Sequence[Tensor]], None]:
        graph, fixed, count = self.gradient_graph(), [*self.weights, *self.resident], self._count
        groups: list[Any] = [
            (
                members,
                rate,
                *([state[i] for i in members] for state in (self.weights, self._means, self._squares)),
            )
            for members, rate in zip(self._groups, self._rates, strict=True)
        ]

        def update(batch: Sequence[Tensor]) -> None:
            gradients = graph(*fixed, *batch)
            count.add_(1)
            # The kernel of torch.optim.Adam(fused=True), whose Python around it takes as long again.
            for members, rate, weights, means, squares in groups:
                own = [gradients[i] for i in members]
                torch._fused_adam_(weights, own, means, squares, [], [count] * len(own), lr=rate, **ADAM)

        return self._capture(update) if self.device.type == "cuda" else update

    def _capture(self, update: Callable[[Sequence[Tensor]], None]) -> Callable[[Sequence[Tensor]], None]:
        """The whole step as a CUDA graph, which costs one launch instead of hundreds."""
        static = [tensor.clone() for tensor in self.batch(self.step)]
        before = self.state_dict()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):  # Libraries allocate on first use, which a capture forbids.
                    update(static)
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph, stream=side):
                update(static)
        self.load_state_dict(before)

        def replay(batch: Sequence[Tensor]) -> None:
            for target, source in zip(static, batch, strict=True):
                target.copy_(source)
            graph.replay()

        return replay

    def _tensors(self) -> list[Tensor]:
        return [*self.weights, *self._means, *self._squares, self._count]

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "tensors": [tensor.to("cpu", copy=True) for tensor in self._tensors()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for target, source in zip(self._tensors(), state["tensors"], strict=True):
            target.copy_(source)
        self.step = state["step"]


def across_replicas(draws: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Each replica's block of batches, joined into tensors shaped (steps, replicas, ...)."""
    return [torch.stack(parts, dim=1) for parts in zip(*draws, strict=True)]
