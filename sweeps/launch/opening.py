"""Makes a sweep's folder and its storage ready for a launch."""

from relvae.config.places import SAVED_ARRAYS
from relvae.errors import InputError
from relvae.ingest.sources import npz
from relvae.runs import folders, source_models
from sweeps.launch.plan import Options, plan
from sweeps.record import datasets, run_ids
from sweeps.record.journal import JOURNAL, Record
from sweeps.record.manifest import new_id
from sweeps.record.storage import MARKER, PARTIAL, Storage, signature, trial_folder
from sweeps.search.progress import SweepProgress
from sweeps.spec.preflight import CheckedSweep


def open_record(checked: CheckedSweep, options: Options, progress: SweepProgress) -> Record:
    """Write this launch's manifest, and finish whatever a crash cut short. Call it inside `driving`."""
    folder = options.root / checked.spec.name
    manifest, resumed = plan(checked, options, progress)
    manifest.write(folder)  # First, since it marks the folder as ours.
    if not resumed:
        (folder / JOURNAL).write_bytes(b"")
        (folder / run_ids.FILE).unlink(missing_ok=True)
    if checked.arrays:
        npz.save(folder / SAVED_ARRAYS, checked.arrays)
    folders.write(folder, source_models.files(checked.sources.values()))
    for key in {config.data_key for config in checked.configs()}:
        datasets.describe(folder, checked.datasets[key])
    record = Record(folder, manifest)
    for trial in record.trials.values():
        record.tell(trial)
    if shared := Storage.shared(manifest):
        try:
            if shared.is_of_another_copy(folder, manifest):
                _part_from(shared, record, progress)
        except OSError as error:
            raise InputError(f"cannot use the storage {shared.uri}: {error}. Check --storage.") from error
    return record


def _part_from(shared: Storage, record: Record, progress: SweepProgress) -> None:
    """Give a copied sweep a storage folder of its own, with its trials' files. The other copy's stays as it is."""
    name = f"{record.folder.name}-{record.manifest.id}-{signature(record.folder)}"
    storage = Storage(f"{record.manifest.storage}/{name}")
    progress.say(f"This sweep is a copy of the one that uses {shared.uri}, so it takes its files to {storage.uri}.")
    for folder in (trial_folder(record, trial) for trial in record.trials.values()):
        for file in shared.names(folder):
            if not file.endswith(PARTIAL) and (content := shared.read(f"{folder}/{file}")) is not None:
                storage.write(f"{folder}/{file}", content)
    storage.write(MARKER, signature(record.folder).encode())
    changes = {"storage_folder": name}
    if record.manifest.tracking_uri:  # That store was not copied with the root, and its runs are the other copy's.
        changes |= {"id": new_id(), "copy_of": record.manifest.id}
        (record.folder / run_ids.FILE).unlink(missing_ok=True)
        record.run_ids.clear()
    record.manifest = record.manifest.model_copy(update=changes)
    record.manifest.write(record.folder)
