"""What a launch will do: whether it starts a sweep or goes on with one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relvae import extensions
from relvae.data.datasets import data_key
from relvae.errors import InputError
from relvae.metrics import ScoredOn, built_in
from sweeps.record.journal import Record, has_begun
from sweeps.record.manifest import FILE, Manifest, Sample, continued, new_id, read_manifest
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import Cell

if TYPE_CHECKING:
    from sweeps.spec.preflight import CheckedSweep


@dataclass(frozen=True)
class Options:
    root: Path
    tracking_uri: str | None
    address: str | None
    storage: str | None
    preset: dict[str, Any] | None
    wait_for_nodes: bool
    retry_failed: bool
    began: float  # On the monotonic clock. `time_limit` counts from it.


def plan(checked: "CheckedSweep", options: Options, progress: SweepProgress) -> tuple[Manifest, bool]:
    """The manifest of this launch, and whether it continues earlier trials."""
    spec, folder = checked.spec, options.root / checked.spec.name
    if "runtime_resources" in folder.parts:
        raise InputError("the root is inside this Ray job's working folder, which Ray deletes. Pass a lasting --root.")
    sweep_id = new_id()
    manifest = Manifest(
        id=sweep_id,
        preset=options.preset,
        storage_folder=f"{spec.name}-{sweep_id}",
        spec=spec,
        cells=checked.cells,
        data_hashes=checked.hashes,
        storage=options.storage,
        tracking_uri=options.tracking_uri and without_password(options.tracking_uri),
        include=[str(path) for path in checked.modules.values()],
        code_hashes=checked.code_hashes,
        test_samples={cell.name: _test_sample(checked, cell) for cell in checked.cells},
    )
    if not (folder / FILE).exists():
        if has_begun(folder):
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
    trials = max(spec.trials, *(earlier.spent(cell) for cell in earlier.manifest.cells))
    return manifest.model_copy(update={"spec": spec.model_copy(update={"trials": trials})}), True


def _test_sample(checked: "CheckedSweep", cell: Cell) -> Sample:
    dataset = checked.datasets[data_key(cell.config)]
    test = dataset.splits["test"]
    kinds = {metric.scored_on for metric in map(built_in, checked.spec.objective.parts) if metric}
    used = np.ones(len(test.labels), bool)
    if ScoredOn.HELD_OUT in kinds:
        used = np.isin(test.labels, dataset.labels_of(cell.config.held_out))
    elif ScoredOn.LABELLED in kinds and dataset.classes:
        used = test.labels >= 0
    return Sample(images=int(used.sum()), groups=None if test.groups is None else len(set(test.groups[used])))
