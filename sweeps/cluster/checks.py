"""What a node must be able to do. Each check runs there, and raises a `NodeFault`."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sweeps.cluster import shipping
from sweeps.record.messages import NodeFault
from sweeps.record.storage import Storage

NEEDED = ("relvae.runs.run", "safetensors.torch")


@contextmanager
def using(storage: Storage) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NodeFault(f"cannot use the storage {storage.uri} ({error})") from None


def imports(modules: Sequence[str] = NEEDED) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # A library whose native part is missing can raise anything.
            raise NodeFault(f"cannot import what a trial needs ({type(error).__name__}: {error})") from None


def gpu(index: int = 0) -> None:
    """torch counts a GPU even if the driver is too old, or it has no kernels for the card. Only an operation tells."""
    import torch

    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        (ones @ ones).sum().item()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise NodeFault(f"has a GPU that torch {torch.__version__} cannot use ({cause})") from None


def everything(storage: Storage, code: shipping.Bundle, modules: Sequence[str], needs_gpu: bool) -> None:
    """`modules` are those of the user's that a trial imports."""
    with using(storage):
        storage.try_out()
    with shipping.make_importable(code):
        imports([*NEEDED, *modules])
    if needs_gpu:
        _any_gpu()


def _any_gpu() -> None:
    """One is enough, since other jobs may have filled the rest. A worker checks the card that it is given."""
    import torch

    for index in range(1, torch.cuda.device_count()):
        with suppress(NodeFault):
            return gpu(index)
    gpu(0)
