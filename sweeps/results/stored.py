"""A trial by its cell and number, and its run folder from the sweep's storage. None of it needs MLflow."""

import json

from relvae.config import RunConfig
from relvae.errors import InputError, RunError, suggest
from relvae.runs import folders
from sweeps.record.journal import Record
from sweeps.record.storage import PARTIAL, Storage, trial_folder
from sweeps.record.trial import Trial
from sweeps.results.standings import standings
from sweeps.results.wording import rerun_command


def find_trial(record: Record, cell: str | None, number: int | None) -> Trial:
    """By default the champion's cell, and a cell's winner. A cell goes by its name or by its folder's."""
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
            raise RunError(f"no trial has finished in {result.cell.name}.")
        return result.winner
    if number not in range(len(result.trials)):
        raise InputError(f"{result.cell.name} has {len(result.trials)} trials, from 0, and no trial {number}.")
    return result.trials[int(number)]


def stored_files(record: Record, trial: Trial, weights: bool = True) -> dict[str, bytes]:
    """What there is of its run folder. Of a trial that has not finished, that is the config."""
    files = {folders.CONFIG: folders.config_bytes(RunConfig.parse(trial.config))}
    if trial.error:
        files["error.txt"] = trial.error.encode()
    storage, folder = Storage.of(record), trial_folder(record, trial)
    for name in storage.names(folder) if trial.finished else ():
        wanted = name != folders.CHECKPOINT and not name.endswith(PARTIAL) and (weights or name != folders.WEIGHTS)
        if wanted and (content := storage.read(f"{folder}/{name}")) is not None:
            files[name] = content
    return files


def whole_files(record: Record, trial: Trial) -> dict[str, bytes]:
    """Its run folder with sound weights, or an error that says how to train them again."""
    if not trial.finished:
        raise InputError(f"trial {trial.number} of {trial.cell} is {trial.state}, and only a finished one has weights.")
    files, place = stored_files(record, trial), f"{Storage.of(record).uri}/{trial_folder(record, trial)}"
    for name in (folders.WEIGHTS, folders.METRICS, folders.INFO):
        if name not in files:
            raise InputError(
                f"{place} has no {name}: only a cell's best `keep_best` trials keep their "
                f"weights. Train it again with\n  {rerun_command(record, trial)}"
            )
    if not are_sound(files):
        raise InputError(
            f"the weights in {place} are truncated or corrupt. Train them again with\n  {rerun_command(record, trial)}"
        )
    return files


def are_sound(files: dict[str, bytes]) -> bool:
    try:
        return folders.is_whole(json.loads(files[folders.INFO]), files[folders.WEIGHTS])
    except (KeyError, ValueError):
        return False
