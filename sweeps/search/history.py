"""A cell's trials as an Optuna study in memory, under today's ranges. A stored study is bound to its first ones."""

import logging

import optuna
from optuna.trial import TrialState

from relvae.process import log_level
from sweeps.record.distributions import distributions, to_params, within
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Trial
from sweeps.spec.cells import Cell

# TPE ignores a failure, so it would take a region of dead models for unexplored. Pruned without a score is the worst.
SEEN_AS = {
    State.RUNNING: TrialState.RUNNING,
    State.INTERRUPTED: TrialState.RUNNING,
    State.FINISHED: TrialState.COMPLETE,
    State.PRUNED: TrialState.PRUNED,
    State.UNFIT: TrialState.PRUNED,
    State.DIVERGED: TrialState.PRUNED,
}


class History:
    """A cell's study, which `catch_up` extends. `has_a_score` is false while all its trials are running or dead."""

    def __init__(self, record: Record, cell: Cell) -> None:
        self.record = record
        self.cell = cell
        self.objective = record.manifest.spec.objective
        with log_level("optuna", logging.ERROR):
            self.study = optuna.create_study(direction="maximize" if self.objective.maximise else "minimize")
        self.has_a_score = False
        self._ranges = distributions(cell)
        self._settled: set[int] = set()
        self._running: dict[int, int] = {}  # The study's number for each of the record's running trials.

    def catch_up(self) -> optuna.Study:
        for trial in self.record.of(self.cell):
            if trial.number in self._settled:
                continue
            if trial.settled:
                self._settled.add(trial.number)
                if trial.number in self._running:
                    self.study.tell(self._running.pop(trial.number), state=TrialState.FAIL)  # So TPE ignores it.
                self._add(trial)
            elif trial.number not in self._running and self._add(trial):
                self._running[trial.number] = self.study.get_trials(deepcopy=False)[-1].number
        return self.study

    def _add(self, trial: Trial) -> bool:
        """Whether the study takes the trial. It takes none that failed, or that lies outside today's ranges."""
        point = self.cell.point(trial.config)
        if trial.state not in SEEN_AS or not within(self.cell, point):
            return False
        curve = trial.curve(self.objective.val) if trial.state in (State.FINISHED, State.PRUNED) else {}
        if trial.state is State.PRUNED and any(map(self.objective.is_trivial, curve.values())):
            curve = {}  # It has learned nothing, though it may score over those that have begun to.
        self.has_a_score |= bool(curve)
        self.study.add_trial(
            optuna.create_trial(
                state=SEEN_AS[trial.state],
                value=trial.latest(self.objective.val) if trial.finished else None,
                params=to_params(point),
                distributions={field: self._ranges[field] for field in point},
                intermediate_values=curve,
            )
        )
        return True
