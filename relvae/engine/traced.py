"""The fast learner: all replicas' weights stacked, one gradient graph, and fused Adam."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from relvae.engine.capture import Update, captured
from relvae.engine.learner import Learner, Mode, Task
from relvae.engine.tracing import first_line, gradient_graph
from relvae.engine.trees import flatten
from relvae.errors import notice

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}


class TracedLearner(Learner):
    """A learner that steps by a gradient graph. Building one may raise `Untraceable` or `Uncompilable`."""

    def __init__(self, task: Task, compiled: bool) -> None:
        super().__init__(task)
        self.mode = Mode.COMPILED if compiled else Mode.TRACED
        self.weights: list[Tensor] = []
        self._groups: dict[float, list[int]] = {}
        for name, weight in self.modules[0].named_parameters():
            copies = [module.get_parameter(name) for module in self.modules]
            stacked = torch.stack([copy.detach() for copy in copies])
            for copy, view in zip(copies, stacked, strict=True):
                copy.data = view  # So each module always shows its replica's current weights.
            if weight.requires_grad:
                self._groups.setdefault(task.rate(name), []).append(len(self.weights))
            self.weights.append(stacked)
        self.graph = gradient_graph(self.modules, task.recipe, self.weights, self.inputs(0), compiled)
        self._peak_rates = torch.tensor(list(self._groups), device=self.device)
        self._rates = self._peak_rates.clone()
        self._count = torch.zeros((), device=self.device)
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._update: Update | None = None

    def train(self, until: int) -> None:
        while self.step < min(until, self.task.steps):
            self._update = self._update or self._prepare()
            torch.mul(self._peak_rates, self.decay(), out=self._rates)
            self._update(self.batch(self.step))
            self._end_step()

    def moments(self) -> list[Tensor]:
        return [*self._means, *self._squares]

    def _prepare(self) -> Update:
        graph = self.graph
        fixed = [*self.weights, *flatten(self.task.resident)]
        count = self._count
        # The graph gives a gradient for each weight that is not frozen, in the weights' order.
        trained = sorted(index for members in self._groups.values() for index in members)
        groups: list[Any] = []
        for members, rate in zip(self._groups.values(), self._rates, strict=True):
            places = [trained.index(index) for index in members]
            weights = [self.weights[index] for index in members]
            means = [self._means[index] for index in members]
            squares = [self._squares[index] for index in members]
            groups.append((places, rate, weights, means, squares))

        def update(batch: Sequence[Tensor]) -> None:
            gradients = graph(*fixed, *batch)
            count.add_(1)
            # The kernel of torch.optim.Adam(fused=True), whose Python around it takes as long again.
            for places, rate, weights, means, squares in groups:
                of_group = [gradients[place] for place in places]
                torch._fused_adam_(weights, of_group, means, squares, [], [count] * len(places), lr=rate, **ADAM)

        return self._capture(update) if self.device.type == "cuda" else update

    def _capture(self, update: Update) -> Update:
        """The update as a CUDA graph, or as it is if that fails. Either way the state stays as it was."""
        before = self.state_dict()
        try:
            return captured(update, self.batch(self.step))
        except RuntimeError as error:
            notice(f"training without a CUDA graph, and slower, since a step cannot be captured ({first_line(error)}).")
            return update
        finally:
            self.load_state_dict(before)

    def _tensors(self) -> list[Tensor]:
        return [*self.weights, *self.moments(), self._count]

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "tensors": [tensor.to("cpu", copy=True) for tensor in self._tensors()]}

    def fits(self, state: dict[str, Any]) -> bool:
        return [tensor.shape for tensor in self._tensors()] == [tensor.shape for tensor in state["tensors"]]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for target, source in zip(self._tensors(), state["tensors"], strict=True):
            target.copy_(source)
        self.step = state["step"]
