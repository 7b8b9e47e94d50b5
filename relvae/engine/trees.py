"""Trees of tensors: nested lists, tuples and NamedTuples, with None for a part that is absent."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

Tree = Any


def flatten(tree: Tree) -> list[Tensor]:
    """The tree's tensors, in order."""
    if isinstance(tree, tuple | list):
        return [tensor for branch in tree for tensor in flatten(branch)]
    return [] if tree is None else [tree]


def map_tensors(function: Callable[[Tensor], Any], tree: Tree) -> Tree:
    """A tree of the same structure, with `function` applied to each tensor."""
    if isinstance(tree, tuple | list):
        branches = [map_tensors(function, branch) for branch in tree]
        container: Any = type(tree)
        is_named_tuple = hasattr(tree, "_fields")
        return container(*branches) if is_named_tuple else container(branches)
    return None if tree is None else function(tree)


def unflatten(tensors: Iterable[Tensor], like: Tree) -> Tree:
    """The inverse of `flatten`: these tensors in the structure of `like`."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), like)
