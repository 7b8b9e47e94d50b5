"""A module's gradient as one flat graph: no autograd or module overhead, and all replicas at once."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from relvae import kernels

MAX_GRAPHS = 64

Graph = Callable[..., Sequence[Tensor]]
_graphs: dict[tuple[Any, ...], Graph] = {}


def gradient_graph(module: nn.Module, weights: list[Tensor], inputs: list[Tensor], compiled: bool) -> Graph:
    """`graph(*weights, *inputs)`: the gradient of `module(*inputs)`, a scalar, for each weight.

    Every tensor has one leading entry per replica. A graph holds no values, so it is kept for the next
    module of the same structure, and a reused worker neither traces nor compiles it again.
    """
    tensors = [*weights, *inputs]
    layout = tuple((tensor.shape, tensor.stride(), tensor.dtype, tensor.device) for tensor in tensors)
    key = (tuple(map(type, module.modules())), repr(module), layout, compiled, torch.get_num_threads())
    if key not in _graphs:
        if len(_graphs) >= MAX_GRAPHS:
            del _graphs[next(iter(_graphs))]
        graph = _trace(module, tensors)
        _graphs[key] = _compile(graph, tensors) if compiled else graph.forward
    return _graphs[key]


def _trace(module: nn.Module, tensors: list[Tensor]) -> torch.fx.GraphModule:
    names = [name for name, _ in module.named_parameters()]

    def alone(*tensors: Tensor) -> Sequence[Tensor]:
        def loss(*weights: Tensor) -> Tensor:
            return torch.func.functional_call(module, dict(zip(names, weights, strict=True)), inputs)

        inputs = tensors[len(names) :]
        # `grad` would seed the backward pass from the loss's value, and keep its computation alive.
        return torch.func.vjp(loss, *tensors[: len(names)])[1](torch.ones((), device=tensors[0].device))

    def together(*tensors: Tensor) -> list[Tensor]:
        if len(tensors[0]) == 1:
            return [gradient.contiguous()[None] for gradient in alone(*(tensor[0] for tensor in tensors))]
        return [gradient.contiguous() for gradient in torch.func.vmap(alone)(*tensors)]

    graph = make_fx(together, kernels.replacements(tensors[0].device))(*tensors)
    # The loss itself is never used, only its gradient.
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def _compile(graph: torch.fx.GraphModule, tensors: list[Any]) -> Graph:
    import torch._inductor.config

    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It warns of no CUDA on a CPU.
    # Inductor chooses its own layouts, and what was a view in the trace may then need a copy.
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        node.target = torch.ops.aten.reshape.default
    graph.recompile()
    settings: dict[str, Any] = {"compile_threads": 1, "size_asserts": False}
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        settings["cpp.vec_isa_ok"] = True  # Any compiler that takes torch's headers has AVX, and probing takes seconds.
    # Unlike torch._inductor.compile, this goes through the cache on disk.
    with torch._inductor.config.patch(settings):
        return torch._inductor.standalone_compile(graph, tensors, dynamic_shapes="from_example_inputs")
