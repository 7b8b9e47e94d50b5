"""Ctrl-C and SIGTERM as a request to stop, which a sweep honours where it is safe to."""

import signal
import time
from types import FrameType


class Interruption:
    def __init__(self) -> None:
        self.signal: int | None = None
        self._at = 0.0
        self._repeated = False

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._hear)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._at = number, time.monotonic()
        else:
            # make and shells pass on a signal that the terminal has already sent to the whole group.
            self._repeated |= time.monotonic() - self._at > 0.5

    def requested(self) -> bool:
        return self.signal is not None

    def out_of_patience(self) -> bool:
        """Schedulers commonly follow SIGTERM with SIGKILL after 30 seconds."""
        return self._repeated or (self.requested() and time.monotonic() - self._at > 25)
