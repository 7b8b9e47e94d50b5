"""One launch of a sweep, new or resumed, from its checked spec to its winners."""

import math
import signal
import time
import traceback
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from relvae.engine.hardware import choose_device
from relvae.errors import InputError, RunError, Stopped
from relvae.runs import precision
from sweeps.cluster import connection, shipping, slots
from sweeps.launch import drawing, forecast
from sweeps.launch.background import Follower
from sweeps.launch.opening import open_record
from sweeps.launch.plan import Options
from sweeps.launch.signals import Interruption
from sweeps.record import lock
from sweeps.record.journal import Record, driving
from sweeps.record.roots import store_uri, without_password
from sweeps.record.storage import MARKER, Storage, signature
from sweeps.record.trial import Key
from sweeps.results import caveats
from sweeps.results.retention import Janitor
from sweeps.results.standings import standings
from sweeps.results.wording import counted
from sweeps.search.estimate import Estimator
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.search.time_limit import TimeLimit
from sweeps.spec.preflight import CheckedSweep

if TYPE_CHECKING:
    from sweeps.cluster.fleet import RayFleet
    from sweeps.tracking.mirror import Mirror

HEAD_START_SECONDS = 5
WRAP_UP_SECONDS = 15  # Of `time_limit`, for saving, the report and MLflow.


def launch(checked: CheckedSweep, options: Options, progress: SweepProgress) -> None:
    """Run a sweep. After Ctrl-C or SIGTERM it saves, and then passes the signal on to the process's own handler."""
    folder = options.root / checked.spec.name
    interruption = Interruption()
    try:
        with driving(folder):
            record = open_record(checked, options, progress)
            _Launch(record, checked, options, progress, interruption).run()
    finally:
        interruption.pass_on()


class _Launch:
    """The stages of a launch: training on Ray, then tidying, the figures, the report and MLflow, then the verdict."""

    def __init__(
        self,
        record: Record,
        checked: CheckedSweep,
        options: Options,
        progress: SweepProgress,
        interruption: Interruption,
    ) -> None:
        self.record = record
        self.checked = checked
        self.options = options
        self.progress = progress
        self.interruption = interruption
        self.uri = store_uri(options.root, options.tracking_uri)
        self.error: RunError | None = None
        self._mirror: Follower | None = None
        self._drawn: set[Key] = set()  # The winners that have their figures. The mirror reads it.
        self._trained = False
        self._ended = False
        self._damaged = False
        allowed = record.manifest.spec.seconds_allowed
        self._deadline = options.began + allowed - WRAP_UP_SECONDS if allowed else math.inf

    def run(self) -> None:
        record = self.record
        spec = self.record.manifest.spec
        planner = Planner(record)
        if self.options.retry_failed:
            planner.retry_failed()
        size = f"{counted(len(record.manifest.cells), 'cell')}, {counted(spec.trials, 'trial')} each"
        if record.trials:
            done = sum(trial.settled for trial in record.trials.values())
            runs = f"{done} runs are done and {len(planner.waiting)} go on"
            self.progress.say(f"Resuming {spec.name} in {record.folder}: {size}; {runs}.")
        else:
            self.progress.say(f"Starting {spec.name} in {record.folder}: {size}.")
        self.interruption.listen()
        try:
            if planner.has_work():
                self._train(planner)
        except SystemExit as stop:  # From the SIGTERM handler that ray.init sets, before ours is back.
            if stop.code != signal.SIGTERM:
                raise
            self.interruption.signal = signal.SIGTERM
        lock.check_not_replaced(record.folder)
        self._trained = True
        self._wrap_up()
        self._conclude()

    def _must_stop(self) -> bool:
        return self.interruption.requested() or time.monotonic() > self._deadline

    def _train(self, planner: Planner) -> None:
        record = self.record
        options = self.options
        storage = Storage.of(self.record)
        code = shipping.bundle(self.checked.modules)
        try:
            storage.write(MARKER, signature(record.folder).encode())
        except OSError as error:
            raise InputError(f"cannot write to the storage {storage.uri}: {error}. Check --storage.") from error
        includes = list(self.checked.modules.values())
        with connection.connected(options.address, includes, record.folder / "ray.log"):
            self.interruption.listen()
            from sweeps.cluster.fleet import Needs, RayFleet

            request = slots.request_for(record.manifest.spec.resources, slots.nodes(), options.wait_for_nodes)
            if options.address and not options.wait_for_nodes:
                slots.check_memory(self.checked, slots.nodes())
            if not options.address and not request["gpu"]:
                precision.remark_on_the_cpu(self.checked.configs(), self.progress)
            gpu_bytes = slots.gpu_bytes(self.checked) if request["gpu"] else 0
            needs = Needs(request, storage, code, self.checked.imported_by_trials(), gpu_bytes)
            with closing(RayFleet(needs, self.progress.warn, not options.address, options.wait_for_nodes)) as fleet:
                fleet.await_first_checks(self._must_stop)
                self.progress.say(f"{fleet.slots()} slots of {request['cpu']:g} CPU and {request['gpu']:g} GPU.")
                self._dispatch(planner, fleet)

    def _estimator(self, fleet: "RayFleet") -> Estimator:
        """Only a time limit needs an estimate before any trial has run, so only then are the cells timed here."""
        manifest = self.record.manifest
        if not manifest.spec.time_limit:
            return Estimator(self.record, fleet.last_count_of_slots)
        # On the CPU, since a GPU here may be the workers'.
        timings = forecast.time_cells(self.checked, manifest, choose_device("cpu"))
        return Estimator(self.record, fleet.last_count_of_slots, forecast.step_seconds(manifest, timings))

    def _dispatch(self, planner: Planner, fleet: "RayFleet") -> None:
        from sweeps.cluster.tuning import run_experiment
        from sweeps.search.dispatch import Dispatcher

        estimator = self._estimator(fleet)
        if self.record.manifest.spec.time_limit:
            planner.time_limit = TimeLimit(estimator, self._deadline)
        dispatcher = Dispatcher(self.record, planner, self.progress, fleet, bool(fleet.needs.request["gpu"]))
        mirror = self._follow_with_mlflow()
        janitor = Follower(Janitor(self.record).tidy, self._tidying_failed)
        try:
            with self.progress.following(self.record, estimator):
                run_experiment(dispatcher, fleet, self.checked.datasets, self.checked.sources, self._must_stop)
        except Exception as error:
            dispatcher.error = RunError(f"Ray stopped the sweep: {error}")
        dispatcher.interrupt_all()
        mirror.hurry()  # It works while Ray shuts down.
        janitor.finish(self.interruption.out_of_patience)
        self.error = dispatcher.error

    def _tidying_failed(self, error: Exception) -> None:
        self.progress.warn(f"old checkpoints could not be deleted: {error}")

    def _follow_with_mlflow(self) -> Follower:
        if self._mirror is None:
            from sweeps.tracking.mirror import Mirror

            mirror = Mirror(self.record, self.uri, self.progress.warn, self._drawn)
            self._mirror = Follower(lambda: self._catch_up(mirror), self._mirroring_failed)
        return self._mirror

    def _catch_up(self, mirror: "Mirror") -> None:
        """Update MLflow, once a trial has something to show. Opening it takes a core for seconds."""
        trials = list(self.record.trials.values())
        if self._trained or any(trial.settled or trial.seconds > HEAD_START_SECONDS for trial in trials):
            mirror.catch_up(self._ended)

    def _mirroring_failed(self, error: Exception) -> None:
        if isinstance(error, RunError):
            self._damaged = True
            self.progress.warn(str(error))
        else:
            self.progress.warn(
                f"MLflow at {without_password(self.uri)} could not be updated ({type(error).__name__}). "
                f"Training goes on, and it will be caught up. See {self._log(error)}"
            )

    def _log(self, error: Exception) -> Path:
        path = self.record.folder / "mlflow-error.log"
        with suppress(OSError):
            path.write_text("".join(traceback.format_exception(error)))
        return path

    def _wrap_up(self) -> None:
        from sweeps.report import write_report

        try:
            Janitor(self.record).tidy()
        except OSError as error:
            self._tidying_failed(error)
        follower = self._follow_with_mlflow()
        self._draw_winners()
        if not self.interruption.requested():
            follower.wait_for_a_round(self.interruption.requested)  # The report names the winners' runs.
            try:
                write_report(self.record)
            except OSError as error:
                self.progress.warn(f"the report could not be written: {error}")
        self._ended = True
        if not follower.finish(self.interruption.out_of_patience) and not self._damaged:
            self.progress.warn("MLflow is behind. The sweep's own record is whole, and the same command catches it up.")

    def _draw_winners(self) -> None:
        """Give each winner its figures. What is left undone here, the next launch does."""
        for winner in drawing.winners(self.record):
            whose = f"the figures of {winner.cell} #{winner.number}"
            try:
                if not drawing.has_figures(self.record, winner):
                    if self.interruption.requested():
                        return
                    if self._must_stop():
                        self.progress.warn(f"time_limit left no time for {whose}. The same command draws them.")
                        continue
                    drawing.draw(self.record, winner, self.checked.datasets)
                self._drawn.add(winner.key)
            except Exception as error:  # It may be the user's code, and it must cost only the figures.
                self.progress.warn(f"{whose} could not be drawn ({type(error).__name__}: {error}).")

    def _conclude(self) -> None:
        record = self.record
        if self.interruption.requested():
            self.progress.say("Interrupted, and saved.")
            return
        if self.error:
            raise Stopped(str(self.error))
        ranking = standings(record)
        spec = record.manifest.spec
        if not ranking.complete and self._must_stop():
            raise Stopped(f"time_limit ({spec.time_limit}) ran out before the winners were confirmed. All is saved.")
        if not ranking.complete:
            raise Stopped(f"Ray ended before the sweep did: see {record.folder / 'ray.log'}.")
        for alarm in caveats.alarms(record, ranking):
            self.progress.warn(alarm)
        self.progress.concluded(record, ranking)
        if ranking.failure:
            empty = [result for result in ranking.results if not result.winner]
            errors = [trial.error for result in empty for trial in result.trials if trial.error]
            raise RunError(f"{ranking.failure}. The last error:\n\n{''.join(errors[-1:])}")
