"""The device, and the process-wide settings that decide how a run rounds."""

import ctypes
import functools
import os
import platform
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import relvae
from relvae.errors import InputError, notice

# Each has an `fp32_precision`, by which a process can ask for TF32 or bf16 in place of float32.
_backends: Any = torch.backends
GPU_BACKENDS = [_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn]
CPU_BACKENDS = [_backends.mkldnn.matmul, _backends.mkldnn.conv, _backends.mkldnn.rnn]


def choose_device(name: str = "auto") -> torch.device:
    """The device that a user names. `auto` is the GPU if there is one that works, and else the CPU."""
    name = name.lower()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if name == "auto":
        fault = gpu_fault("cuda")
        if fault:
            notice(f"running on the CPU, since this machine has {fault}.")
        return torch.device("cpu" if fault else "cuda")
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdigit():
        raise InputError(f"--device {name} is unknown: choose auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    fault = gpu_fault(name)
    if fault:
        raise InputError(f"--device {name} is {fault}. Use --device cpu.")
    return torch.device(name)


def gpu_fault(name: str) -> str | None:
    """What is wrong with a GPU, if one operation fails on it.

    torch counts a GPU even if the driver is too old, or it has no kernels for the card.
    """
    try:
        ones = torch.ones(2, 2, device=name)
        (ones @ ones).sum().item()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return f"a GPU that torch {torch.__version__} cannot use ({cause})"
    return None


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The array as a tensor. On the CPU it is not copied, even if it is read-only, as in Ray's object store."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array).to(device)


def cpu_has_bf16() -> bool:
    """Whether the processor has instructions for bfloat16, and torch has oneDNN to use them. A Mac's has not."""
    capabilities = torch.cpu.get_capabilities()
    has_instructions = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return has_instructions and torch.backends.mkldnn.is_available()


def has_bf16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 quickly."""
    return torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else cpu_has_bf16()


def has_compiler() -> bool:
    """Whether there are a C++ compiler and Python's headers, which Inductor needs."""
    default = "clang++" if platform.system() == "Darwin" else "g++"
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return shutil.which(os.environ.get("CXX", default)) is not None and headers.exists()


@contextmanager
def arithmetic(threads: int, precision: str = "float32", device: torch.device | None = None) -> Iterator[None]:
    """Fix all the settings that change how a run rounds, and put the caller's back afterwards."""
    _keep_freed_memory()
    threads_before = torch.get_num_threads()
    is_gpu = device is not None and device.type == "cuda"
    fixed_order = _deterministic() if is_gpu else nullcontext()
    torch.set_num_threads(threads)
    try:
        with float_precision(precision), fixed_order:
            yield
    finally:
        torch.set_num_threads(threads_before)


@contextmanager
def float_precision(precision: str) -> Iterator[None]:
    """Compute float32 products in full, or on a GPU as TF32 if a config's `precision` allows that.

    torch has an old and a new set of switches for this, and reading an old one is an error while the two disagree.
    Its compiler still reads the old ones, so both are set.
    """
    before = [(backend, backend.fp32_precision) for backend in GPU_BACKENDS + CPU_BACKENDS]
    matmul_before = "highest"
    cudnn_before = True
    with suppress(RuntimeError):
        matmul_before = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn_before = torch.backends.cudnn.allow_tf32
    allows_tf32 = precision != "float32"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allows_tf32
    for backend, _ in before:
        backend.fp32_precision = "tf32" if allows_tf32 and backend in GPU_BACKENDS else "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul_before)
        torch.backends.cudnn.allow_tf32 = cudnn_before
        for backend, setting in before:
            backend.fp32_precision = "none"  # It then follows `torch.backends.fp32_precision`, as it may have before.
            if backend.fp32_precision != setting:
                backend.fp32_precision = setting


@contextmanager
def _deterministic() -> Iterator[None]:
    """Use only the GPU kernels that add in a fixed order. torch warns of a user's operator that has none."""
    cudnn = torch.backends.cudnn
    new_tensors: Any = torch.utils.deterministic
    mode_before = torch.get_deterministic_debug_mode()
    benchmark_before = cudnn.benchmark
    fill_before = new_tensors.fill_uninitialized_memory
    torch.set_deterministic_debug_mode(mode_before or "warn")
    cudnn.benchmark = False
    new_tensors.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode_before)
        cudnn.benchmark = benchmark_before
        new_tensors.fill_uninitialized_memory = fill_before


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc handing a step's temporaries back to the kernel, for the next step to fault them in again."""
    trim_threshold = -1
    mmap_threshold = -3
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
