"""How many trials fit into `time_limit`, with time left to choose and confirm the winners."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sweeps.record.journal import Record
from sweeps.record.trial import Role
from sweeps.results.standings import FINAL_SEEDS
from sweeps.spec.cells import Cell
from sweeps.spec.spec import Spec

MARGIN = 1.3  # On all that is foreseen.
HANDOVER_SECONDS = 1.0  # What Ray and the storage add to a run.


class Cost(NamedTuple):
    """The seconds that one whole run of a cell takes, as timed on the driver."""

    trial: float
    confirmation: float


def makespan(runs: Sequence[tuple[float, float]], slots: int) -> float:
    """The time for `runs`, which are counts with their seconds. The last to start may be the longest."""
    seconds = [(count, each + HANDOVER_SECONDS) for count, each in runs if count]
    longest = max((each for _, each in seconds), default=0)
    return (sum(count * each for count, each in seconds) - longest) / max(1, slots) + longest


def final_runs(spec: Spec, cell: Cell) -> int:
    finalists = min(spec.finalists, cell.budget(spec))
    return finalists * FINAL_SEEDS if finalists > 1 else 0


class Timetable:
    """The judge of whether a trial fits before `deadline`, on the monotonic clock. Each cell's first always does."""

    def __init__(self, record: Record, costs: Mapping[str, Cost], deadline: float, slots: Callable[[], int]) -> None:
        self.record, self.costs, self.deadline, self.slots = record, costs, deadline, slots
        self._admitted = max(1, min(map(record.spent, self._searching()), default=1))

    def _searching(self) -> list[Cell]:
        return [cell for cell in self.record.manifest.cells if cell.search]

    def admits(self, cell: Cell) -> bool:
        """Whether there is time for this trial in every cell. If not, the record is told that the search is over.

        The driver's timings alone end no search: until a trial has finished, the next ones just wait.
        """
        number = self.record.spent(cell)
        if number >= self._admitted and time.monotonic() + MARGIN * self._needed(number + 1) > self.deadline:
            trials = self.record.trials.values()
            if any(trial.finished for trial in trials) or all(trial.settled for trial in trials):
                self.record.manifest = self.record.manifest.model_copy(update={"trials_in_time": number})
                self.record.manifest.write(self.record.folder)
            return False
        self._admitted = max(self._admitted, number + 1)
        return True

    def _needed(self, trials: int) -> float:
        spec, pace = self.record.manifest.spec, self._pace()
        searches, finals, confirmations = [], [], []
        for cell in self.record.manifest.cells:
            cost, unsettled = self.costs[cell.name], sum(not trial.settled for trial in self.record.of(cell))
            new = max(0, min(trials, cell.budget(spec)) - self.record.spent(cell))
            searches.append((new + unsettled, pace * cost.trial))
            finals.append((final_runs(spec, cell), pace * cost.trial))
            confirmations.append((spec.confirm_seeds, pace * cost.confirmation))
        return sum(makespan(runs, self.slots()) for runs in (searches, finals, confirmations))

    def _pace(self) -> float:
        """How much longer than on the driver the finished trials took on the workers."""
        finished = [trial for trial in self.record.trials.values() if trial.finished and trial.role is Role.SEARCH]
        foreseen = sum(self.costs[trial.cell].trial for trial in finished)
        return sum(trial.seconds for trial in finished) / foreseen if finished else 1
