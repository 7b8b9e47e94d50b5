"""What a launch will do: whether it starts a sweep or goes on with one, and how much work that is."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from relvae import extensions
from relvae.errors import InputError
from sweeps.cluster import connection, slots
from sweeps.record.journal import JOURNAL, Record
from sweeps.record.manifest import FILE, Manifest, continued, new_id, read_manifest
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.search.progress import SweepProgress

if TYPE_CHECKING:
    from sweeps.spec.preflight import Inputs


@dataclass(frozen=True)
class Options:
    root: Path
    tracking_uri: str | None
    address: str | None
    storage: str | None
    wait_for_nodes: bool


def has_format_1(folder: Path) -> bool:
    return (folder / FILE).exists() and read_manifest(folder).format == 1


def plan(inputs: "Inputs", options: Options, progress: SweepProgress) -> tuple[Manifest, bool]:
    """The manifest of this launch, and whether it continues earlier trials."""
    spec, folder = inputs.spec, options.root / inputs.spec.name
    if "runtime_resources" in folder.parts:
        raise InputError("the root is inside this Ray job's working folder, which Ray deletes. Pass a lasting --root.")
    manifest = Manifest(
        id=new_id(),
        spec=spec,
        cells=inputs.cells,
        data_hashes=inputs.hashes,
        storage=options.storage,
        tracking_uri=options.tracking_uri and without_password(options.tracking_uri),
        include=[str(path) for path in inputs.modules.values()],
        code_hashes=inputs.code_hashes,
    )
    if not (folder / FILE).exists():
        if (folder / JOURNAL).exists() and (folder / JOURNAL).stat().st_size:
            raise InputError(f"{folder} has a journal but no {FILE}. Restore that file, or use --set name=NEW.")
        return manifest, False
    earlier = Record(folder, read_manifest(folder))
    if not earlier.trials:
        return manifest, False
    confirmed = any(key.role is Role.CONFIRMATION for key in earlier.trials)
    manifest = continued(earlier.manifest, manifest, confirmed)
    if modules := extensions.changed(earlier.manifest.code_hashes, manifest.code_hashes):
        progress.warn(
            f"the code of {modules} has changed since the last launch. If that changes results, the new trials "
            "cannot be compared with the earlier ones: start another sweep with --set name=NEW."
        )
    # Every cell gets the same budget, so it cannot fall under what one of them has already had.
    trials = max(spec.trials, *(len(earlier.of(cell)) for cell in earlier.manifest.cells))
    return manifest.model_copy(update={"spec": spec.model_copy(update={"trials": trials})}), True


def dry_run(inputs: "Inputs", options: Options, progress: SweepProgress) -> None:
    manifest, resumed = plan(inputs, options, progress)
    spec, rows, total = manifest.spec, [], 0
    for cell in manifest.cells:
        steps = cell.budget(spec) * cell.most_steps + spec.confirm_seeds * spec.confirm.get("steps", cell.most_steps)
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
    if options.address:
        with connection.connected(options.address, [], None):
            available = slots.nodes()
        if not options.wait_for_nodes:
            slots.check_memory(inputs, available)
    else:
        available = [slots.this_machine()]
    request = slots.request_for(spec.resources, available, options.wait_for_nodes)
    count = sum(node.slots(request) for node in available)
    goal = "maximising" if spec.objective.maximise else "minimising"
    progress.say(
        f"\n{len(manifest.cells)} cells, {goal} {spec.objective} "
        f"with {spec.sampler}, and {spec.confirm_seeds} confirmation seeds each.\n"
        f"{count} slots of {request['cpu']:g} CPU and {request['gpu']:g} GPU.\n"
        f"At most {total:,} steps, if nothing is pruned.\n"
        f"It would {'resume' if resumed else 'start'} in {options.root / spec.name}."
    )
