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
from tests.harness import BETA
from tests.search.test_dispatch import dispatcher

BASE = {"steps": 8, "baseline_steps": 5, "compile": "eager", "evaluations": ["transductive"]}
F1 = "val/zero_shot_f1"
TEST_F1 = "test/zero_shot_f1"
BOTH = {"context": [[], ["Eq"]]}
COLLAPSED = {F1: 2 / 3, "val/kl": 0.001}
BLOWN_UP = State.DIVERGED, "the loss is nan"
BROKEN = State.FAILED, "Traceback\nKeyError: 'site'"


@functools.cache
def _run_folder():
    with tempfile.TemporaryDirectory() as scratch:
        relvae.train(BASE, out=Path(scratch, "run"), progress=False)
        return {
            name: Path(scratch, "run", name).read_bytes() for name in (folders.WEIGHTS, folders.INFO, folders.METRICS)
        }


def recorded(folder, outcome, runs=10**6, weights=False, unjudged=False, base=None, resamples=None, **fields):
    """`outcome(trial)` is its score, its row of metrics, or its state and error. It stops after so many `runs`.

    With `unjudged`, a trial without rungs is recorded as it reports itself, however unfit.
    `resamples(trial)` gives a finished run's.
    """
    plain = {"name": folder.name, "base": BASE | (base or {}), "cells": {}, "finalists": 1, "objective": F1}
    driver = dispatcher(folder, **plain | fields)
    record = driver.record
    while runs and (job := driver.next_job("slot")):
        trial = driver.live["slot"]
        runs -= 1
        result = outcome(trial)
        last = trial.config["steps"]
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
                    update = replace(update, resamples=resamples and resamples(trial))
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
    """A little noise that depends on the seed."""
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
    search = {"lambda": {"low": 1, "high": 200, "log": True}}
    outcomes = [0.8, 0.81, 0.82, 0.1, BLOWN_UP, BROKEN]
    starts = [{"lambda": value} for value in (100, 20, 3, 50, 60, 70)]
    fields = {"search": search, "start_from": starts, "trials": 9}
    return recorded(folder, lambda trial: outcomes[trial.number], runs=6, **fields, **options)


def probed(ours, theirs, split, margin=None, metric="probe_accuracy"):
    """A split's scores beside the plain probe's. With a `margin`, the score and the lead have an interval."""
    row = {f"{split}/{metric}": ours, f"{split}/reference/{metric}": theirs, f"{split}/majority/{metric}": 0.3}
    if margin is not None:
        row[f"{split}/lead/{metric}"] = ours - theirs
        row[f"{split}/lead_margin/{metric}"] = margin
        row[f"{split}/low/{metric}"] = ours - margin
        row[f"{split}/high/{metric}"] = ours + margin
    return row


def behind_the_probe(folder, **options):
    """A winner with a flaw: the plain probe beats it on both splits."""

    def outcome(trial):
        return probed(0.70 + jitter(trial), 0.80, "val") | probed(0.68 + jitter(trial), 0.78, "test", 0.04)

    return recorded(folder, outcome, objective="probe_accuracy", search={}, confirm_seeds=2, **options)


def cross_validated(folder, **options):
    """Cells over two fields, with intervals over the images and no test scores. The larger code gains 0.1."""

    def outcome(trial):
        ours = 0.7 + 0.1 * (trial.config["latent_size"] == 16) + 0.02 * bool(trial.config["context"])
        return probed(ours + jitter(trial), 0.72, "val", 0.05)

    fields = {"cells": BOTH | {"latent_size": [4, 16]}, "search": {}, "confirm_seeds": 2}
    return recorded(folder, outcome, objective="probe_accuracy", **fields, **options)


def two_objectives(folder, **options):
    """Two scores that pull beta in opposite directions."""

    def outcome(trial):
        f1 = 0.95 - trial.config["beta"] ** 2 / 100
        rpm = 0.5 + trial.config["beta"] / 20
        return {F1: f1, "val/rpm_accuracy": rpm, "val/objective_mean": (f1 + rpm) / 2}

    fields = {"trials": 4, "asha": None, "confirm_seeds": 0}
    return recorded(folder, outcome, objective=["zero_shot_f1", "rpm_accuracy"], **fields, **options)


def blown_up(folder, **options):
    """A loss is the objective, and one trial's is 9e12. Only the cell with relations searches lambda."""

    def outcome(trial):
        if trial.config["context"] and trial.number == 1:
            return {"val/reconstruction": 9e12, "health/loss_ratio": 1e11}
        return {"val/reconstruction": 20 + trial.config["beta"]}

    search = BETA | {"lambda": {"low": 1, "high": 100, "log": True}}
    fields = {"cells": BOTH, "search": search, "trials": 3, "asha": None, "confirm_seeds": 0}
    return recorded(folder, outcome, objective="reconstruction", **fields, **options)
