"""What the learners accept as a task, and when two tasks share a gradient graph."""

from typing import NamedTuple

import pytest
import torch
from torch import nn

from relvae.engine.hardware import has_compiler
from relvae.engine.learner import Task
from relvae.engine.modes import new_learner

TARGET = 1.0


def task(build, draw=lambda seed, block: [torch.ones(5, 2)], resident=None, seeds=(0,)):
    resident = [torch.ones(len(seeds), 2)] if resident is None else resident
    return Task("test", build, "one recipe", seeds, resident, draw, rate=lambda _: 0.1, steps=12)


def trained(task, mode):
    learner = new_learner(task, mode)
    assert learner.mode == mode
    learner.train(task.steps)
    return [module.state_dict() for module in learner.modules]


class Pulled(nn.Module):
    sign = 1.0

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2))

    def forward(self, scale, point):
        return (scale * self.weight - self.sign * TARGET * point).square().sum()


def hooked():
    """Made of torch's own classes alone, but for a hook."""
    layer = nn.Bilinear(2, 2, 1)
    layer.register_forward_hook(lambda module, inputs, output: (output - TARGET).square().sum())
    return layer


@pytest.mark.parametrize(
    ("build", "edited", "value", "mode"),
    [
        (Pulled, "Pulled.sign", -1.0, "never"),
        (Pulled, "TARGET", -1.0, "never"),
        (hooked, "TARGET", -9.0, "never"),
        pytest.param(Pulled, "TARGET", torch.tensor([-1.0, 1.0]), "always", marks=pytest.mark.xdist_group("compiled")),
    ],
)
def test_an_edit_to_the_users_code_reaches_the_next_run(build, edited, value, mode, monkeypatch):
    if mode == "always" and not has_compiler():
        pytest.skip("needs a C++ compiler")
    monkeypatch.setattr(f"{__name__}.TARGET", torch.ones_like(value) if torch.is_tensor(value) else TARGET)
    trained(task(build), mode)
    monkeypatch.setattr(f"{__name__}.{edited}", value)
    torch.testing.assert_close(trained(task(build), mode), trained(task(build), "eager"))


class Extra(NamedTuple):
    added: torch.Tensor | None
    taken: torch.Tensor | None


class Drawn(NamedTuple):
    point: torch.Tensor
    extra: Extra


class Nested(Pulled):
    def forward(self, scales, point, extra):
        point = point + extra.added if extra.taken is None else point - extra.taken
        return super().forward(scales[0] * scales[1], point)


@pytest.mark.parametrize("mode", ["never", "eager"])
@pytest.mark.parametrize("sign", [1, -1])
def test_nested_inputs_train_as_flat_ones_do(mode, sign):
    def parts(seed, block):
        return torch.randn(2, 5, 2, generator=torch.Generator().manual_seed(10 * seed + block))

    def nested(seed, block):
        point, extra = parts(seed, block)
        return Drawn(point, Extra(extra, None) if sign > 0 else Extra(None, extra))

    def flat(seed, block):
        point, extra = parts(seed, block)
        return [point + sign * extra]

    scales = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    torch.testing.assert_close(
        trained(task(Nested, nested, [(scales, scales)], seeds=(0, 1)), mode),
        trained(task(Pulled, flat, [scales * scales], seeds=(0, 1)), "eager"),
    )
