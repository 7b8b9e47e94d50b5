"""How much memory this process can still take, so that too much is refused before the system kills it."""

from contextlib import suppress
from pathlib import Path

import psutil

from relvae.errors import InputError

CGROUPS = Path("/sys/fs/cgroup")
ADDRESSES_FOR_TRAINING = 1_600_000_000
SIGNS_OF_EXHAUSTION = ("can't allocate memory", "can't start new thread", "failed to map segment", "bad_alloc")


def free() -> int:
    """The least of the machine's available memory, and what a container's, a job's or `ulimit -v`'s limit leaves."""
    amounts = [psutil.virtual_memory().available, *_left_by_cgroups(), *_addresses_left()]
    return max(0, min(amounts))


def check_addresses() -> None:
    """Refuse a `ulimit -v` that the loaded data fits, but not the threads, libraries and probes that are to come."""
    for left in _addresses_left():
        if left < ADDRESSES_FOR_TRAINING:
            raise InputError(
                f"`ulimit -v` leaves {in_words(left)} of address space, and training needs about "
                f"{in_words(ADDRESSES_FOR_TRAINING)} more than its data. Raise that limit."
            )


def is_exhausted(error: BaseException) -> bool:
    """Whether an error says that memory has run out. Only Python and NumPy have a class for that."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in SIGNS_OF_EXHAUSTION)


def _addresses_left() -> list[int]:
    if not hasattr(psutil, "RLIMIT_AS"):  # Not every system has the limit.
        return []
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return [] if limit == psutil.RLIM_INFINITY else [limit - process.memory_info().vms]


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
