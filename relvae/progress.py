"""How long work tells the user where it is. The work itself prints nothing: it is given one of these."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class Progress:
    """Where work reports to. This one shows nothing."""

    def say(self, message: str) -> None:
        pass

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with how many of `total` are done."""
        yield lambda done: None


class Printed(Progress):
    """Lines on standard output, and a bar on a terminal or in a notebook."""

    def say(self, message: str) -> None:
        with suppress(OSError):  # A closed terminal must not end the night's work.
            print(message, flush=True)

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], object]]:
        from tqdm import tqdm

        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        with tqdm(desc=what, total=total, unit="", leave=False, delay=0.5, disable=not watched) as bar:
            yield lambda done: bar.update(done - bar.n)


SILENT = Progress()
