"""Work that follows the record from a thread of its own, so that it can never hold up training."""

import threading
import time
from collections.abc import Callable

INTERVAL_SECONDS = 5.0
RETRY_SECONDS = 10.0


class Follower:
    """A thread that calls `catch_up`, which must be safe to repeat, until `finish`."""

    def __init__(self, catch_up: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._catch_up = catch_up
        self._on_error = on_error
        self._wake = threading.Event()
        self._finishing = False
        self._caught_up = False
        self._begun = 0  # Calls, as is the next.
        self._ended = 0
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        while True:
            self._wake.clear()
            self._begun += 1
            last = self._finishing
            try:
                self._catch_up()
                self._caught_up = last
                pause = INTERVAL_SECONDS
            except Exception as error:
                self._on_error(error)
                pause = RETRY_SECONDS
            self._ended += 1
            if last:
                return
            self._wake.wait(pause)

    def hurry(self) -> None:
        """Begin the next call without a pause."""
        self._wake.set()

    def wait_for_a_round(self, give_up: Callable[[], bool]) -> None:
        """Wait until a call that began after this moment has ended, well or not."""
        wanted = self._begun + 1
        self.hurry()
        while self._ended < wanted and not give_up():
            time.sleep(0.05)

    def finish(self, give_up: Callable[[], bool] = lambda: False) -> bool:
        """One last call. Returns whether it succeeded before `give_up` said so."""
        self._finishing = True
        self.hurry()
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.1)
        return self._caught_up
