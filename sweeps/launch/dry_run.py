"""Shows what a launch would do, and what it would cost."""

from rich.filesize import decimal

from relvae.engine.hardware import choose_device
from relvae.progress import duration
from sweeps.cluster import connection, slots
from sweeps.launch import forecast
from sweeps.launch.plan import Options, plan
from sweeps.record.journal import Record
from sweeps.record.manifest import Manifest
from sweeps.results.wording import counted
from sweeps.search.estimate import Estimator, final_runs
from sweeps.search.progress import SweepProgress
from sweeps.spec.preflight import CheckedSweep
from sweeps.spec.ranges import shown

ALWAYS_SHOWN = ("dataset", "architecture", "latent_size", "context", "decoder", "beta", "lambda", "steps", "held_out")


def dry_run(checked: CheckedSweep, options: Options, progress: SweepProgress) -> None:
    manifest, resumed = plan(checked, options, progress)
    spec = manifest.spec
    _show_values(manifest, progress)
    total = _show_cells(manifest, progress)
    if options.address:
        with connection.connected(options.address, [], None):
            available = slots.nodes()
        if not options.wait_for_nodes:
            slots.check_memory(checked, available)
    else:
        available = [slots.this_machine()]
    request = slots.request_for(spec.resources, available, options.wait_for_nodes)
    count = sum(node.slots(request) for node in available)
    goal = "maximising" if spec.objective.maximise else "minimising"
    progress.say(
        f"\n{counted(len(manifest.cells), 'cell')}, {goal} {spec.objective.description} "
        f"with {spec.sampler}, and {spec.confirm_seeds} confirmation seeds each.\n"
        f"{count} slots of {request['cpu']:g} CPU and {request['gpu']:g} GPU.\n"
        f"At most {total:,} steps, if nothing is pruned.\n"
        f"It would {'resume' if resumed else 'start'} in {options.root / spec.name}."
    )
    _show_estimate(checked, Record(options.root / spec.name, manifest), max(1, count), bool(request["gpu"]), progress)


def _show_estimate(checked: CheckedSweep, record: Record, slots: int, uses_gpu: bool, progress: SweepProgress) -> None:
    manifest = record.manifest
    spec = manifest.spec
    device = choose_device("auto" if uses_gpu else "cpu")
    timings = forecast.time_cells(checked, manifest, device)
    estimator = Estimator(record, lambda: slots, forecast.step_seconds(manifest, timings))
    seconds = forecast.overhead_seconds(manifest, slots) + estimator.seconds_left()
    disk = decimal(forecast.disk_bytes(manifest, timings))
    if record.trials:
        estimate = f"Estimate: about {duration(seconds)} more, and {disk} of disk in all."
    else:
        estimate = (
            f"Estimate for the whole sweep: about {duration(seconds)} and {disk} of disk, "
            f"from a few steps timed on this machine's {'GPU' if device.type == 'cuda' else 'CPU'}."
        )
        if uses_gpu and device.type == "cpu":
            estimate += " The workers' GPUs were not timed."
    progress.say(estimate)
    if spec.seconds_allowed and spec.seconds_allowed < seconds:
        progress.say(f"time_limit is {spec.time_limit}, so expect fewer trials than {spec.trials} a cell.")
    if spec.patience or spec.target is not None:
        progress.say("It takes less if patience or target ends a search early.")


def _show_values(manifest: Manifest, progress: SweepProgress) -> None:
    spec = manifest.spec
    config = manifest.cells[0].config.plain()
    wanted = {*ALWAYS_SHOWN, *spec.base}
    fixed = [field for field in config if field in wanted and not spec.varies(field)]
    progress.say("base: " + ", ".join(f"{field}={shown(config[field])}" for field in fixed))
    for field, bounds in spec.search.items():
        progress.say(f"search {field}: {bounds}")
    for point in spec.points:
        progress.say("start from: " + ", ".join(f"{field}={shown(value)}" for field, value in point.items()))
    if manifest.earlier_rounds:
        progress.say(f"start from: the winners of {manifest.earlier_rounds[-1]}, on its split")
    progress.say("")


def _show_cells(manifest: Manifest, progress: SweepProgress) -> int:
    """Show a row for each cell, and return the most steps that they can take."""
    spec = manifest.spec
    rows = []
    total = 0
    for cell in manifest.cells:
        steps = (cell.budget(spec) + final_runs(spec, cell)) * cell.most_steps
        steps += spec.confirm_seeds * spec.confirm.get("steps", cell.most_steps)
        total += steps
        rows.append(
            {
                "cell": cell.name,
                "searched": ", ".join(cell.search) or "nothing",
                "trials": str(cell.budget(spec)),
                "rungs": ", ".join(map(str, cell.rungs(spec))) or "none",
                "most steps": f"{steps:,}",
            }
        )
    progress.planned(rows)
    return total
