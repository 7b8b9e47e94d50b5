"""Work that follows the record from a thread of its own, so that it can never hold up training."""

import threading
from collections.abc import Callable

INTERVAL_SECONDS = 2.0
RETRY_SECONDS = 10.0


class Follower:
    """Calls `catch_up`, which must be safe to repeat, until `finish`."""

    def __init__(self, catch_up: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._catch_up, self._on_error = catch_up, on_error
        self._finishing = threading.Event()
        self.caught_up = False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        while True:
            last = self._finishing.is_set()
            try:
                self._catch_up()
                self.caught_up, pause = last, INTERVAL_SECONDS
            except Exception as error:
                self._on_error(error)
                pause = RETRY_SECONDS
            if last:
                return
            self._finishing.wait(pause)

    def finish(self, give_up: Callable[[], bool] = lambda: False) -> bool:
        """One last call. Returns whether it succeeded before `give_up` said so."""
        self._finishing.set()
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.1)
        return self.caught_up
