"""What a launch will do: whether it starts a sweep or goes on with one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relvae.errors import InputError
from relvae.metrics import ScoredOn, built_in
from sweeps.launch.rounds import DataChanged, Earlier
from sweeps.record import datasets
from sweeps.record.journal import Record
from sweeps.record.manifest import FILE, Edit, Incomparable, Manifest, ScoredSample, continued, new_id, read_manifest
from sweeps.record.messages import State
from sweeps.record.roots import without_password
from sweeps.record.trial import Role
from sweeps.search.planner import awaiting_retry
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import Cell

if TYPE_CHECKING:
    from sweeps.spec.preflight import CheckedSweep


@dataclass(frozen=True)
class Options:
    """How a launch is to run, beside its spec. `began` is on the monotonic clock, and `time_limit` counts from it."""

    root: Path
    began: float
    preset: dict[str, Any] | None
    earlier: Earlier
    tracking_uri: str | None = None
    address: str | None = None
    storage: str | None = None
    wait_for_nodes: bool = False
    retry_failed: bool = False
    accept_edit: bool = False


def plan(checked: "CheckedSweep", options: Options, progress: SweepProgress) -> tuple[Manifest, bool]:
    """The manifest of this launch, and whether it continues earlier trials."""
    spec = checked.spec
    folder = options.root / checked.spec.name
    sweep_id = new_id()
    if "runtime_resources" in folder.parts:
        raise InputError("the root is inside this Ray job's working folder, which Ray deletes. Pass a lasting --root.")
    stored = read_manifest(folder) if (folder / FILE).exists() else None
    manifest = Manifest(
        id=sweep_id,
        spec=spec,
        cells=checked.cells,
        data_hashes=checked.hashes,
        saved_arrays=bool(checked.arrays or (stored and stored.saved_arrays)),
        preset=options.preset,
        storage=options.storage,
        storage_folder=f"{spec.name}-{sweep_id}",
        tracking_uri=options.tracking_uri and without_password(options.tracking_uri),
        include=[str(path) for path in checked.modules.values()],
        code_hashes=checked.code_hashes,
        test_samples={cell.name: _test_sample(checked, cell) for cell in checked.cells},
        training_labels={cell.name: _training_labels(checked, cell) for cell in checked.cells},
        earlier_rounds=options.earlier.names,
        earlier_winners=options.earlier.winners,
        warnings=list(checked.warnings),
    )
    if stored is None or not (earlier := Record(folder, stored)).trials:
        return manifest, False
    if stored.closed:
        raise InputError(
            f"the sweep '{spec.name}' takes no more trials: {stored.closed} Its results can still be read. "
            "Start another sweep with --set name=NEW."
        )
    try:
        manifest = continued(stored, manifest, confirmed=any(key.role is Role.CONFIRMATION for key in earlier.trials))
    except Incomparable as error:
        if set(error.keys) == {"dataset"} and (how := _data_changes(checked, earlier)):
            raise DataChanged(folder, how) from error
        raise
    edits = [*stored.edits, *_accepted_edit(earlier, manifest, options, progress)]
    # Every cell gets the same budget, so it cannot fall under what one of them has already had.
    trials = max(spec.trials, *(earlier.spent(cell) for cell in stored.cells))
    return manifest.model_copy(update={"spec": spec.model_copy(update={"trials": trials}), "edits": edits}), True


def _data_changes(checked: "CheckedSweep", earlier: Record) -> str | None:
    """How the data differs, in the first cell whose data does."""
    for cell in checked.cells:
        hashes = earlier.manifest.data_hashes.get(cell.name)
        dataset = checked.datasets[cell.config.data_key]
        if hashes and dataset.hash not in hashes:
            return datasets.changes(earlier.folder, hashes[0], dataset)
    return None


def _accepted_edit(earlier: Record, manifest: Manifest, options: Options, progress: SweepProgress) -> list[Edit]:
    """The edit to the user's code since the last launch, if some result rests on the old code. Raises if unaccepted."""
    then = earlier.manifest.code_hashes
    modules = [module for module, digest in manifest.code_hashes.items() if then.get(module, digest) != digest]
    runs = sum(trial.step > 0 and trial.state is not State.FAILED for trial in earlier.trials.values())
    if not (modules and runs):
        return []
    edited = ", ".join(modules)
    is_mending = options.retry_failed and awaiting_retry(earlier)
    if not (options.accept_edit or is_mending):
        raise InputError(
            f"the code of {edited} has changed since the last launch, so new scores could not be ranked with the "
            "earlier ones. Undo the edit, or start another sweep with --set name=NEW. If you know that it changes no "
            "result, pass --accept-edit, or accept_edit=True in Python. The report then records that."
        )
    progress.say(f"The edit to {edited} is taken to change no earlier result, and the report records that.")
    return [Edit(modules=modules, launch=manifest.launch, runs_before=runs)]


def _test_sample(checked: "CheckedSweep", cell: Cell) -> ScoredSample:
    from relvae.evaluation.transfer import scored_images  # It needs torch.

    dataset = checked.datasets[cell.config.data_key]
    metrics = [built_in(part) for part in checked.spec.objective.parts]
    kinds = {metric.scored_on for metric in metrics if metric}
    if ScoredOn.TRANSFER in kinds:
        test = scored_images(cell.config, dataset, "test")
        kinds = set()
    else:
        test = dataset.splits.get("test")
    if test is None or None in metrics:  # An evaluation of the user's own may score any images.
        return ScoredSample(images=0)
    used = np.ones(len(test.labels), bool)
    if ScoredOn.HELD_OUT in kinds:
        used = np.isin(test.labels, dataset.labels_of(cell.config.held_out))
    elif ScoredOn.LABELLED in kinds and dataset.classes:
        used = test.labels >= 0
    groups = None if test.groups is None else len(set(test.groups[used]))
    return ScoredSample(images=int(used.sum()), groups=groups)


def _training_labels(checked: "CheckedSweep", cell: Cell) -> int:
    train = checked.datasets[cell.config.data_key].splits["train"]
    labelled = int((train.labels >= 0).sum())
    judged = sum(len(pairs.a) for pairs in train.pairs.values())
    return labelled + judged
