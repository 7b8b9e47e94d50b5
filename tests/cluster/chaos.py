"""Runs real sweeps on a cluster in which, at seeded random moments, all but the head goes wrong."""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

import sweeps
from tests import harness
from tests.cluster import nodes

FAULTS_A_SWEEP = 25
SPEC = {
    "base": {"steps": 1500},
    "cells": {"decoder": ["dc", "ntn"]},
    "asha": {"grace_steps": 750},
    "confirm_seeds": 1,
    "confirm": {"evaluations": ["transductive"]},
    "checkpoint_seconds": 0.5,
    "keep_best": 1000,
}


class Storm:
    """One sweep on two nodes, with its storage and an MLflow server. Each fault returns whether it hit anything."""

    def __init__(self, folder, chance, stack):
        self.folder = folder
        self.chance = chance
        self.trials = 4
        stack.enter_context(nodes.ray_home(folder))
        self.cluster = stack.enter_context(nodes.head())
        self.nodes = [nodes.add(self.cluster) for _ in range(2)]
        self.mlflow = stack.enter_context(ExitStack())
        self.port = harness.free_port()
        self.start_mlflow()
        self.sweep = stack.enter_context(closing(harness.Sweep(folder, **SPEC)))
        self.start_driver()
        self.ended = {}
        self.steps_at_last_kill = {}

    def start_mlflow(self):
        store = f"sqlite:///{self.folder}/server.db"
        self.uri = self.mlflow.enter_context(harness.mlflow_server(self.folder, self.port, store))

    def start_driver(self):
        places = ("--address", self.cluster.address, "--storage", self.folder / "shared", "--tracking-uri", self.uri)
        self.driver = self.sweep.start(*places, "--set", f"trials={self.trials}")

    def steps(self):
        """Each trial's. A sweep that has come to its end is extended, and no other end is allowed."""
        if self.driver.poll() is not None:
            self.driver.ends_with(0)
            self.trials += 4
            self.start_driver()
        trials = self.sweep.trials()
        for trial in trials:
            assert not trial.settled or self.ended.setdefault(trial.key, trial) == trial
        return {trial.key: trial.step for trial in trials if not trial.settled}

    def wait_for_a_moment(self):
        """One fault in four comes while the sweep is still recovering from the last."""
        before = self.steps()
        if self.chance.random() > 0.25:
            harness.wait_for(lambda: any(step > before.get(key, 0) for key, step in self.steps().items()), 400)
        time.sleep(self.chance.uniform(0, 3))

    def kill_the_driver(self):
        self.driver.kill()
        hit = self.driver.wait() == -9
        self.start_driver()
        return hit

    def kill_a_worker(self):
        # A trial is meant to fail if its worker keeps dying before it gets any further.
        steps = self.steps()
        if any(self.steps_at_last_kill.get(key) == step for key, step in steps.items()):
            return False
        workers = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                workers += [process] if process.name().startswith("ray::Re") else []
        with suppress(psutil.Error, IndexError):
            self.chance.choice(workers).kill()
            self.steps_at_last_kill = steps
            return True
        return False

    def drain_a_node(self):
        notice = self.chance.uniform(0, 5)
        nodes.drain(self.cluster, self.nodes[0], notice)
        time.sleep(notice)
        return self.kill_a_node()

    def kill_a_node(self):
        self.cluster.remove_node(self.nodes.pop(0), allow_graceful=False)
        self.nodes.append(nodes.add(self.cluster))
        return True

    def cut_the_storage(self):
        if not self.steps() or "slots of" not in self.driver.output:
            return False  # At its start a launch refuses a storage that is not there.
        shared = self.folder / "shared"
        shared.rename(self.folder / "away")
        shared.touch()  # So that nothing can be written under its name.
        time.sleep(self.chance.uniform(1, 15))
        shared.unlink()
        (self.folder / "away").rename(shared)
        return True

    def stop_mlflow(self):
        self.mlflow.close()
        time.sleep(self.chance.uniform(0, 5))
        self.start_mlflow()
        return True

    def audit(self):
        if "MLflow is behind" in self.driver.ends_with(0):
            self.start_driver()
            self.driver.ends_with(0)
        self.sweep.audit(self.uri)
        final = {trial.key: trial for trial in self.sweep.trials()}
        assert {trial.state for trial in final.values()} <= {"finished", "pruned", "unfit"}
        assert all(final[key] == trial for key, trial in self.ended.items())
        assert not any("left out" in driver.output for driver in self.sweep.drivers)
        runs = self.sweep.runs("tags.kind != 'sweep' and tags.kind != 'cell' and tags.state = 'finished'", self.uri)
        assert len(runs) == sum(trial.finished for trial in final.values())
        for run in runs:
            self.sweep.reproduces(run.info.run_id, "--tracking-uri", self.uri)
        for trial in self.sweep.listed():
            if trial["state"] == "finished":  # Loading checks the stored weights against their checksum.
                model = sweeps.open("demo", root=self.sweep.root).load(cell=trial["cell"], trial=trial["trial"])
                assert model.metrics["val/zero_shot_f1"] == trial["objective"]
        print(f"all {len(final)} runs are whole, and the {len(runs)} that finished re-run bit for bit", flush=True)


FAULTS = [
    Storm.kill_the_driver,
    Storm.kill_a_worker,
    Storm.drain_a_node,
    Storm.kill_a_node,
    Storm.cut_the_storage,
    Storm.stop_mlflow,
]


def chaos(faults, seed):
    chance = random.Random(seed)
    hits = Counter()
    while hits.total() < faults:
        with ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix="relvae-chaos-"))
            print(f"a sweep in {folder}, which is kept if it fails", flush=True)
            storm = Storm(folder, chance, stack)
            goal = min(faults, hits.total() + FAULTS_A_SWEEP)
            while hits.total() < goal:
                storm.wait_for_a_moment()
                fault = chance.choice(FAULTS)
                if fault(storm):
                    hits[fault.__name__.replace("_", " ")] += 1
                    print(f"{hits.total()}: {fault.__name__}, with {len(storm.ended)} runs ended", flush=True)
            storm.audit()
        shutil.rmtree(folder)
    print(", ".join(f"{fault}: {count}" for fault, count in hits.most_common()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    harness.isolate()
    chaos(**vars(parser.parse_args()))
