"""The device, and the process-wide settings that decide how a run rounds."""

import ctypes
import functools
import os
import platform
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import relvae
from relvae.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    name = name.lower()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdigit()):
        raise InputError(f"--device {name} is unknown: choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without a copy on the CPU, also of the read-only arrays in Ray's object store."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array).to(device)


def has_compiler() -> bool:
    default = "clang++" if platform.system() == "Darwin" else "g++"
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return shutil.which(os.environ.get("CXX", default)) is not None and headers.exists()


@contextmanager
def arithmetic(threads: int, precision: str = "float32") -> Iterator[None]:
    """Fix the thread count, which changes rounding and which Ray would otherwise choose for a worker."""
    _keep_freed_memory()
    before = torch.get_num_threads(), torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "float32"
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before[1:]


@functools.cache
def _keep_freed_memory() -> None:
    """glibc hands a step's temporaries back to the kernel, and the next step faults them in again."""
    trim_threshold, mmap_threshold = -1, -3
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 128 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


@functools.cache
def describe(device: torch.device) -> dict[str, str]:
    """What, beside the config and the data, can change a run's bits."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return {
        "relvae": relvae.__version__,
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "numpy", "scikit-learn")},
        "cpu": f"{processor} ({torch.backends.cpu.get_cpu_capability()})",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
    }
