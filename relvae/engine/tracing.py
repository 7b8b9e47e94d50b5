"""A module's gradient as one flat graph: no autograd or module overhead, and all replicas at once."""

import logging
import re
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from relvae.engine import kernels
from relvae.engine.interpreter import Graph, interpreted
from relvae.engine.learner import training
from relvae.engine.randomness import global_state, seeded
from relvae.engine.trees import Tree, flatten, map_tensors, unflatten

MAX_GRAPHS = 64
MODULE_INTERNALS = frozenset(vars(nn.Module())) - {"training"}

_graphs: dict[tuple[Any, ...], Graph] = {}


class Untraceable(Exception):
    """One fixed graph cannot stand for the module. The message says why."""


class Uncompilable(Exception):
    """The graph is sound, and the compiler failed on it."""


def gradient_graph(
    modules: Sequence[nn.Module], recipe: Hashable, weights: list[Tensor], inputs: list[Tree], compiled: bool
) -> Graph:
    """`graph(*weights, *flatten(inputs))`: the gradient of a module's output, for each weight that is not frozen.

    Every tensor has one leading entry per replica. A graph holds no weights, so that of a built-in module is
    kept for the next with the same recipe and attributes, and a reused worker neither traces nor compiles it again.
    The user's code is traced each time, since it may read any global or class attribute.
    """
    module = modules[0]
    tensors = flatten([weights, inputs])
    for part in module.modules():
        if next(part.buffers(recurse=False), None) is not None:
            raise Untraceable(f"{type(part).__name__} has buffers")
    description = _describe(module)
    if any(_describe(other) != description for other in modules[1:]):
        raise Untraceable("the replicas differ in more than their weights")

    def build() -> Graph:
        graph = _checked_trace(module, tensors, inputs)
        return _compile(graph, tensors) if compiled else interpreted(graph, tensors)

    if not all(map(_is_built_in, module.modules())):
        return build()
    layout = map_tensors(lambda tensor: (tensor.shape, tensor.stride(), tensor.dtype, tensor.device), [weights, inputs])
    key = (recipe, description, repr(layout), compiled, torch.get_num_threads())
    if key not in _graphs:
        if len(_graphs) >= MAX_GRAPHS:
            del _graphs[next(iter(_graphs))]
        _graphs[key] = build()
    return _graphs[key]


def _is_built_in(part: nn.Module) -> bool:
    """Whether the part's class, its hooks and the functions that it holds all come from relvae or torch."""
    attributes = list(vars(part).values())
    hooks = [hook for table in attributes if isinstance(table, dict) for hook in table.values()]
    code = [type(part), *filter(callable, attributes + hooks)]
    packages = {str(getattr(piece, "__module__", "")).partition(".")[0] for piece in code}
    return packages <= {"relvae", "torch"}


def _attributes(module: nn.Module) -> dict[str, Any]:
    """The plain attributes of a module and its parts. Tracing fixes their values in the graph."""
    return {
        f"{path}.{name}": value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if name not in MODULE_INTERNALS and getattr(value, "grad_fn", None) is None
    }


def _describe(module: nn.Module) -> Hashable:
    """All about a module, but for its weights' values, that its graph depends on."""
    classes = tuple(map(type, module.modules()))
    attributes = re.sub(r" at 0x[0-9a-f]+", "", repr(_attributes(module)))
    trained = tuple(weight.requires_grad for weight in module.parameters())
    return classes, attributes, trained


def _checked_trace(module: nn.Module, tensors: list[Tensor], structure: list[Tree]) -> torch.fx.GraphModule:
    """The traced graph. Raises `Untraceable` if the module, as it is traced, does what a fixed graph cannot repeat."""
    device = tensors[0].device
    with training(module), seeded("trace", device=device):
        numbers = {name: value for name, value in _attributes(module).items() if isinstance(value, int | float)}
        generators = global_state(device)
        try:
            graph = _trace(module, tensors, structure)
            failure = None
        except Exception as error:
            failure = error
        if global_state(device) != generators or "randomness" in str(failure):
            raise Untraceable("the model draws random numbers, as Dropout does")
        if failure and re.search("data.dependent|value out of a tracing tensor|\\.item\\(\\)", str(failure)):
            raise Untraceable("the model reads a tensor's value in Python, as an `if` does") from failure
        if failure:
            raise Untraceable(f"torch's tracer failed ({first_line(failure)})") from failure
        after = _attributes(module)
    for name, value in numbers.items():
        if not isinstance(after.get(name), int | float) or after[name] != value:
            raise Untraceable(f"the model changes its attribute {name.rpartition('.')[2]} as it runs")
    if any(map(_has_varying_shape, graph.graph.nodes)):
        raise Untraceable("a tensor's shape depends on values in the model")
    return graph


def _has_varying_shape(node: torch.fx.Node) -> bool:
    if node.target is torch.ops.aten.index.Tensor:
        indices: Any = node.args[1]
        return any(index is not None and index.meta["val"].dtype == torch.bool for index in indices)
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def first_line(error: Exception) -> str:
    """The error's type and the start of its message."""
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]


def _trace(module: nn.Module, tensors: list[Tensor], structure: list[Tree]) -> torch.fx.GraphModule:
    # Private to torch, so it is imported where its failure means eager training and no more.
    from torch.fx.experimental.proxy_tensor import make_fx

    names = [name for name, _ in module.named_parameters()]
    trained = [name for name, weight in module.named_parameters() if weight.requires_grad]

    def one_replica(*tensors: Tensor) -> Sequence[Tensor]:
        weights = dict(zip(names, tensors, strict=False))
        inputs = tuple(unflatten(tensors[len(names) :], like=structure))

        def loss(*varied: Tensor) -> Tensor:
            replaced = dict(zip(trained, varied, strict=True))
            return torch.func.functional_call(module, weights | replaced, inputs)

        # `grad` would seed the backward pass from the loss's value, and keep its computation alive.
        trained_weights = [weights[name] for name in trained]
        backward = torch.func.vjp(loss, *trained_weights)[1]
        return backward(torch.ones((), device=tensors[0].device))

    def all_replicas(*tensors: Tensor) -> list[Tensor]:
        if len(tensors[0]) == 1:
            unstacked = [tensor[0] for tensor in tensors]
            return [gradient.contiguous()[None] for gradient in one_replica(*unstacked)]
        return [gradient.contiguous() for gradient in torch.func.vmap(one_replica)(*tensors)]

    graph = make_fx(all_replicas, kernels.replacements(tensors[0].device))(*tensors)
    kernels.share_patches(graph.graph)
    # The loss itself is never used, only its gradient.
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def _compile(graph: torch.fx.GraphModule, tensors: list[Any]) -> Graph:
    # Inductor chooses its own layouts, and what was a view in the trace may then need a copy.
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        node.target = torch.ops.aten.reshape.default
    graph.recompile()
    settings: dict[str, Any] = {"compile_threads": 1, "size_asserts": False}
    # Inductor has a switch of its own. Without it, it chooses a GPU's kernels by timing them.
    settings["deterministic"] = torch.are_deterministic_algorithms_enabled()
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        settings["cpp.vec_isa_ok"] = True  # Any compiler that takes torch's headers has AVX, and probing takes seconds.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It warns of no CUDA on a CPU.
    try:
        from torch._inductor import config, standalone_compile

        # Unlike torch._inductor.compile, this goes through the cache on disk.
        with config.patch(settings):
            return standalone_compile(graph, tensors, dynamic_shapes="from_example_inputs")
    except Exception as error:
        raise Uncompilable(first_line(error)) from error
