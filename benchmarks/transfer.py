"""The figures of docs/transfer.md, measured through the commands.

    python -m benchmarks.transfer photos [SET ...]    # photos-transfer, on five draws of unseen classes
    python -m benchmarks.transfer frozen              # relations from MNIST, on the hand signs

It needs RELVAE_PHOTOS, and `frozen` needs MNIST too.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

import sweeps
from benchmarks.photo_sets import photographs
from relvae.config.files import parse_config
from relvae.data.datasets import Dataset
from relvae.ingest.loading import load_dataset
from relvae.metrics import JOINT_CONSISTENCY, PAIR_AUROC, UNTAUGHT_ACCURACY
from relvae.runs.request import read_request

TARGETS = {"clothing": 0.01, "groceries": 0.015, "sign-digits": 0.2}  # The leads over the backbone to reach.
DRAWS = 5


def relvae(folder: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "sweeps", *map(str, arguments), "--root", str(folder / "runs")]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=folder).stdout


def champion(folder: Path, name: str) -> dict[str, Any]:
    return next(row for row in json.loads(relvae(folder, "best", name, "--json")) if row["champion"])


def standardised_auroc(given: Path, unseen: Path) -> float:
    """The pair AUROC of the pooled features' cosine, once the given images have standardised them."""

    def loaded(table: Path) -> Dataset:
        with warnings.catch_warnings(action="ignore"):
            return load_dataset(parse_config(read_request(table, {"folds": 2}, is_config=True)))

    dataset = loaded(given)
    known = dataset.splits["train"].images[:, : dataset.pooled_width]
    scored = loaded(unseen).splits["train"]
    rows = (scored.images[:, : dataset.pooled_width] - known.mean(axis=0)) / known.std(axis=0)
    pairs = np.triu_indices(len(rows), 1)
    return float(roc_auc_score((scored.labels[:, None] == scored.labels)[pairs], cosine_similarity(rows)[pairs]))


def one_draw(name: str, draw: int, options: list[str]) -> dict[str, float]:
    """The sweep gets the other images of two thirds of the classes. It is scored on the test images of the rest."""
    test, others = photographs(name)
    classes = np.unique(others.label)
    unseen = np.random.default_rng(draw).permutation(classes)[: round(len(classes) / 3)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        others[~others.label.isin(unseen)].to_csv(folder / "given.csv", index=False)
        test[test.label.isin(unseen)].to_csv(folder / "unseen.csv", index=False)
        relvae(folder, "sweep", "photos-transfer", "--set", "base.dataset=given.csv", *options)
        best = champion(folder, "photos-transfer")
        scores = json.loads(relvae(folder, "evaluate", "photos-transfer", "--on", "unseen.csv", "--json"))
        figures = {
            "codes": scores[PAIR_AUROC],
            "backbone": scores[f"reference/{PAIR_AUROC}"],
            "standardised": standardised_auroc(folder / "given.csv", folder / "unseen.csv"),
        }
    choice = f"{best['cell']}, feature_share {best['config']['feature_share']:.2f}, take the {best['take']}"
    print(f"{name}, draw {draw}: {_shown(figures)}; {choice}", flush=True)
    return figures


def photos(names: list[str], options: list[str]) -> None:
    for name in names or TARGETS:
        draws = [one_draw(name, draw, options) for draw in range(DRAWS)]
        means = {key: statistics.fmean(figures[key] for figures in draws) for key in draws[0]}
        lead = means["codes"] - means["backbone"]
        print(f"{name}: {_shown(means)}; a lead of {lead:.4f}, with {TARGETS[name]} to reach", flush=True)


def frozen(options: list[str]) -> None:
    test, others = photographs("sign-digits")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pandas.concat([others.assign(split="train"), test.assign(split="test")]).to_csv(
            folder / "signs.csv", index=False
        )
        relvae(folder, "sweep", "mnist-sources", *options)
        relvae(folder, "sweep", "frozen-relations", "--set", "base.dataset=signs.csv", *options)
        sources = sweeps.open("mnist-sources", root=folder / "runs").trials()
        sweep = sweeps.open("frozen-relations", root=folder / "runs")
        trials = sweep.trials()
        best = sweep.best()
        relvae(folder, "get", "frozen-relations", "--out", "champion")
        own = json.loads(relvae(folder, "evaluate", "champion", "--json"))

    print(sources[["cell", f"val/{JOINT_CONSISTENCY}", "val/consistency/transitivity/Eq"]].round(3).to_string())
    columns = [f"test/{name}" for name in (UNTAUGHT_ACCURACY, "relation_accuracy/Su", JOINT_CONSISTENCY)]
    print(best[["cell", *columns]].round(3).to_string())
    print(
        "The champion's own weights:", _shown({name: own[name] for name in own if name.startswith("test/relation_a")})
    )
    taken = trials[(trials.cell != "scratch") & (trials.state == "finished")]
    for name in (JOINT_CONSISTENCY, "consistency/transitivity/Eq", "relation_accuracy/Su"):
        rank = spearmanr(taken[f"val/{name}"], taken[f"val/{UNTAUGHT_ACCURACY}"]).statistic
        print(f"Over {len(taken)} trials, Spearman's correlation of {name} with the untaught accuracy is {rank:.2f}.")


def _shown(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["photos", "frozen"])
    parser.add_argument("sets", nargs="*", help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--set", action="append", default=[], help="a change to every sweep, such as resources.cpu=2")
    asked = parser.parse_args()
    changes = [word for change in asked.set for word in ("--set", change)]
    if asked.part == "photos":
        photos(asked.sets, changes)
    else:
        frozen(changes)
