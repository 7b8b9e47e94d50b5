"""The folders that relvae writes. They hold figures, which must never be taken for a user's images."""

import os

from relvae.images import formats

RUN_FILES = {"run.json", "config.yaml"}
CHECKPOINT = "checkpoint.pt"
FIGURES = "figures"
SWEEP_FILES = {"sweep.json", "optuna.log"}
ROOT_FILE = ".root-id"
ARTIFACTS = "mlartifacts"


def reason_to_leave_out(name: str, entries: list[os.DirEntry[str]]) -> str | None:
    """What a folder with this name and these entries is, if relvae wrote it."""
    names = {entry.name for entry in entries}
    if names >= RUN_FILES or (CHECKPOINT in names and all(map(_may_be_of_a_run, entries))):
        return "a run folder that relvae wrote"
    if names >= SWEEP_FILES or ROOT_FILE in names:
        return "a folder of relvae's sweeps"
    return "a folder of MLflow's files" if name == ARTIFACTS else None


def _may_be_of_a_run(entry: os.DirEntry[str]) -> bool:
    """A user's folder of images may hold a checkpoint of some other program."""
    return entry.name == FIGURES if entry.is_dir() else not formats.has_image_suffix(entry.name)
