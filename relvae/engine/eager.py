"""The plain autograd loop, which trains any module and can be stepped through in a debugger."""

import copy
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from relvae.engine.learner import Learner, Mode, Task, training
from relvae.engine.randomness import seeded
from relvae.engine.trees import map_tensors


class EagerLearner(Learner):
    """A learner with a module and an optimiser for each replica."""

    mode = Mode.EAGER

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.optimisers = [self._adam(module) for module in self.modules]

    def _adam(self, module: nn.Module) -> torch.optim.Adam:
        by_rate: dict[float, list[nn.Parameter]] = {}
        for name, weight in module.named_parameters():
            if weight.requires_grad:
                by_rate.setdefault(self.task.rate(name), []).append(weight)
        groups = [{"params": weights, "peak": rate} for rate, weights in by_rate.items()]
        return torch.optim.Adam(groups, fused=not any(weight.is_complex() for weight in module.parameters()))

    def train(self, until: int) -> None:
        while self.step < min(until, self.task.steps):
            inputs = self.inputs(self.step)
            for replica, seed in enumerate(self.task.seeds):
                module = self.modules[replica]
                optimiser = self.optimisers[replica]
                for group in optimiser.param_groups:
                    group["lr"] = group["peak"] * self.decay()
                optimiser.zero_grad()
                # Seeded by the step, so that Dropout drops the same units in a run that was resumed.
                with training(module), seeded(seed, self.task.name, "step", self.step, device=self.device):
                    loss = module(*map_tensors(itemgetter(replica), inputs))
                    loss.backward()
                optimiser.step()
            self._end_step()

    def moments(self) -> list[Tensor]:
        states = [state for optimiser in self.optimisers for state in optimiser.state.values()]
        return [state[name] for state in states for name in ("exp_avg", "exp_avg_sq")]

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "modules": [copy.deepcopy(module.state_dict()) for module in self.modules],
            "optimisers": [copy.deepcopy(optimiser.state_dict()) for optimiser in self.optimisers],
        }

    def fits(self, state: dict[str, Any]) -> bool:
        def shapes(weights: dict[str, Any]) -> dict[str, Any]:
            return {name: getattr(weight, "shape", None) for name, weight in weights.items()}

        return shapes(self.modules[0].state_dict()) == shapes(state["modules"][0])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for module, weights in zip(self.modules, state["modules"], strict=True):
            module.load_state_dict(weights)
        for optimiser, moments in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(moments)
        self.step = state["step"]
