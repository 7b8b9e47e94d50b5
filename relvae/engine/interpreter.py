"""Runs a traced graph without Python between its operators, which takes half of a small model's step.

TorchScript's interpreter does it. With its optimiser off it calls the same kernels, so the bits stay the same.
It cannot take a convolution's gradient, but Python is little of such a step.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from relvae.engine import kernels

Graph = Callable[..., Sequence[Tensor]]


def interpreted(graph: torch.fx.GraphModule, tensors: list[Tensor]) -> Graph:
    """The graph as TorchScript, or as it is if that fails or gives other bits. A GPU's replay has no Python anyway."""
    if tensors[0].is_cpu:
        with suppress(RuntimeError, AttributeError, OSError):
            script = _as_script(graph, tensors)
            if all(map(torch.equal, script(*tensors), graph.forward(*tensors))):
                return script
    return graph.forward


class _WithoutPython(torch.fx.Interpreter):
    """Runs a graph with torch's operators in place of ours, which are written in Python.

    A signal's handler could run in those, and TorchScript would turn its exception into a long error of its own.
    """

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is kernels.ours.patches.default:
            target = kernels.list_patches
        elif target is kernels.ours.product.default:
            target = torch.jit.script(kernels.onednn_product)  # The tracer cannot record its arguments.
        return target(*args, **kwargs)


def _as_script(graph: torch.fx.GraphModule, tensors: list[Tensor]) -> Graph:
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(lambda *inputs: tuple(_WithoutPython(graph).run(*inputs)), tensors, check_trace=False)

    def script(*inputs: Tensor) -> Sequence[Tensor]:
        with torch.jit.optimized_execution(False), torch.inference_mode():
            return traced(*inputs)

    return script
