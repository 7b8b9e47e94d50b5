"""How much memory this process can still take, so that too much is refused before the system kills it."""

from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")


def free() -> int:
    """The least of the machine's available memory, and what a container's, a job's or `ulimit -v`'s limit leaves."""
    process = psutil.Process()
    amounts = [psutil.virtual_memory().available, *_left_by_cgroups()]
    with suppress(AttributeError):  # Not every system has the limit.
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            amounts.append(limit - process.memory_info().vms)
    return max(0, min(amounts))


def _left_by_cgroups() -> list[int]:
    try:
        ours = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
    except OSError:
        return []
    amounts = []
    for group in (ours, *ours.parents):
        with suppress(OSError, ValueError):  # Most groups have no limit.
            folder = CGROUPS / group
            limit = int((folder / "memory.max").read_text())
            lines = (folder / "memory.stat").read_text().splitlines()
            used = dict(line.split() for line in lines)
            amounts.append(limit - int(used["anon"]) - int(used["shmem"]))
    return amounts


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
