"""What a node must be able to do. Each check runs there, and raises a `NodeFault`."""

import importlib
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from shutil import which
from typing import NamedTuple

from sweeps.cluster import shipping
from sweeps.record.messages import NodeFault
from sweeps.record.storage import Storage

NEEDED = ("relvae.runs.run", "safetensors.torch")


class Cards(NamedTuple):
    """A node's GPUs: the bytes of the smallest, and whether they are set to take only one process each."""

    memory: int
    exclusive: bool


@contextmanager
def using(storage: Storage) -> Iterator[None]:
    """Count an error of the storage as the node's fault."""
    try:
        yield
    except OSError as error:
        raise NodeFault(f"cannot use the storage {storage.uri} ({error})") from None


def imports(modules: Sequence[str] = NEEDED) -> None:
    """Check that the modules can be imported."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # A library whose native part is missing can raise anything.
            raise NodeFault(f"cannot import what a trial needs ({type(error).__name__}: {error})") from None


def gpu() -> None:
    """Check the card that this worker was given."""
    from relvae.engine import hardware

    fault = hardware.gpu_fault("cuda")
    if fault:
        raise NodeFault(f"has {fault}")


def cards() -> Cards:
    """Check that one of the node's GPUs works. Other jobs may have filled the rest."""
    import torch

    from relvae.engine import hardware

    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    exclusive = bool(which(query[0])) and b"Exclusive" in subprocess.run(query, capture_output=True).stdout
    indices = range(max(1, torch.cuda.device_count()))
    for index in indices:
        fault = hardware.gpu_fault(f"cuda:{index}")
        if fault is None or (exclusive and "busy" in fault):  # One of the sweep's own workers may hold it.
            return Cards(min(torch.cuda.get_device_properties(card).total_memory for card in indices), exclusive)
    raise NodeFault(f"has {fault}")


def everything(storage: Storage, code: shipping.Bundle, modules: Sequence[str], needs_gpu: bool) -> Cards | None:
    """Check a node for trials that import these `modules` of the user's."""
    with using(storage):
        storage.try_out()
    with shipping.make_importable(code):
        imports([*NEEDED, *modules])
    return cards() if needs_gpu else None
