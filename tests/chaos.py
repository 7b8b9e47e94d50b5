"""Kills the driver of real sweeps with SIGKILL at seeded random moments, and resumes each time."""

import argparse
import random
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from tests import harness

KILLS_A_SWEEP = 5
RUNS = 12
SPEC = {
    "base": {"steps": 600},
    "cells": {"decoder": ["dc", "ntn"]},
    "trials": 5,
    "confirm_seeds": 1,
    "checkpoint_seconds": 0.3,
}


def wait_for_a_moment(sweep, driver, chance, ended):
    """One kill in five falls during start-up. The rest fall soon after `ended` runs have ended."""

    def steps():
        return sum(trial.step for trial in sweep.trials())

    def is_time():
        count = sum(trial.settled for trial in sweep.trials())
        return count == RUNS or (count >= ended and steps() > before)

    before = steps()
    pause = chance.uniform(0, 20)
    if chance.random() > 0.2:
        harness.wait_for(is_time)
        pause = chance.uniform(0, 2)
    with suppress(subprocess.TimeoutExpired):
        driver.wait(pause)


def batter(folder, kills, chance):
    """One sweep. Returns how many kills hit a living driver."""
    hits = 0
    with closing(harness.Sweep(folder, **SPEC)) as sweep:
        for mark in sorted(chance.sample(range(RUNS + 1), kills)):
            began = time.monotonic()
            driver = sweep.start()
            wait_for_a_moment(sweep, driver, chance, mark)
            driver.kill()
            if driver.wait() != -9:
                break
            hits += 1
            trials = sweep.trials()
            assert "running" not in {trial.state for trial in trials}
            ended = {trial.key: trial for trial in trials if trial.settled}
            print(f"killed after {time.monotonic() - began:.1f} s, with {len(ended)} of {RUNS} runs ended", flush=True)
        sweep.run()
        sweep.audit()
        final = {trial.key: trial for trial in sweep.trials()}
        assert len(final) == RUNS
        assert {trial.state for trial in final.values()} <= {"finished", "pruned", "unfit"}
        assert not hits or all(final[key] == trial for key, trial in ended.items())
        for winner in sweep.listed("best"):
            sweep.reproduces(winner["run_id"])
    print("the sweep is whole, and its winners re-run bit for bit", flush=True)
    return hits


def chaos(kills, seed):
    chance = random.Random(seed)
    while kills:
        with tempfile.TemporaryDirectory() as scratch:
            kills -= batter(Path(scratch), min(kills, KILLS_A_SWEEP), chance)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    harness.isolate()
    chaos(**vars(parser.parse_args()))
