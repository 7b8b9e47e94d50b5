"""How long the rest of a sweep will take. The dry run, the live display and `time_limit` all ask here."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sweeps.record.journal import Record
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import FINAL_SEEDS, standing
from sweeps.spec.cells import SHARE_NOT_PRUNED, Cell
from sweeps.spec.spec import Spec

HANDOVER_SECONDS = 1.0  # What Ray and the storage add to a run.


class StepSeconds(NamedTuple):
    """The seconds that a step takes in a cell's trials and in its confirmations, with its share of the evaluations."""

    trial: float
    confirmation: float


class Batch(NamedTuple):
    """A number of runs that have yet to end, and the seconds that each still needs."""

    runs: int
    seconds: float


def final_runs(spec: Spec, cell: Cell) -> int:
    """How many runs the cell's final has."""
    finalists = min(spec.finalists, cell.budget(spec))
    return finalists * FINAL_SEEDS if finalists > 1 else 0


def _makespan(batches: Sequence[Batch], slots: int) -> float:
    """The time in which the slots get through all the runs, if the longest starts last."""
    longest = max((batch.seconds + HANDOVER_SECONDS for batch in batches if batch.runs), default=0)
    total = sum(batch.runs * (batch.seconds + HANDOVER_SECONDS) for batch in batches)
    return (total - longest) / max(1, slots) + longest


class Estimator:
    """An estimate of a sweep's remaining time: the steps that are left, at the speed of the runs most like them.

    Args:
        slots: Gives the number of trials that can run at once.
        timed: Each cell's speed as timed on the driver, which the workers' own speed then corrects. Without it,
            there is no estimate until a run has made a step.
    """

    def __init__(
        self, record: Record, slots: Callable[[], int], timed: Mapping[str, StepSeconds] | None = None
    ) -> None:
        self.record = record
        self.slots = slots
        self.timed = timed

    def can_tell(self) -> bool:
        return self.timed is not None or bool(self._begun())

    def seconds_left(self, most_trials: int | None = None) -> float:
        """The time until the sweep's end. With `most_trials` a cell, it counts on none of those being pruned."""
        stages = self._stages(most_trials)
        return sum(_makespan(batches, self.slots()) for batches in stages.values())

    def share_done(self) -> float:
        """The share of the workers' time that has been spent."""
        done = sum(trial.seconds for trial in self._begun())
        if not done:
            return 0.0
        left = sum(batch.runs * batch.seconds for batches in self._stages(None).values() for batch in batches)
        return done / (done + left)

    def _begun(self) -> list[Trial]:
        return [trial for trial in list(self.record.trials.values()) if trial.step and trial.seconds]

    def _stages(self, most_trials: int | None) -> dict[Role, list[Batch]]:
        """The runs that have yet to end, by stage. Each stage waits for the one before it."""
        stages: dict[Role, list[Batch]] = {role: [] for role in Role}
        begun = self._begun()
        for cell in self.record.manifest.cells:
            for role, (runs, steps) in self._unstarted(cell, most_trials).items():
                a_step = self._step_seconds(cell, role, begun)
                stages[role].append(Batch(max(0, runs), steps * a_step))
                for trial in self.record.of(cell, role):
                    if not trial.settled:
                        stages[role].append(Batch(1, (trial.config["steps"] - trial.step) * a_step))
        return stages

    def _unstarted(self, cell: Cell, most_trials: int | None) -> dict[Role, tuple[int, float]]:
        """For each stage of a cell, the runs that have yet to start, and the steps that each is expected to take."""
        spec = self.record.manifest.spec
        result = standing(self.record, cell)
        steps = result.winner.config["steps"] if result.winner else cell.typical().steps

        trials = self.record.budget(cell)
        trial_steps = steps
        if most_trials is not None:
            trials = min(trials, most_trials)
        elif cell.rungs(spec):
            reached = [trial.step for trial in result.trials if trial.settled]
            trial_steps = statistics.fmean(reached) if reached else SHARE_NOT_PRUNED * steps

        finals = final_runs(spec, cell) - sum(len(finalist.runs) for finalist in result.finalists)
        confirmations = spec.confirm_seeds
        if result.decided:
            finals = 0
            confirmations = len(result.seeds) - len(result.retrainings)
        return {
            Role.SEARCH: (trials - self.record.spent(cell), trial_steps),
            Role.FINAL: (finals, steps),
            Role.CONFIRMATION: (confirmations, spec.confirm.get("steps", steps)),
        }

    def _step_seconds(self, cell: Cell, role: Role, begun: list[Trial]) -> float:
        """The driver's timing, corrected by a median. A mean would count a worker's compiling for every run."""
        slowdowns = [
            trial.seconds / trial.step / self._timed(trial.cell, trial.role) for trial in _most_alike(cell, role, begun)
        ]
        return self._timed(cell.name, role) * statistics.median_low(slowdowns or [1])

    def _timed(self, cell: str, role: Role) -> float:
        if self.timed is None:
            return 1  # All are taken to be equally fast, so a slowdown is a step's own time.
        return self.timed[cell].confirmation if role is Role.CONFIRMATION else self.timed[cell].trial


def _most_alike(cell: Cell, role: Role, begun: list[Trial]) -> list[Trial]:
    """The runs that say most about the cell's next run of this role. Only a finished one has had its evaluations."""
    candidates = [trial for trial in begun if trial.cell == cell.name] or begun
    finished = [trial for trial in candidates if trial.finished]
    confirms = role is Role.CONFIRMATION
    of_its_kind = [trial for trial in finished if (trial.role is Role.CONFIRMATION) == confirms]
    return of_its_kind or finished or candidates
