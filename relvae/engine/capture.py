"""A training step as a CUDA graph, which costs one launch instead of hundreds."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

Update = Callable[[Sequence[Tensor]], None]


def captured(update: Update, example: Sequence[Tensor]) -> Update:
    """A function that replays `update` on a new batch. Making it runs the update a few times on `example`.

    Raises a `RuntimeError` if the update cannot be captured.
    """
    static = [tensor.clone() for tensor in example]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(static[0].device):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(side):
                for _ in range(2):  # Libraries allocate on first use, which a capture forbids.
                    update(static)
                with _refusing_to_wait():
                    update(static)
        finally:
            torch.cuda.current_stream().wait_stream(side)
        gc.collect()  # An earlier run's graph that is freed during a capture breaks it.
        with torch.cuda.graph(graph, stream=side):
            update(static)

    def replay(batch: Sequence[Tensor]) -> None:
        for target, source in zip(static, batch, strict=True):
            target.copy_(source)
        graph.replay()

    return replay


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Make a wait for the GPU an error. It is one in a capture too, but can leave torch's CUDA state broken there."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # That the mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
