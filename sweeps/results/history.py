"""A cell's trials as an Optuna study in memory, under today's ranges. A stored study is bound to its first ones."""

import logging

import optuna
from optuna.trial import FrozenTrial, TrialState

from relvae.process import log_level
from sweeps.record.distributions import distributions, to_params, within
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.spec.cells import Cell

# TPE ignores a failure, so it would take a region that diverges for unexplored. Pruned without a score is the worst.
SEEN_AS = {
    State.RUNNING: TrialState.RUNNING,
    State.INTERRUPTED: TrialState.RUNNING,
    State.FINISHED: TrialState.COMPLETE,
    State.PRUNED: TrialState.PRUNED,
    State.DIVERGED: TrialState.PRUNED,
}


def study_of(record: Record, cell: Cell) -> optuna.Study:
    with log_level("optuna", logging.ERROR):
        study = optuna.create_study(direction="maximize" if record.manifest.spec.objective.maximise else "minimize")
    study.add_trials(_frozen(record, cell))
    return study


def _frozen(record: Record, cell: Cell) -> list[FrozenTrial]:
    objective, ranges = record.manifest.spec.objective.val, distributions(cell)
    return [
        optuna.create_trial(
            state=SEEN_AS[trial.state],
            value=trial.latest(objective) if trial.finished else None,
            params=to_params(cell.point(trial.config)),
            distributions=ranges,
            intermediate_values={} if trial.state is State.DIVERGED else trial.curve(objective),
        )
        for trial in record.of(cell)
        if trial.state in SEEN_AS and within(cell, cell.point(trial.config))
    ]
