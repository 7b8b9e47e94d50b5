"""What has happened, durably: an Optuna study for each cell and role, in one journal.

A worker's update is one journal line that holds its outcome too, and Optuna is told after. So whichever
line a crash falls between, the next launch can finish the telling.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from relvae.errors import InputError, notice
from sweeps.record import lock, migration, run_ids
from sweeps.record.distributions import distributions, to_params, within
from sweeps.record.journal_file import JournalFile, drop_partial_line
from sweeps.record.manifest import Manifest, read_manifest
from sweeps.record.messages import State, Update
from sweeps.record.trial import Key, Role, Trial
from sweeps.spec.cells import Cell
from sweeps.spec.stopping import EarlyEnd, trials_without_gain

JOURNAL = "optuna.log"
UPDATES = "report/"  # With a count, the attribute of an Optuna trial that holds an update.
TOLD_AS = {
    State.FINISHED: TrialState.COMPLETE,
    State.PRUNED: TrialState.PRUNED,
    State.UNFIT: TrialState.FAIL,
    State.DIVERGED: TrialState.FAIL,
    State.FAILED: TrialState.FAIL,
}


@contextmanager
def driving(folder: Path) -> Iterator[None]:
    """Be the sweep's only writer."""
    with lock.held(folder):
        drop_partial_line(folder / JOURNAL)
        yield


def has_begun(folder: Path) -> bool:
    """Whether anything has been recorded. Until then, a sweep is bound to no spec."""
    return (folder / JOURNAL).is_file() and (folder / JOURNAL).stat().st_size > 0


def study_name(cell: str, role: Role) -> str:
    return cell if role is Role.SEARCH else f"{cell} ({role})"


class Record:
    """A sweep's trials, as its journal has them. Anyone may read it, but write only inside `driving`.

    `run_ids` are the trials' runs in MLflow, as far as known.
    """

    def __init__(self, folder: Path, manifest: Manifest, live_launch: int | None = None) -> None:
        self.folder = folder
        self.manifest = manifest
        self.trials: dict[Key, Trial] = {}
        self.run_ids: dict[Key, str] = {}
        self._studies: dict[str, optuna.Study] = {}
        self._by_study: dict[tuple[str, Role], list[Trial]] = {}
        self._unwritten_seconds: dict[Key, float] = {}
        # These are looked at first, since a driver may be adding trials.
        mirrored = run_ids.read(folder)
        has_run = any(folder.glob("trials/*/*/*"))
        try:
            self._storage = JournalStorage(JournalFile(folder / JOURNAL))
            existing = set(optuna.get_all_study_names(self._storage))
            for cell, role in itertools.product(manifest.cells, Role):
                if study_name(cell.name, role) in existing:
                    self._load(cell.name, role, live_launch)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / JOURNAL} is damaged: {error}. Restore it from a copy.") from error
        self.run_ids |= mirrored
        if not self.trials and (has_run or mirrored):
            raise InputError(
                f"{folder / JOURNAL} is missing or empty, and it is the record of this sweep's trials. Restore it from "
                f"a copy or, to start over, run `relvae delete {folder.name}`."
            )
        lost = mirrored.keys() - self.trials.keys()
        if lost:
            notice(
                f"{folder / JOURNAL} lacks {len(lost)} of the runs that this sweep has had: it is an older copy, or "
                "was cut short. Restore a newer one, or the next launch runs them again."
            )

    @classmethod
    def read(cls, folder: Path) -> "Record":
        manifest = read_manifest(folder)
        return cls(folder, manifest, manifest.launch if lock.has_driver(folder) else None)

    def _load(self, cell: str, role: Role, live_launch: int | None) -> None:
        name = study_name(cell, role)
        study = self._studies[name] = optuna.load_study(study_name=name, storage=self._storage)
        for number, run_id in migration.run_ids_in(study.user_attrs).items():
            self.run_ids[Key(cell, role, number)] = run_id
        for frozen in study.get_trials(deepcopy=False):
            if "start" in frozen.user_attrs:
                self._put(_replay(cell, role, frozen, live_launch))

    def _put(self, trial: Trial) -> Trial:
        self.trials[trial.key] = trial
        in_order = self._by_study.setdefault((trial.cell, trial.role), [])
        if trial.number < len(in_order):
            in_order[trial.number] = trial
        else:
            in_order.append(trial)
        return trial

    def of(self, cell: Cell, role: Role = Role.SEARCH) -> list[Trial]:
        return list(self._by_study.get((cell.name, role), ()))

    def study(self, cell: str, role: Role = Role.SEARCH) -> optuna.Study:
        name = study_name(cell, role)
        if name not in self._studies:
            direction = StudyDirection.MAXIMIZE if self.manifest.spec.objective.maximise else StudyDirection.MINIMIZE
            self._studies[name] = optuna.create_study(study_name=name, storage=self._storage, direction=direction)
        return self._studies[name]

    def _trial_id(self, key: Key) -> int:
        study_id = self._storage.get_study_id_from_name(study_name(key.cell, key.role))
        return self._storage.get_trial_id_from_study_id_trial_number(study_id, key.number)

    def spent(self, cell: Cell) -> int:
        """How much of its budget the cell has had. Another try at a failed trial takes none."""
        return sum(trial.retrains is None for trial in self.of(cell))

    def budget(self, cell: Cell) -> int:
        """How many search trials the cell gets. Once its search has ended early, that is those that it has had."""
        return self.spent(cell) if self.early_end(cell) else self.manifest.budget(cell)

    def early_end(self, cell: Cell) -> EarlyEnd | None:
        """Why the cell starts no more trials, though its budget has room. It follows from the journal alone."""
        spec = self.manifest.spec
        if spec.target is None and spec.patience is None:
            return None
        if self.spent(cell) >= cell.budget(spec):
            return None
        objective = spec.objective
        scores = [
            objective.merit(trial.metrics[objective.val]) if trial.finished else None
            for trial in self.of(cell)
            if trial.settled and trial.state is not State.FAILED  # A failure says nothing of the values that it had.
        ]
        best = max((score for score in scores if score is not None), default=None)
        if spec.target is not None and best is not None and best >= objective.merit(spec.target):
            return EarlyEnd.TARGET
        has_run_its_starts = self.spent(cell) >= len(spec.points)
        if spec.patience and has_run_its_starts and trials_without_gain(scores) >= spec.patience:
            return EarlyEnd.PATIENCE
        return None

    def add(self, cell: Cell, config: dict[str, Any], role: Role = Role.SEARCH, retrains: int | None = None) -> Trial:
        """Start the cell's next trial. It is added whole, since a stored study refuses to suggest from new ranges."""
        key = Key(cell.name, role, len(self.of(cell, role)))
        study = self.study(cell.name, role)
        start = {"config": config, "confirms": retrains, "time": time.time(), "launch": self.manifest.launch}
        try:
            # Optuna may have the trial already, without a start.
            self._storage.set_trial_user_attr(self._trial_id(key), "start", start)
        except KeyError:
            point = cell.point(config) if role is Role.SEARCH else {}
            params = to_params(point) if within(cell, point) else {}
            ranges = {field: bounds for field, bounds in distributions(cell).items() if field in params}
            study.add_trial(
                optuna.create_trial(
                    state=TrialState.RUNNING, params=params, distributions=ranges, user_attrs={"start": start}
                )
            )
        return self._put(_replay(cell.name, role, self._storage.get_trial(self._trial_id(key)), self.manifest.launch))

    def resume(self, trial: Trial) -> Trial:
        self._storage.set_trial_user_attr(self._trial_id(trial.key), "launch", self.manifest.launch)
        return self._put(replace(trial, state=State.RUNNING))

    def interrupt(self, trial: Trial) -> Trial:
        """Mark a trial as waiting. Nothing is written, since a trial runs only while its launch lives."""
        return self._put(replace(trial, state=State.INTERRUPTED, updated=time.time()))

    def update(self, trial: Trial, update: Update) -> Trial:
        """Record an update. One without a result is not written, so that the journal does not grow with time."""
        update = replace(update, time=time.time())
        earlier_seconds = self._unwritten_seconds.pop(trial.key, 0.0)
        if not (update.rows or update.outcome or update.environment):
            self._unwritten_seconds[trial.key] = earlier_seconds + update.seconds
            return self._put(trial.after(update))
        trial_id = self._trial_id(trial.key)
        line = replace(update, seconds=earlier_seconds + update.seconds).plain()
        count = sum(key.startswith(UPDATES) for key in self._storage.get_trial(trial_id).user_attrs)
        self._storage.set_trial_user_attr(trial_id, f"{UPDATES}{count}", line)
        trial = self._put(trial.after(update))
        self.tell(trial)
        return trial

    def tell(self, trial: Trial) -> None:
        """Give Optuna the scores and the outcome that it does not have yet."""
        trial_id = self._trial_id(trial.key)
        frozen = self._storage.get_trial(trial_id)
        if frozen.state.is_finished():
            return
        objective = self.manifest.spec.objective
        for step, value in trial.curve(objective.val).items():
            if step not in frozen.intermediate_values:
                self._storage.set_trial_intermediate_value(trial_id, step, value)
        if trial.settled:
            score = trial.latest(objective.val) if trial.finished else None
            self.study(trial.cell, trial.role).tell(trial.number, score, TOLD_AS[trial.state])


def _replay(cell: str, role: Role, frozen: FrozenTrial, live_launch: int | None) -> Trial:
    count = sum(key.startswith(UPDATES) for key in frozen.user_attrs)
    updates = [frozen.user_attrs.get(f"{UPDATES}{index}", {}) for index in range(count)]
    has_outcome = any("outcome" in update for update in updates)
    if {} in updates or (frozen.state.is_finished() and not has_outcome):
        raise ValueError(f"a line of trial {frozen.number} of {cell} is lost")
    start, updates = migration.upgrade_trial(frozen.user_attrs["start"], updates)
    last_launch = frozen.user_attrs.get("launch", start["launch"])
    state = State.RUNNING if last_launch == live_launch else State.INTERRUPTED
    trial = Trial(
        cell, frozen.number, start["config"], start["time"], role, start["confirms"], state, updated=start["time"]
    )
    for update in updates:
        trial = trial.after(Update.parse(update))
    return trial
