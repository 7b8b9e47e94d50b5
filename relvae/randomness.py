"""Random streams, each a function of a seed and a name, so that none can disturb another."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def _mix(key: tuple[int | str, ...]) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "big")


def stream(*key: int | str, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(_mix(key))


@contextmanager
def initialising(*key: int | str) -> Iterator[None]:
    """Seed the global generator, from which modules draw their first weights, and put it back after."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_mix(key))
        yield
