"""The progress reports of work that takes long. The work itself prints nothing: it is given one of these."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

LINE_SECONDS = 30.0  # Between the lines that stand in for a bar, in a log.


class Progress:
    """Where work reports to. This one shows nothing."""

    def say(self, message: str) -> None:
        pass

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with how many of `total` are done. A `total` of 0 is unknown."""
        yield lambda done: None


class Printed(Progress):
    """Lines on standard output. Long work gets a bar on a terminal or in a notebook, and elsewhere lines."""

    def say(self, message: str) -> None:
        with suppress(OSError):  # A closed terminal must not end the night's work.
            print(message, flush=True)

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], object]]:
        from tqdm import tqdm

        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            with tqdm(desc=what, total=total, unit="", leave=False, delay=0.5) as bar:
                yield lambda done: bar.update(done - bar.n)
        else:
            count = _Count(what, total)
            with now_and_then(lambda: print(count.line(), file=sys.stderr, flush=True)):
                yield count.note


class _Count:
    """How far some work is. Its pace is taken from its first note on, since resumed work begins with a leap."""

    def __init__(self, what: str, total: int) -> None:
        self.what = what
        self.total = total
        self.began = time.monotonic()
        self.first: tuple[int, float] | None = None
        self.last = 0, self.began

    def note(self, done: int) -> None:
        self.last = done, time.monotonic()
        self.first = self.first or self.last

    def line(self) -> str:
        done, noted = self.last
        now = time.monotonic()
        count = f"{done:,} of {self.total:,}" if self.total else "going on"
        line = f"{self.what}: {count} after {duration(now - self.began)}"
        done_at_first, first_noted = self.first or self.last
        if done_at_first < done < self.total:
            seconds_each = (noted - first_noted) / (done - done_at_first)
            end = noted + (self.total - done) * seconds_each
            line += f", about {duration(max(0, end - now))} left"
        return line


@contextmanager
def now_and_then(show: Callable[[], object]) -> Iterator[None]:
    """Call `show` every `LINE_SECONDS`, from a thread of its own, for the time of the block."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(LINE_SECONDS):
            with suppress(OSError):
                show()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s"


SILENT = Progress()
