"""One launch of a sweep, new or resumed, from its checked spec to its winners."""

import shlex
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from relvae.errors import InputError, RunError
from sweeps import cluster, display
from sweeps.background import Follower
from sweeps.cells import Cell
from sweeps.manifest import FILE, Manifest, continued, new_id, read_manifest
from sweeps.places import store_uri, without_password
from sweeps.preflight import Inputs
from sweeps.progress import Progress
from sweeps.record import JOURNAL, Record, driving
from sweeps.retention import Janitor
from sweeps.search import Planner
from sweeps.selection import standings
from sweeps.signals import Interruption
from sweeps.storage import MARKER, Storage


@dataclass(frozen=True)
class Options:
    root: Path
    tracking_uri: str | None
    address: str | None
    storage: str | None
    includes: dict[str, Path]
    wait_for_nodes: bool


def plan(inputs: Inputs, cells: list[Cell], options: Options) -> tuple[Manifest, bool]:
    """The manifest of this launch, and whether it continues earlier trials."""
    spec, folder = inputs.spec, options.root / inputs.spec.name
    if "runtime_resources" in folder.parts:
        raise InputError("the root is inside this Ray job's working folder, which Ray deletes. Pass a lasting --root.")
    manifest = Manifest(
        id=new_id(),
        spec=spec,
        cells=cells,
        data_hashes=inputs.hashes,
        storage=options.storage,
        tracking_uri=options.tracking_uri and without_password(options.tracking_uri),
        include=[str(path) for path in options.includes.values()],
    )
    if not (folder / FILE).exists():
        if (folder / JOURNAL).exists():
            raise InputError(f"{folder} has a journal but no {FILE}. Restore that file, or use --set name=NEW.")
        return manifest, False
    earlier = Record(folder, read_manifest(folder))
    if not earlier.trials:
        return manifest, False
    manifest = continued(earlier.manifest, manifest, confirmed=any(key[1] for key in earlier.trials))
    # Every cell gets the same budget, so it cannot fall under what one of them has already had.
    trials = max(spec.trials, *(len(earlier.of(cell)) for cell in earlier.manifest.cells))
    return manifest.model_copy(update={"spec": spec.model_copy(update={"trials": trials})}), True


def launch(inputs: Inputs, cells: list[Cell], options: Options) -> int:
    """Returns the exit code."""
    folder = options.root / inputs.spec.name
    with driving(folder):
        manifest, resumed = plan(inputs, cells, options)
        if not resumed:
            (folder / JOURNAL).unlink(missing_ok=True)
        manifest.write(folder)
        record = Record(folder, manifest)
        for trial in record.trials.values():
            record.tell(trial)
        return _Launch(record, inputs, options).run()


class _Launch:
    def __init__(self, record: Record, inputs: Inputs, options: Options) -> None:
        self.record, self.inputs, self.options = record, inputs, options
        self.progress, self.interruption = Progress(record), Interruption()
        self.uri = store_uri(options.root, options.tracking_uri)
        self.error: RunError | None = None
        self._mirror: Follower | None = None
        self._ended = False

    def run(self) -> int:
        record, spec = self.record, self.record.manifest.spec
        planner = Planner(record, self.inputs.confirming)
        done = sum(trial.settled for trial in record.trials.values())
        self.progress.say(
            f"{'Resuming' if record.trials else 'Starting'} {spec.name} in {record.folder}: "
            f"{len(record.manifest.cells)} cells, {spec.trials} trials each"
            + (f"; {done} runs are done and {len(planner.waiting)} go on." if record.trials else ".")
        )
        self.interruption.listen()
        try:
            if planner.has_work():
                self._train(planner)
        except SystemExit as stop:  # From the SIGTERM handler that ray.init sets, before ours is back.
            if stop.code != signal.SIGTERM:
                raise
            self.interruption.signal = signal.SIGTERM
        self._wrap_up()
        return self._conclude()

    def _train(self, planner: Planner) -> None:
        record, options, storage = self.record, self.options, Storage.of(self.record)
        try:
            storage.write(MARKER, record.manifest.id.encode())
        except OSError as error:
            raise InputError(f"cannot write to the storage {storage.uri}: {error}. Check --storage.") from error
        with cluster.connected(options.address, list(options.includes.values()), record.folder / "ray.log"):
            self.interruption.listen()
            from sweeps.dispatch import Dispatcher
            from sweeps.tuning import run_experiment

            request = cluster.request_for(record.manifest.spec.resources, cluster.nodes(), options.wait_for_nodes)
            if options.address:
                cluster.check_nodes_reach(storage, request)
            slots = cluster.Slots(request)
            self.progress.say(f"{slots()} slots of {request['cpu']:g} CPU and {request['gpu']:g} GPU.")

            def capacity() -> int:
                if not slots():
                    self.progress.warn("no node can run a trial. Waiting for one to join.")
                # A trial that waits for a node is what makes an autoscaler add one.
                return max(1, slots() + options.wait_for_nodes * max(1, slots() // 2))

            dispatcher = Dispatcher(record, planner, self.progress, capacity, bool(request["gpu"]))
            self._follow_with_mlflow()
            janitor = Follower(Janitor(record).tidy, self._tidying_failed)
            try:
                with self.progress.showing():
                    run_experiment(dispatcher, self.inputs.datasets, request, self.interruption.requested)
            except Exception as error:
                dispatcher.error = RunError(f"Ray stopped the sweep: {error}")
            dispatcher.interrupt_all()
            janitor.finish(self.interruption.out_of_patience)
            self.error = dispatcher.error

    def _tidying_failed(self, error: Exception) -> None:
        self.progress.warn(f"old checkpoints could not be deleted: {error}")

    def _follow_with_mlflow(self) -> Follower:
        if self._mirror is None:
            from sweeps.tracking.mirror import Mirror

            mirror = Mirror(self.record, self.uri)
            self._mirror = Follower(
                lambda: mirror.catch_up(self._ended),
                lambda error: self.progress.warn(
                    f"MLflow at {without_password(self.uri)} is not taking updates ({type(error).__name__}). "
                    f"Training goes on, and it will be caught up. See {self._log(error)}"
                ),
            )
        return self._mirror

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
        if not self.interruption.requested():
            follower.wait_for_a_round(self.interruption.requested)  # The report names the winners' runs.
            try:
                write_report(self.record)
            except OSError as error:
                self.progress.warn(f"the report could not be written: {error}")
        self._ended = True
        if not follower.finish(self.interruption.out_of_patience):
            self.progress.warn("MLflow is behind. Nothing is lost: the same command again brings it up to date.")

    def _conclude(self) -> int:
        record, say = self.record, self.progress.say
        table = standings(record)
        again = f"Resume with:\n  {shlex.join(['relvae', *sys.argv[1:]])}"
        if self.interruption.signal:
            say(f"Interrupted, and saved. {again}")
            return 128 + self.interruption.signal
        if self.error:
            raise RunError(f"{self.error}\n{again}")
        if not table.complete:
            raise RunError(f"Ray ended before the sweep did: see {record.folder / 'ray.log'}. {again}")
        say("")
        self.progress.console.print(display.winners_table(record, table))
        say(f"\nReport: {record.folder / 'report.html'}\nNext:\n  {display.command(record, 'ui', tracking=True)}")
        say(f"  {display.command(record, 'best', record.folder.name)}")
        if table.champion and table.champion.winner:
            say(f"  {display.rerun_command(record, table.champion.winner)}")
        if empty := [result.cell for result in table.results if not result.winner]:
            errors = [trial.error for cell in empty for trial in record.of(cell) if trial.error]
            raise RunError(
                f"no trial finished in {', '.join(cell.name for cell in empty)}. Mend the cause and raise "
                f"`trials` to try more, or start another sweep. The last error:\n\n{errors[-1] if errors else ''}"
            )
        for result in table.results:
            if len(result.confirmations) < record.manifest.spec.confirm_seeds:
                self.progress.warn(
                    f"only {len(result.confirmations)} confirmation runs of {result.cell.name} finished."
                )
        return 0


def dry_run(inputs: Inputs, cells: list[Cell], options: Options) -> None:
    manifest, resumed = plan(inputs, cells, options)
    spec, out = manifest.spec, display.console()
    view = display.table("cell", "searched", "trials", "rungs", "most steps")
    total = 0
    for cell in manifest.cells:
        steps = cell.budget(spec) * cell.most_steps + spec.confirm_seeds * spec.confirm.get("steps", cell.most_steps)
        rungs = ", ".join(map(str, cell.rungs(spec))) or "none"
        view.add_row(cell.name, ", ".join(cell.search) or "nothing", str(cell.budget(spec)), rungs, f"{steps:,}")
        total += steps
    out.print(view)
    if options.address:
        with cluster.connected(options.address, [], None):
            available = cluster.nodes()
    else:
        available = [cluster.this_machine()]
    request = cluster.request_for(spec.resources, available, options.wait_for_nodes)
    slots = sum(node.slots(request) for node in available)
    goal = "maximising" if spec.metric.maximise else "minimising"
    out.print(
        f"\n{len(manifest.cells)} cells, {goal} {spec.objective} "
        f"with {spec.sampler}, and {spec.confirm_seeds} confirmation seeds each.\n"
        f"{slots} slots of {request['cpu']:g} CPU and {request['gpu']:g} GPU.\n"
        f"At most {total:,} steps, if nothing is pruned.\n"
        f"It would {'resume' if resumed else 'start'} in {options.root / spec.name}.",
        soft_wrap=True,
    )
