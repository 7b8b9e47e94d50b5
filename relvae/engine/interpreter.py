"""Runs a traced graph without Python between its operators, which takes half of a small model's step.

TorchScript's interpreter does it. With its optimiser off it calls the same kernels, so the bits stay the same.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

Graph = Callable[..., Sequence[Tensor]]


def interpreted(graph: torch.fx.GraphModule, tensors: list[Tensor]) -> Graph:
    """The graph as it is, if TorchScript cannot take it or gives other bits. A GPU replays it, and gains nothing."""
    if tensors[0].is_cpu:
        with suppress(RuntimeError, AttributeError):
            script = _as_script(graph, tensors)
            if all(map(torch.equal, script(*tensors), graph.forward(*tensors))):
                return script
    return graph.forward


def _as_script(graph: torch.fx.GraphModule, tensors: list[Tensor]) -> Graph:
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(lambda *inputs: tuple(graph.forward(*inputs)), tensors, check_trace=False)

    def script(*inputs: Tensor) -> Sequence[Tensor]:
        with torch.jit.optimized_execution(False), torch.inference_mode():
            return traced(*inputs)

    return script
