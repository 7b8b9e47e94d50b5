"""Ctrl-C and SIGTERM as a request to stop, which a sweep obeys where it is safe to."""

import signal
import time
from types import FrameType

from relvae.process import hears_signals


class Interruption:
    """The signal that a launch has heard, if any, and the handlers that it stands in for."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._at = 0.0
        self._repeated = False
        self._handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def listen(self) -> None:
        if hears_signals():
            for number in self._handlers:
                signal.signal(number, self._hear)

    def pass_on(self) -> None:
        """Put the caller's handlers back, and give them the signal that was held up while the sweep saved."""
        if hears_signals():
            for number, handler in self._handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.signal:
            signal.raise_signal(self.signal)
            raise KeyboardInterrupt  # The handler let it pass, and the sweep has not ended.

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal = number
            self._at = time.monotonic()
        else:
            # make and shells pass on a signal that the terminal has already sent to the whole group.
            self._repeated |= time.monotonic() - self._at > 0.5

    def requested(self) -> bool:
        return self.signal is not None

    def out_of_patience(self) -> bool:
        """Whether to stop waiting. Schedulers commonly follow SIGTERM with SIGKILL after 30 seconds."""
        return self._repeated or (self.requested() and time.monotonic() - self._at > 25)
