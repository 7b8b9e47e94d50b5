"""What a launch tells whoever watches it. The launch itself prints nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from relvae.errors import notice
from relvae.progress import Progress
from sweeps.record.journal import Record
from sweeps.record.trial import Trial
from sweeps.results.standings import Standings
from sweeps.search.estimate import Estimator


class SweepProgress(Progress):
    """A sweep's progress that shows nothing, and passes warnings on to Python's."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def warn(self, message: str) -> None:
        """Give a warning, but each only once."""
        if message not in self._warned:
            self._warned.add(message)
            self.show_warning(message)

    def show_warning(self, message: str) -> None:
        notice(message)

    @contextmanager
    def following(self, record: Record, estimator: Estimator) -> Iterator[None]:
        """The time in which trials run."""
        yield

    def settled(self, trial: Trial) -> None:
        pass

    def concluded(self, record: Record, standings: Standings) -> None:
        pass

    def planned(self, rows: list[dict[str, str]]) -> None:
        """A dry run's table, with a row for each cell."""
