"""What to run next. Searches come first, then finals, then confirmations, which can take long and guide nothing."""

from collections import Counter, deque

from relvae.config import RunConfig
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import Due, standing
from sweeps.search.sampling import Sampler
from sweeps.search.time_limit import TimeLimit
from sweeps.spec.cells import Cell


def awaiting_retry(record: Record) -> list[Trial]:
    """The runs that failed, and that no later run of their cell has tried again."""
    last_tries = {(trial.cell, trial.role, repr(trial.config)): trial for trial in record.trials.values()}
    return [trial for trial in last_tries.values() if trial.state is State.FAILED]


class Planner:
    """Chooses the trial for each slot that comes free."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.spec = record.manifest.spec
        self.waiting = [trial for trial in record.trials.values() if not trial.settled]
        self.time_limit: TimeLimit | None = None
        self._live: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._freed: deque[str] = deque()
        self._open = {cell.name: cell for cell in record.manifest.cells}
        self._samplers = {cell.name: Sampler(record, cell) for cell in record.manifest.cells}
        # A failure may have been the machine's, so each launch gives such a seed one more try.
        self._retried = {
            key for key, trial in record.trials.items() if key.role is not Role.SEARCH and trial.state is State.FAILED
        }

    def retry_failed(self) -> None:
        """Give each search trial that failed another try, as a new trial with its values."""
        for trial in awaiting_retry(self.record):
            if trial.role is Role.SEARCH:
                again = self.record.add(self._open[trial.cell], trial.config, retrains=trial.number)
                self.waiting.append(self.record.interrupt(again))

    def has_work(self) -> bool:
        if self.waiting:
            return True
        cells = self._open.values()
        return any(self._has_room(cell) or standing(self.record, cell).due(self._retried) for cell in cells)

    def next(self) -> Trial | None:
        cells = self._in_turn()
        trial = self._resumed(Role.SEARCH) or self._search(cells) or self._resumed(*Role) or self._retraining(cells)
        if trial:
            self._live[trial.cell] += 1
        return trial

    def release(self, trial: Trial) -> None:
        """The trial has left its slot."""
        self._live[trial.cell] -= 1
        if not trial.settled:
            self.waiting.append(self.record.interrupt(trial))
        elif trial.state is State.FAILED:
            self._failures[trial.cell] += 1
        else:
            self._freed.append(trial.cell)

    def _in_turn(self) -> list[Cell]:
        """The open cells, in the order in which they are offered a slot."""
        # A worker stays with its cell, whose graph it has compiled, and whose sampler has heard its result.
        familiar = self._freed.popleft() if self._freed else None
        cells = sorted(
            self._open.values(),
            key=lambda cell: (cell.name != familiar, self._live[cell.name] + self._failures[cell.name]),
        )
        # Against the clock the cells advance together, so that they end with equal budgets.
        return sorted(cells, key=self.record.spent) if self.time_limit else cells

    def _has_room(self, cell: Cell) -> bool:
        return self.record.spent(cell) < self.record.budget(cell)

    def _resumed(self, *roles: Role) -> Trial | None:
        for trial in self.waiting:
            if trial.role in roles:
                self.waiting.remove(trial)
                return self.record.resume(trial)
        return None

    def _search(self, cells: list[Cell]) -> Trial | None:
        for cell in filter(self._has_room, cells):
            if self.time_limit is None or self.time_limit.admits(cell):
                return self.record.add(cell, self._samplers[cell.name].next_config())
        return None

    def _retraining(self, cells: list[Cell]) -> Trial | None:
        """A run of any cell's final, or else the first confirmation that is due."""
        confirmation = None
        for cell in cells:
            result = standing(self.record, cell)
            due = result.due(self._retried)
            if not due:
                if result.decided:
                    del self._open[cell.name]
            elif due[0].role is Role.FINAL or self.spec.finalists == 1:
                return self._start(cell, due[0])
            elif confirmation is None:
                confirmation = cell, due[0]
        return self._start(*confirmation) if confirmation else None

    def _start(self, cell: Cell, due: Due) -> Trial:
        config = RunConfig.parse(due.original.config)
        if due.role is Role.CONFIRMATION:
            config = self.spec.confirming(config)
        return self.record.add(cell, config.replace({"seed": due.seed}).plain(), due.role, due.original.number)
