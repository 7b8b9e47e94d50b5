"""How many trials fit into `time_limit`, with time left to choose and confirm the winners."""

import time

from sweeps.search.estimate import Estimator
from sweeps.spec.cells import Cell

MARGIN = 1.3  # On the estimate.


class TimeLimit:
    """The judge of whether a trial fits before `deadline`, on the monotonic clock. Each cell's first always does."""

    def __init__(self, estimator: Estimator, deadline: float) -> None:
        self.estimator = estimator
        self.record = estimator.record
        self.deadline = deadline
        spent = [self.record.spent(cell) for cell in self.record.manifest.cells if cell.search]
        self._admitted = max(1, min(spent, default=1))  # The trials that every cell may have.

    def admits(self, cell: Cell) -> bool:
        """Whether there is time for this trial in every cell. If not, the record is told that the search is over.

        The driver's timings alone end no search: until a trial has finished, the next ones just wait.
        """
        spent = self.record.spent(cell)
        if spent < self._admitted:
            return True
        end = time.monotonic() + MARGIN * self.estimator.seconds_left(most_trials=spent + 1)
        if end <= self.deadline:
            self._admitted = spent + 1
            return True
        trials = self.record.trials.values()
        if any(trial.finished for trial in trials) or all(trial.settled for trial in trials):
            self.record.manifest = self.record.manifest.model_copy(update={"trials_in_time": spent})
            self.record.manifest.write(self.record.folder)
        return False
