"""Sweeps whose workers' reports are made up, so that they need no Ray. Each finished run gets the same real weights."""

import functools
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import relvae
from relvae.config import RunConfig
from relvae.runs import folders
from sweeps.record.messages import Message, State, Update
from sweeps.record.storage import MARKER, trial_folder
from sweeps.record.trial import Role
from tests.search.test_dispatch import dispatcher

BASE = {"steps": 8, "baseline_steps": 5, "compile": "eager", "evaluations": ["transductive"]}
F1, TEST_F1 = "val/zero_shot_f1", "test/zero_shot_f1"
BOTH = {"context": [[], ["Eq"]]}
COLLAPSED = State.UNFIT, "its latents collapsed: all images get nearly one code. Lower beta or learning_rate."
BLOWN_UP = State.DIVERGED, "the loss is nan"
BROKEN = State.FAILED, "Traceback\nKeyError: 'site'"


@functools.cache
def _run_folder():
    with tempfile.TemporaryDirectory() as scratch:
        relvae.train(BASE, out=Path(scratch, "run"), progress=False)
        return {
            name: Path(scratch, "run", name).read_bytes() for name in (folders.WEIGHTS, folders.INFO, folders.METRICS)
        }


def recorded(folder, outcome, runs=10**6, weights=False, unjudged=False, base=None, **fields):
    """`outcome(trial)` is its score, its row of metrics, or its state and error. It stops after so many `runs`.

    With `unjudged`, a trial without rungs is recorded as it reports itself, however unfit.
    """
    plain = {"name": folder.name, "base": BASE | (base or {}), "cells": {}, "finalists": 1, "objective": F1}
    driver = dispatcher(folder, **plain | fields)
    record = driver.record
    while runs and (job := driver.next_job("slot")):
        trial, runs = driver.live["slot"], runs - 1
        result, last = outcome(trial), trial.config["steps"]
        for step in (*job.rungs, last):
            if isinstance(result, tuple):
                update = Update(1, outcome=result[0], error=result[1])
            else:
                row = result if isinstance(result, dict) else {record.manifest.spec.objective.val: result}
                row = {k: v for k, v in row.items() if trial.role is Role.CONFIRMATION or not k.startswith("test/")}
                update = Update(step, {step: row})
                if step == last:
                    checksum = json.loads(_run_folder()[folders.INFO])["weights_sha256"] if weights else None
                    update = replace(update, outcome=State.FINISHED, weights=checksum)
            if unjudged:
                record.update(driver.live.pop("slot"), update)
                break
            if not driver.on_message("slot", Message("node", update)):
                break
        if weights and record.trials[trial.key].finished:
            config = folders.config_bytes(RunConfig.parse(trial.config))
            folders.write(folder / trial_folder(record, trial), _run_folder() | {folders.CONFIG: config})
    record.manifest.write(folder)
    (folder / MARKER).write_text(record.manifest.id)
    return record


def jitter(trial):
    return trial.config["seed"] % 3 / 1000


def collapsed(folder, **options):
    """Every trial collapsed."""
    return recorded(folder, lambda _: COLLAPSED, cells=BOTH, trials=3, confirm_seeds=2, **options)


def dead_winners(folder, **options):
    """Collapsed models that finished and won, as in a sweep that was stored before they were told apart."""
    return recorded(folder, lambda _: {F1: 2 / 3, "val/kl": 0.001}, cells=BOTH, trials=1, unjudged=True, **options)


def minimised(folder, **options):
    """A loss is the objective, and two trials raised an error."""

    def outcome(trial):
        if trial.role is Role.SEARCH and trial.number == 1:
            return BROKEN
        loss = 20 + 5 * bool(trial.config["context"]) + trial.config["beta"] + 100 * jitter(trial)
        return {"val/reconstruction": loss, "test/reconstruction": loss + 1}

    return recorded(folder, outcome, cells=BOTH, objective="reconstruction", trials=4, confirm_seeds=3, **options)


def disputed(folder, **options):
    """The cell without relations is ahead on validation images, and behind on test images."""

    def outcome(trial):
        val, test = (0.80, 0.90) if trial.config["context"] else (0.85, 0.75)
        own = 0.1 * (trial.role is Role.SEARCH)
        return {F1: val + own + jitter(trial), TEST_F1: test + jitter(trial)}

    return recorded(folder, outcome, cells=BOTH, search={}, confirm_seeds=3, **options)


def under_way(folder, **options):
    """Six of nine trials have ended, in every way that there is."""
    search, outcomes = {"lambda": {"low": 1, "high": 200, "log": True}}, [0.8, 0.81, 0.82, 0.1, BLOWN_UP, BROKEN]
    starts = [{"lambda": value} for value in (100, 20, 3, 50, 60, 70)]
    fields = {"search": search, "start_from": starts, "trials": 9}
    return recorded(folder, lambda trial: outcomes[trial.number], runs=6, **fields, **options)
