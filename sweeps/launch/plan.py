"""What a launch will do: whether it starts a sweep or goes on with one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from relvae import extensions
from relvae.data.datasets import data_key
from relvae.errors import InputError
from sweeps.record.journal import JOURNAL, Record
from sweeps.record.manifest import FILE, Manifest, Sample, continued, new_id, read_manifest
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import Cell

if TYPE_CHECKING:
    from sweeps.spec.preflight import Inputs


@dataclass(frozen=True)
class Options:
    root: Path
    tracking_uri: str | None
    address: str | None
    storage: str | None
    wait_for_nodes: bool
    retry_failed: bool
    began: float  # On the monotonic clock. `time_limit` counts from it.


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
        test_samples={cell.name: _test_sample(inputs, cell) for cell in inputs.cells},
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
    trials = max(spec.trials, *(earlier.spent(cell) for cell in earlier.manifest.cells))
    return manifest.model_copy(update={"spec": spec.model_copy(update={"trials": trials})}), True


def _test_sample(inputs: "Inputs", cell: Cell) -> Sample:
    dataset = inputs.datasets[data_key(cell.config)]
    test, parts = dataset.splits["test"], inputs.spec.objective.parts
    used = np.ones(len(test.labels), bool)
    if any(part.startswith("zero_shot") for part in parts):
        used = np.isin(test.labels, dataset.labels_of(cell.config.held_out))
    elif any(part.startswith(("seen_f1", "rpm_")) or part == "probe_accuracy" for part in parts):
        used = test.labels >= 0
    return Sample(images=int(used.sum()), groups=None if test.groups is None else len(set(test.groups[used])))
