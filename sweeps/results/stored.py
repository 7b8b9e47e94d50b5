"""A trial by its cell and number, and its run folder from the sweep's storage. None of it needs MLflow."""

import json

from relvae.config import RunConfig
from relvae.errors import InputError, RunError, suggest
from relvae.runs import folders
from sweeps.record import datasets
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.sources import source_files
from sweeps.record.storage import PARTIAL, Storage, trial_folder
from sweeps.record.trial import Trial
from sweeps.results.retention import WEIGHT_FILES, displaced
from sweeps.results.standings import standings
from sweeps.results.wording import rerun_command


def find_trial(record: Record, cell: str | None, number: int | None) -> Trial:
    """A search trial: by default the winner, and of the champion's cell. A cell goes by its name or its folder's."""
    table = standings(record)
    results = {result.cell.name: result for result in table.results}
    if cell is None and number is not None and len(results) > 1:
        raise InputError(f"each cell numbers its own trials. Give cell= too: {', '.join(results)}.")
    known = {result.cell.slug: result for result in table.results} | results
    if cell is not None and cell not in known:
        raise InputError(f"the sweep has no cell '{cell}': {suggest(cell, results)}")
    result = known[cell] if cell else table.champion or table.results[0]
    if number is None:
        if result.winner is None:
            unfit = [trial for trial in result.trials if trial.state is State.UNFIT]
            why = f" with a fit model. Trial {unfit[-1].number} is unfit: {unfit[-1].error}" if unfit else "."
            raise RunError(f"no trial has finished in {result.cell.name}{why}")
        return result.winner
    if number not in range(len(result.trials)):
        raise InputError(f"{result.cell.name} has {len(result.trials)} trials, from 0, and no trial {number}.")
    return result.trials[int(number)]


class NoWeights(InputError):
    """The storage lacks a finished trial's weights, or has others in their place."""


def stored_files(record: Record, trial: Trial, weights: bool = True) -> dict[str, bytes]:
    """What there is of a trial's run folder. Of one that has not finished, that is its config and its dataset."""
    config = RunConfig.parse(trial.config)
    files = {folders.CONFIG: folders.config_bytes(config)} | source_files(record.folder, config)
    if trial.error:
        files["error.txt"] = trial.error.encode()
    storage = Storage.of(record)
    folder = trial_folder(record, trial)
    stored = {}
    for name in storage.names(folder) if trial.finished else ():
        wanted = name != folders.CHECKPOINT and not name.endswith(PARTIAL) and (weights or name not in WEIGHT_FILES)
        if wanted and (content := storage.read(f"{folder}/{name}")) is not None:
            stored[name] = content
    if not config.has_built_in_data:
        files |= datasets.data_files(record.folder, trial.environment.get("data_hash", ""))
    return files | stored if are_of(trial, stored) else files


def are_of(trial: Trial, files: dict[str, bytes]) -> bool:
    """Whether a run folder is the one that the journal tells of: by its weights' hash, or else by its scores."""
    try:
        if trial.weights:
            return bool(json.loads(files[folders.INFO])["weights_sha256"] == trial.weights)
        metrics = json.loads(files[folders.METRICS])
    except (KeyError, ValueError):
        return False
    return all(metrics.get(name, value) == value for name, value in trial.metrics.items())


def whole_files(record: Record, trial: Trial) -> dict[str, bytes]:
    """A trial's run folder with sound weights, or an error that says why not and how to train them again."""
    if not trial.finished:
        why = f": {trial.error}" if trial.state is State.UNFIT else "."
        raise InputError(f"trial {trial.number} of {trial.cell} has no weights, since it is {trial.state}{why}")
    files = stored_files(record, trial)
    storage = Storage.of(record)
    folder = trial_folder(record, trial)
    if trial.key in displaced(record) and folders.WEIGHTS not in files:
        problem = "are gone, since only a cell's best `keep_best` trials keep theirs"
    elif folders.WEIGHTS not in storage.names(folder):
        problem = "are not to be found: see that the storage is mounted"
    elif folders.WEIGHTS not in files:
        problem = "are not those that this sweep's journal recorded"
    elif not are_sound(files):
        problem = "are truncated or corrupt"
    else:
        return files
    raise NoWeights(
        f"the weights in {storage.uri}/{folder} {problem}. Train them again with\n  {rerun_command(record, trial)}"
    )


def are_sound(files: dict[str, bytes]) -> bool:
    try:
        return folders.is_whole(json.loads(files[folders.INFO]), files[folders.WEIGHTS])
    except (KeyError, ValueError):
        return False
