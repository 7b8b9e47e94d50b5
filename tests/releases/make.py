"""Makes the archives in `stored/` again, each with its release's own code: python -m tests.releases.make [COMMIT ...]

| in an archive | is |
|---|---|
| `data/`, `tiny.py` | a user's synthetic data and their code |
| `models/` | runs on that data, and in `cut` one that was interrupted |
| `runs/` | a root with a finished sweep, a stopped one, MLflow's store and a registered model |
| `expected/` | the release's own codes, predictions and listings |

To save room, figures are replaced by one pixel, and reports and logs are left out.
"""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from tests import harness
from tests.releases import tiny
from tests.releases.history import MADE_IN, RELEASES, RUNS, STOPPED, Release, inputs_of

SMALL = {"architecture": "tiny:Linear", "latent_size": 4, "batch_size": 32, "learning_rate": 0.01, "compile": "never"}
OWN_DATA = SMALL | {"steps": 60, "context": ["Eq", "Gr"], "held_out": [], "evaluations": ["latents"]}
TABLE = OWN_DATA | {"dataset": "data/labels.csv", "group": "subject", "pairs": "data/pairs.csv"}
ON_FEATURES = {"dataset": "data/labels.csv", "group": "subject", "steps": 60, "latent_size": 4, "compile": "never"}
CONFIGS = {
    "folders": OWN_DATA | {"dataset": "data/images"},
    "table": TABLE,
    "features": ON_FEATURES | {"features": "data/features.npy", "backbone": None},
    "backbone": ON_FEATURES | {"backbone": "tiny:backbone", "image_size": tiny.SIDE},
    "former": TABLE
    | {"standardise": True, "shift": 1, "shift_fill": "edge", "probe": "plain", "split_rule": "shuffled"},
}
CUT = SMALL | {"dataset": "tiny:load", "steps": 1500, "shift": 1, "context": ["Gr"], "replicas": 2, "evaluations": []}

FINISHED = {
    "name": "finished",
    "base": SMALL
    | {"dataset": "data/arrays.npz", "steps": 200, "baseline_steps": 30, "batch_size": 64}
    | {"held_out": [2, 5, 7], "evaluations": ["transductive", "latents"]},
    "cells": {"context": [[], ["Eq", "Gr", "Su"]]},
    "search": {"beta": {"low": 0.01, "high": 0.2, "log": True}},
    "objective": "val/zero_shot_f1",
    "trials": 3,
    "confirm_seeds": 2,
    "confirm": {"evaluations": ["transductive", "latents"]},
    "resources": {"cpu": 2, "gpu": 0},
}
STOPPED_CHANGES = {
    "base.dataset": "tiny:load",
    "base.architecture": "tiny:Linear",
    "base.steps": 4000,
    "base.compile": "never",
    "base.held_out": [2, 5, 7],
    "base.evaluations": ["transductive"],
    "cells.context": [["Eq", "Gr"]],
    "cells.decoder": ["dc"],
    "search.beta": {"low": 0.01, "high": 0.2, "log": True},
    "objective": "val/zero_shot_f1",
    "trials": 1,
    "asha": None,
    "confirm_seeds": 0,
    "checkpoint_seconds": 0.2,
    "resources": {"gpu": 0},
}
INCLUDE = ["--include", "tiny.py"]
LEFT_OUT = ["report.html", "*.log.lock", "ray.log", "driver.heartbeat", "__pycache__"]


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_data(folder):
    """The same images as arrays, as class folders, as a table with groups and judged pairs, and as features."""
    random = np.random.default_rng(2)
    images, labels = tiny.load()
    names = [f"images/{label}/{row:03}.png" for row, label in enumerate(labels)]
    for name, image in zip(names, images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    np.savez(folder / "arrays.npz", images=images, labels=labels)
    np.save(folder / "images.npy", images)

    features = images.reshape(len(images), -1) @ random.normal(size=(images[0].size, 12)) / 255
    np.save(folder / "features.npy", features.astype(np.float32))

    subjects = [f"s{row // 5}" for row in range(len(images))]
    write_table(folder / "labels.csv", ["file", "label", "subject"], zip(names, labels, subjects, strict=True))

    drawn = random.integers(len(images), size=(400, 2))
    pairs = [
        (names[a], names[b], "left" if labels[a] > labels[b] else "right") for a, b in drawn if labels[a] != labels[b]
    ]
    write_table(folder / "pairs.csv", ["left", "right", "winner"], pairs)


def store_runs(release):
    commands = []
    for run in RUNS[release.commit]:
        config = CONFIGS[run]
        if release.has_predictors:  # By then relvae had a linear network of its own.
            config = config | {"architecture": "linear"}
        (release.stored / f"{run}.yaml").write_text(json.dumps(config))
        model = f"models/{run}"
        commands.append(["train", f"{run}.yaml", "--out", model, "--device", "cpu", *INCLUDE])
        commands.append(["encode", model, inputs_of(run), "--out", f"expected/{run}-codes.npy", *INCLUDE])
        if release.has_predictors:
            commands.append(["predict", model, inputs_of(run), "--out", f"expected/{run}-predictions.csv", *INCLUDE])
    release.run(commands, cwd=release.stored)


def store_checkpoint(release):
    (release.stored / "cut.yaml").write_text(json.dumps(CUT))
    cut = release.stored / "models/cut"
    train = ["-m", "sweeps", "train", "cut.yaml", "--out", cut, "--device", "cpu", *INCLUDE]
    with closing(release.start(*train, cwd=release.stored)) as process:
        process.until((cut / "checkpoint.pt").exists)
    assert not (cut / "run.json").exists()


def store_sweeps(release):
    (release.stored / "finished.yaml").write_text(json.dumps(FINISHED))
    release.python("-m", "sweeps", "sweep", "finished.yaml", *INCLUDE, cwd=release.stored)

    changes = harness.settings(**STOPPED_CHANGES)
    with closing(release.start("-m", "sweeps", "sweep", STOPPED, *changes, *INCLUDE, cwd=release.stored)) as driver:
        driver.until(lambda: list((release.stored / "runs" / STOPPED).glob("trials/**/0/checkpoint.pt")))
        driver.terminate()
        driver.ends_with(143)

    for name in ("finished", STOPPED):
        for command in ("trials", "best"):
            listing = [sys.executable, "-m", "sweeps", command, name, "--json"]
            printed = subprocess.check_output(listing, cwd=release.stored, env=os.environ | release.env)
            release.expected(f"{name}-{command}.json").write_bytes(printed)

    encode = ["encode", release.champion_folder(), "data/images.npy", "--out", "expected/champion-codes.npy", *INCLUDE]
    release.run([encode], cwd=release.stored)


def decompress(path):
    """Write a zip file again without compression, so that the archive's own can find what its copies share."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def shrink(folder):
    for code in folder.rglob("code.zip"):
        decompress(code)
    for pattern in LEFT_OUT:
        for path in list(folder.rglob(pattern)):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    for figure in folder.rglob("*.png"):
        if not figure.is_relative_to(folder / "data"):
            Image.new("L", (1, 1)).save(figure)


def check_names_nothing_of_this_machine(folder):
    places = [Path.home(), harness.REPOSITORY, Path(sys.prefix).resolve(), Path(sys.prefix)]
    host = re.compile(rb"[\"' @]" + re.escape(socket.gethostname().encode()) + rb"[\"' :]")
    for path in folder.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            assert not host.search(content), f"{path} names this host."
            for place in places:
                assert f"{place}/".encode() not in content, f"{path} names {place}."


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(release):
    shrink(release.stored)
    check_names_nothing_of_this_machine(release.stored)
    release.archive.parent.mkdir(exist_ok=True)
    with tarfile.open(release.archive, "w:xz") as archive:
        archive.add(release.stored, ".", filter=without_owner)


def make(commit):
    release = Release(commit, MADE_IN / commit)
    release.expected("").mkdir(parents=True)  # It fails if an earlier try has left its folder behind.
    release.unpack_code()
    shutil.copy(tiny.__file__, release.own_code)
    write_data(release.stored / "data")
    store_runs(release)
    store_checkpoint(release)
    store_sweeps(release)
    pack(release)
    shutil.rmtree(release.folder)


if __name__ == "__main__":
    for commit in sys.argv[1:] or RELEASES:
        harness.isolate()
        make(commit)
