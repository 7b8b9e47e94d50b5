"""Random streams, each a function of a seed and a name, so that none can disturb another."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def _mix(key: tuple[int | str, ...]) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "big")


def stream(*key: int | str) -> torch.Generator:
    """The generator of this key. It is on the CPU, since a GPU's gives other numbers: `send` what is drawn."""
    return torch.Generator().manual_seed(_mix(key))


def send(drawn: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device, through pinned memory, since any other copy waits for a GPU's work to end."""
    if device.type == "cuda":
        drawn = drawn.contiguous().pin_memory()
    return drawn.to(device, non_blocking=True)


@contextmanager
def seeded(*key: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and put them back after.

    Modules draw their first weights from these, and so do Dropout and a user's evaluation.
    """
    seed = _mix(key)
    gpus = [device] if device.type == "cuda" else []
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=gpus, device_type="cuda"):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def global_state(device: torch.device) -> bytes:
    """A value that changes whenever one of the generators of `seeded` is drawn from."""
    states = [torch.get_rng_state()]
    if device.type == "cuda":
        states.append(torch.cuda.get_rng_state(device))
    _, numpy_key, numpy_position, *_ = np.random.get_state()
    others = repr((random.getstate(), np.asarray(numpy_key).tobytes(), numpy_position)).encode()
    return b"".join(state.numpy().tobytes() for state in states) + others
