"""What has happened, durably: one Optuna study per cell, and one for its confirmation, in one journal.

A worker's report is one journal line that holds its outcome too, and Optuna is told after. So whichever
line a crash falls between, the next launch can finish the telling.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from relvae.errors import InputError, RunError
from sweeps.cells import Cell
from sweeps.manifest import Manifest, read_manifest

JOURNAL, LOCK = "optuna.log", "driver.lock"
OUTCOMES = {
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}
Key = tuple[str, bool, int]
Sample = Callable[[optuna.Trial], dict[str, Any]]


@dataclass(frozen=True)
class Trial:
    """A snapshot, so other threads can read it. `confirms` is the winner that a confirmation run retrains."""

    cell: str
    number: int
    config: dict[str, Any]
    started: float
    confirms: int | None = None
    state: str = "interrupted"
    step: int = 0
    history: dict[int, dict[str, float]] = field(default_factory=dict)
    times: dict[int, float] = field(default_factory=dict)
    updated: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return self.cell, self.confirms is not None, self.number

    @property
    def settled(self) -> bool:
        return self.state in OUTCOMES

    @property
    def metrics(self) -> dict[str, float]:
        return self.history.get(self.step, {})

    def curve(self, metric: str) -> dict[int, float]:
        return {step: row[metric] for step, row in self.history.items() if metric in row}

    def latest(self, metric: str) -> float | None:
        values = [] if self.state in ("diverged", "failed") else list(self.curve(metric).values())
        return values[-1] if values else None

    def after(self, report: dict[str, Any]) -> "Trial":
        rows = {int(step): row for step, row in report.get("rows", {}).items()}
        return replace(
            self,
            state=report.get("outcome", self.state),
            step=max(self.step, report["step"]),
            history=self.history | rows,
            times=self.times | dict.fromkeys(rows, report["time"]),
            updated=report["time"],
            seconds=self.seconds + report.get("seconds", 0),
            error=report.get("error"),
            config=report.get("config", self.config),
            environment=report.get("environment", self.environment),
        )


class _Journal(JournalFileBackend):
    """Optuna's own lock outlives a killed writer by 30 s, and the driver's lock makes it needless."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), lock_obj=threading.Lock())  # type: ignore[arg-type]
        self.failure: OSError | None = None

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        # A failed write may have left half a line, and nothing may follow that.
        if self.failure is None:
            try:
                return super().append_logs(logs)
            except OSError as error:
                self.failure = error
        raise RunError(f"cannot write {self._file_path}: {self.failure}. Free some space, then resume.")


@contextmanager
def driving(folder: Path) -> Iterator[None]:
    """Be the sweep's only writer. The system frees the lock however this process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / LOCK).acquire(timeout=1)
    except filelock.Timeout:
        raise InputError(
            f"another driver is running the sweep in {folder}. Watch it with `relvae trials`, or stop it first."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}. Choose another --root.") from error
    with held:
        if (journal := folder / JOURNAL).exists():
            with journal.open("rb+") as file:
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        yield


def _has_driver(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK, timeout=0.1):
            return False
    except filelock.Timeout:
        return True
    except OSError:
        return False


def study_name(cell: str, confirming: bool) -> str:
    return f"{cell} (confirmation)" if confirming else cell


class Record:
    """Anyone may read it. Write only inside `driving`."""

    def __init__(self, folder: Path, manifest: Manifest, live_launch: int | None = None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.folder, self.manifest = folder, manifest
        self.trials: dict[Key, Trial] = {}
        self.run_ids: dict[Key, str] = {}
        self._studies: dict[str, optuna.Study] = {}
        self._by_study: dict[tuple[str, bool], list[Trial]] = {}
        try:
            self._storage = JournalStorage(_Journal(folder / JOURNAL))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / JOURNAL} is damaged: {error}. Restore it from a copy.") from error
        existing = set(optuna.get_all_study_names(self._storage))
        for cell in manifest.cells:
            for confirming in (False, True):
                if study_name(cell.name, confirming) in existing:
                    self._load(cell.name, confirming, live_launch)

    @classmethod
    def read(cls, folder: Path) -> "Record":
        manifest = read_manifest(folder)
        return cls(folder, manifest, manifest.launch if _has_driver(folder) else None)

    def _load(self, cell: str, confirming: bool, live_launch: int | None) -> None:
        name = study_name(cell, confirming)
        study = self._studies[name] = optuna.load_study(study_name=name, storage=self._storage)
        for key, run_id in study.user_attrs.items():
            if key.startswith("run_id/"):
                self.run_ids[cell, confirming, int(key.removeprefix("run_id/"))] = run_id
        for frozen in study.get_trials(deepcopy=False):
            if "start" in frozen.user_attrs:
                self._put(_replay(cell, frozen, live_launch))

    def _put(self, trial: Trial) -> Trial:
        self.trials[trial.key] = trial
        self._by_study.setdefault(trial.key[:2], [])[trial.number : trial.number + 1] = [trial]
        return trial

    def of(self, cell: Cell, confirming: bool = False) -> list[Trial]:
        return list(self._by_study.get((cell.name, confirming), ()))

    def study(self, cell: str, confirming: bool = False) -> optuna.Study:
        name = study_name(cell, confirming)
        if name not in self._studies:
            direction = StudyDirection.MAXIMIZE if self.manifest.spec.metric.maximise else StudyDirection.MINIMIZE
            self._studies[name] = optuna.create_study(study_name=name, storage=self._storage, direction=direction)
        return self._studies[name]

    def _trial_id(self, key: Key) -> int:
        study_id = self._storage.get_study_id_from_name(study_name(*key[:2]))
        return self._storage.get_trial_id_from_study_id_trial_number(study_id, key[2])

    def add(self, cell: Cell, sample: Sample, confirms: int | None = None) -> Trial:
        """Start the cell's next trial, with the config that `sample` gives."""
        key = (cell.name, confirms is not None, len(self.of(cell, confirms is not None)))
        study = self.study(*key[:2])
        try:
            asked = optuna.Trial(study, self._trial_id(key))  # Asked for just before a crash.
        except KeyError:
            asked = study.ask()
        start = {
            "config": sample(asked),
            "confirms": confirms,
            "time": time.time(),
            "launch": self.manifest.launch,
        }
        asked.set_user_attr("start", start)
        return self._put(_replay(cell.name, self._storage.get_trial(self._trial_id(key)), self.manifest.launch))

    def resume(self, trial: Trial) -> Trial:
        self._storage.set_trial_user_attr(self._trial_id(trial.key), "launch", self.manifest.launch)
        return self._put(replace(trial, state="running"))

    def interrupt(self, trial: Trial) -> Trial:
        """Nothing is written: a trial is running only while the launch that started it lives."""
        return self._put(replace(trial, state="interrupted", updated=time.time()))

    def report(self, trial: Trial, report: dict[str, Any]) -> Trial:
        report = report | {"time": time.time()}
        trial_id = self._trial_id(trial.key)
        count = sum(key.startswith("report/") for key in self._storage.get_trial(trial_id).user_attrs)
        self._storage.set_trial_user_attr(trial_id, f"report/{count}", report)
        trial = self._put(trial.after(report))
        self.tell(trial)
        return trial

    def tell(self, trial: Trial) -> None:
        """Give Optuna the scores and the outcome that it does not have yet."""
        trial_id = self._trial_id(trial.key)
        frozen = self._storage.get_trial(trial_id)
        if frozen.state.is_finished():
            return
        objective = self.manifest.spec.objective
        for step, value in trial.curve(objective).items():
            if step not in frozen.intermediate_values:
                self._storage.set_trial_intermediate_value(trial_id, step, value)
        if trial.settled:
            score = trial.latest(objective) if trial.state == "finished" else None
            self.study(*trial.key[:2]).tell(trial.number, score, OUTCOMES[trial.state])

    def set_run_id(self, trial: Trial, run_id: str) -> None:
        # On the study, since MLflow may catch up after the trial has ended and can no longer change.
        if self.run_ids.get(trial.key) != run_id:
            self.study(*trial.key[:2]).set_user_attr(f"run_id/{trial.number}", run_id)
            self.run_ids[trial.key] = run_id


def _replay(cell: str, frozen: FrozenTrial, live_launch: int | None) -> Trial:
    start = frozen.user_attrs["start"]
    state = "running" if frozen.user_attrs.get("launch", start["launch"]) == live_launch else "interrupted"
    trial = Trial(cell, frozen.number, start["config"], start["time"], start["confirms"], state, updated=start["time"])
    for key, report in frozen.user_attrs.items():
        if key.startswith("report/"):
            trial = trial.after(report)
    return trial
